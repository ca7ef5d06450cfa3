"""Times workloads with each of the GPU's constants halved and doubled. See runtime/device/constant.h."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch

from sglk._bench.timing import call_us
from sglk._cases._case import Call
from sglk._core.loader import runtime

NOISE = 1.03


class Change(NamedTuple):
    constant: str
    value: int
    tried: int
    speed_up: float


def current_constants() -> dict[str, int]:
    return runtime.constants(torch.cuda.current_device())


@contextlib.contextmanager
def changed_constants(gpu_index: int | None, **changes: int) -> Iterator[None]:
    before = runtime.constants(gpu_index)
    try:
        for name, value in changes.items():
            runtime.set_constant(gpu_index, name, value)
        yield
    finally:
        for name, value in before.items():
            runtime.set_constant(gpu_index, name, value)


def try_constants(constants: Sequence[str], calls: Sequence[Call], us: float) -> list[Change]:
    """The changes that move the time by more than noise, either way."""
    changes, values = [], current_constants()
    for name in constants:
        for tried in (max(1, values[name] // 2), 2 * values[name]):
            with changed_constants(torch.cuda.current_device(), **{name: tried}):
                speed_up = us / call_us(calls, samples=7)
            if not 1 / NOISE < speed_up < NOISE:
                changes.append(Change(name, values[name], tried, speed_up))
    return changes
