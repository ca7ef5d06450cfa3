"""Chooses workloads by name, and times each beside its floor and its formula."""

import difflib
import statistics
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch

from sglk._bench.constants import Change, try_constants
from sglk._bench.timing import Limits, call_us, device_us, input_sets
from sglk._bench.tuning import Finding, tune
from sglk._cases import FAMILY_NAMES, family
from sglk._cases._case import Call, Case, Shape
from sglk._core.words import split_words


class Workload(NamedTuple):
    name: str
    family: str  # its title
    case: Case
    shape: Shape

    def calls(self) -> list[Call]:
        return input_sets(partial(self.case.call, self.shape, "cuda"))


class Timing(NamedTuple):
    """In microseconds."""

    workload: str
    family: str
    us: float
    floor_us: float
    formula_us: float | None
    changes: list[Change]
    tuning: Finding | None


def all_workloads(families: Sequence[str] = FAMILY_NAMES) -> list[Workload]:
    return [
        Workload(case.label(shape), each.title, case, shape)
        for each in map(family, families)
        for case in each.cases
        for shape in case.workloads
    ]


def matching(names: Sequence[str], typed: Sequence[str]) -> list[str]:
    """The names that contain any of the parts typed, or all of them for "all" or for none."""
    parts = split_words(typed)
    if "all" in parts:
        return list(names)
    for part in parts:
        if not any(part in name.lower() for name in names):
            words = sorted({word for name in names for word in name.split("/") if word[0].islower()})
            near = difflib.get_close_matches(part, [*words, *names], n=5, cutoff=0.5)
            advice = f"Did you mean {', '.join(near)}?" if near else f"Names hold {', '.join(words)}"
            raise ValueError(f"no name contains {part!r}. {advice}")
    return [name for name in names if not parts or any(part in name.lower() for part in parts)]


def _formula_us(case: Case, calls: Sequence[Call], compiled: bool) -> float | None:
    formula = case.formulas.get(calls[0].op)
    if formula is None or case.reads_on_host:
        return None
    if compiled:
        torch.compiler.reset()
        formula = torch.compile(formula, fullgraph=True, dynamic=False)
    try:
        return device_us([partial(formula, *call.args, *call.for_formula) for call in calls[:8]], samples=3)
    except torch.OutOfMemoryError:  # its temporaries are many times the size of the operator's tensors
        return None


def time_workload(workload: Workload, limits: Limits, runs: int, compiled: bool) -> Timing:
    calls = workload.calls()
    us = statistics.median(call_us(calls) for _ in range(runs))
    formula_us = _formula_us(workload.case, calls, compiled)
    changes = try_constants(workload.case.constants, calls, us)
    return Timing(
        workload.name, workload.family, us, limits.floor_us(calls[0]), formula_us, changes, tune(calls)
    )
