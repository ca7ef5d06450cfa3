"""Times workloads with each of the target's constants halved and doubled. See runtime/target/tuning.h."""

from collections.abc import Sequence
from typing import NamedTuple

import torch

from sglk._bench.timing import call_us
from sglk._cases._case import Call
from sglk._cases._tuned import tuned
from sglk._loader import runtime

NOISE = 1.03


class Change(NamedTuple):
    constant: str
    value: int
    tried: int
    speed_up: float


def current_constants() -> dict[str, int]:
    return runtime.testing.tune(torch.cuda.current_device(), {})


def try_constants(constants: Sequence[str], calls: Sequence[Call], us: float) -> list[Change]:
    """The changes that move the time by more than noise, either way."""
    changes, values = [], current_constants()
    for name in constants:
        for tried in (max(1, values[name] // 2), 2 * values[name]):
            with tuned(torch.cuda.current_device(), **{name: tried}):
                speed_up = us / call_us(calls, samples=7)
            if not 1 / NOISE < speed_up < NOISE:
                changes.append(Change(name, values[name], tried, speed_up))
    return changes
