"""What a call executes on the simulator: counts, and no time. See docs/simulator.md.

Run as a program, it records the counts of the cases' `counted` shapes as their budgets.
"""

import csv
import ctypes
import functools
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import torch

import sgl_kernel  # noqa: F401  (registers the operators)
from sglk._cases import FAMILY_NAMES, family
from sglk._cases._case import Call, Case, Shape
from sglk._core.loader import runtime

# As in tools/simulator/hooks.h.
SIZES = ("workgroups", "waves", "workgroups_per_cu")
UNITS = (
    "vector",
    "transcendental",
    "matrix",
    "scalar",
    "scalar_load",
    "load",
    "store",
    "atomic",
    "lds",
    "wait",
    "barrier",
    "fence",
)
TRAFFIC = ("memory_lines", "lds_conflict_cycles")
CHAIN = ("cold_scalar_rounds", "warm_scalar_rounds", "memory_trips", "lds_trips", "barriers", "issue_slots")

BUDGETS = Path(__file__).parents[1] / "tests" / "cost" / "budgets.csv"
BUDGETED_TARGETS = ("gfx942", "gfx950", "gfx1100", "gfx1201")
_BUDGETED = (
    "workgroups_per_cu",
    "vector",
    "matrix",
    "scalar",
    "lds",
    "lds_conflict_cycles",
    "memory_lines",
    "cold_scalar_rounds",
    "memory_trips",
    "barriers",
    "issue_slots",
)

# These follow the schedule and the addresses of scratch memory, and may exceed their budgets by this much.
_LEEWAY = {
    "scalar": 1.03,
    "lds_conflict_cycles": 1.1,
    "memory_lines": 1.25,
}

Counts = dict[str, int]
Launch = tuple[str, Counts]


class _Cost(ctypes.Structure):
    _fields_ = (
        ("kernel", ctypes.c_char_p),
        *((name, ctypes.c_uint64) for name in SIZES + UNITS + TRAFFIC + CHAIN),
    )


@contextmanager
def counting() -> Iterator[list[Launch]]:
    """The list gets each launch of this thread. The schedule is fixed, as polling depends on it."""
    simulator, launches = ctypes.CDLL(Path(runtime.__file__).with_name("libsglk_simulator.so")), []

    @ctypes.CFUNCTYPE(None, ctypes.POINTER(_Cost))
    def report(cost: "ctypes._Pointer[_Cost]") -> None:
        counts = {name: getattr(cost[0], name) for name, _ in _Cost._fields_[1:]}
        launches.append((cost[0].kernel.decode().removeprefix("sglk_"), counts))

    simulator.sglkSimSetSeed(ctypes.c_uint64(0))
    simulator.sglkSimCountCosts(report)
    try:
        yield launches
    finally:
        simulator.sglkSimCountCosts(None)


def _on_line_boundaries(call: Call) -> Call:
    """As a GPU's allocator would place its tensors. That of the CPU aligns to 64 bytes."""

    def moved(tensor: torch.Tensor) -> torch.Tensor:
        memory = torch.empty(tensor.nbytes + 512, dtype=torch.uint8)
        start = -memory.data_ptr() % 512
        return memory[start : start + tensor.nbytes].view(tensor.dtype).view(tensor.shape).copy_(tensor)

    return replace(call, args=tuple(moved(value) if torch.is_tensor(value) else value for value in call.args))


def launches_of(case: Case, shape: Shape) -> list[Launch]:
    torch.manual_seed(0)
    call = _on_line_boundaries(case.call(shape, "cpu"))
    with counting() as launches:
        call.run()
    return launches


def describe(kernel: str, counts: Counts) -> str:
    def listed(names: tuple[str, ...], divisor: int = 1) -> str:
        return ", ".join(
            f"{round(counts[name] / divisor, 1):.10g} {name.replace('_', ' ')}"
            for name in names
            if counts[name]
        )

    return (
        f"{kernel}: {listed(SIZES)}\n"
        f"  for each wave: {listed(UNITS + TRAFFIC, counts['waves'])}\n"
        f"  longest chain: {listed(CHAIN)}"
    )


@functools.cache
def counted_shapes() -> dict[str, tuple[Case, Shape]]:
    cases = [case for name in FAMILY_NAMES for case in family(name).cases]
    return {case.label(shape): (case, shape) for case in cases for shape in case.counted}


def budgets(target: str) -> dict[str, list[Launch]]:
    found: dict[str, list[Launch]] = {}
    for row in csv.DictReader(BUDGETS.read_text().splitlines()):
        if row["target"] == target:
            found.setdefault(row["workload"], []).append(
                (row["kernel"], {name: int(row[name]) for name in _BUDGETED})
            )
    return found


def overruns(launches: list[Launch], allowed: list[Launch]) -> list[str]:
    if [kernel for kernel, _ in launches] != [kernel for kernel, _ in allowed]:
        return [f"it launches {', '.join(kernel for kernel, _ in launches)}"]
    found = []
    for (kernel, counts), (_, budget) in zip(launches, allowed):
        if counts["workgroups_per_cu"] < budget["workgroups_per_cu"]:
            found.append(f"{kernel}: only {counts['workgroups_per_cu']} workgroups fit on a CU")
        for name in _BUDGETED[1:]:
            if counts[name] > budget[name] * _LEEWAY.get(name, 1):
                found.append(f"{kernel}: {name} is {counts[name]}, over {budget[name]}")
    return found


def main() -> None:
    with BUDGETS.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["target", "workload", "kernel", *_BUDGETED])
        for target in BUDGETED_TARGETS:
            os.environ["SGLK_SIMULATE"] = target
            for workload, (case, shape) in counted_shapes().items():
                for kernel, counts in launches_of(case, shape):
                    writer.writerow([target, workload, kernel, *(counts[name] for name in _BUDGETED)])


if __name__ == "__main__":
    main()
