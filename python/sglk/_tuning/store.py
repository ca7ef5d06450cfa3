"""Choices as cache entries."""

import json
import re

import torch

from sglk._core.loader import runtime
from sglk._tuning.problem import Choice, Problem, Way
from sglk._version import __version__

_MOST_DOUBLINGS = 16


def describe_machine(gpu_index: int | None) -> str:
    """What the times depend on, besides our own code and its compiler."""
    if gpu_index is None:
        return "simulator"
    gpu = torch.cuda.get_device_properties(gpu_index)
    return f"{gpu.name}, {gpu.multi_processor_count} CUs, PyTorch {torch.__version__}"


def encode(choice: Choice) -> str:
    return json.dumps({**choice.way._asdict(), "speed_up": choice.speed_up})


def decode(payload: str | bytes) -> Choice | None:
    try:
        fields = json.loads(payload)
        first, second = map(int, fields["doublings"])
        choice = Choice(Way(str(fields["method"]), (first, second)), float(fields["speed_up"]))
    except (ValueError, TypeError, KeyError, OverflowError):
        return None
    return choice if max(abs(first), abs(second)) <= _MOST_DOUBLINGS else None


class Store:
    def __init__(self, machine: str) -> None:
        self._machine = machine

    def find(self, problem: Problem) -> Choice | None:
        choice = decode(self._key(problem).find())
        return choice if choice and choice.way.method in problem.methods else None

    def put(self, problem: Problem, choice: Choice) -> bool:
        return self._key(problem).store(encode(choice))

    def _key(self, problem: Problem) -> runtime.TuningKey:
        variant = runtime.TUNING_PREFIX + re.sub(r"[^\w-]+", ".", problem.name)
        return runtime.TuningKey(variant, runtime.target_of(problem.gpu_index), __version__, self._machine)
