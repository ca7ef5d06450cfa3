"""What the AMD code executes, against budgets that were recorded under hiprtc 7.2. See docs/simulator.md."""

import fnmatch

import pytest
import torch
from tools import cost

from sglk._cases import FAMILY_NAMES, family
from support.cases import for_each_family
from support.devices import run_probe

pytestmark = pytest.mark.simulator

for_each_target = pytest.mark.parametrize("target", cost.BUDGETED_TARGETS, indirect=True)


@for_each_target
@pytest.mark.parametrize(
    "workload",
    [
        pytest.param(case.label(shape), marks=pytest.mark.family(name))
        for name in FAMILY_NAMES
        for case in family(name).cases
        for shape in case.counted
    ],
)
def test_no_count_has_grown(target, workload):
    launches = cost.launches_of(*cost.counted_shapes()[workload])
    assert cost.overruns(launches, cost.budgets(target)[workload]) == [], (
        "if it is worth it, run `python -m tools.cost`"
    )


def budgeted(target, pattern, count):
    """The largest budget among the workloads that match."""
    budgets = cost.budgets(target)
    return max(counts[count] for name in fnmatch.filter(budgets, pattern) for _, counts in budgets[name])


@pytest.mark.parametrize("target", cost.BUDGETED_TARGETS)
def test_the_budgets_allow_no_needless_wait(target):
    for pattern in ("norm/*", "norm_quant/*", "quant/*", "silu_quant/*", "expert_sum/*", "topk/plain/1/8192"):
        assert budgeted(target, pattern, "memory_trips") == 1, pattern
    for pattern in ("rope/*", "dsv4_*", "bitmask/*", "qk_store/*"):  # each loads an address or a mask first
        assert budgeted(target, pattern, "memory_trips") <= 2, pattern
        assert budgeted(target, pattern, "cold_scalar_rounds") == 1, pattern
    assert budgeted(target, "topk/plain/1/131072", "memory_trips") <= 5
    assert budgeted(target, "rope/256/*", "vector") <= 315 * 256 * 40 * 8 / (64 if "gfx9" in target else 32)


def test_the_budgets_of_mi300x_hold_its_layouts():
    assert budgeted("gfx942", "gate/*/64/256/*", "issue_slots") <= 560
    assert budgeted("gfx942", "gate/*/64/512/*", "issue_slots") <= 590
    assert budgeted("gfx942", "gate/*/8192/128/*", "vector") <= 55 * 8192
    assert budgeted("gfx942", "gate/*/8192/256/*", "vector") <= 170 * 8192
    assert budgeted("gfx942", "topk/plain/320/*", "workgroups_per_cu") >= 2


@for_each_family
@pytest.mark.parametrize("target", cost.BUDGETED_TARGETS)
def test_a_family_with_kernels_has_budgets(target, family_name):
    counted = {case.label(shape) for case in family(family_name).cases for shape in case.counted}
    assert counted <= cost.budgets(target).keys()
    assert counted or family_name in ("allreduce", "memory")  # one needs peers, and one launches nothing


def counts_of(body, threads=64):
    source, out = torch.arange(4096, dtype=torch.int32), torch.zeros(4096, dtype=torch.int32)
    with cost.counting() as launches:
        run_probe(
            "common/block.h", f"const u32* x = (u32*)in; u32* y = (u32*)out; {body}", source, out, threads
        )
    return launches


@for_each_target
def test_a_planted_wait_breaks_a_budget(target):
    pair = "u32 a = load(x + i); {}(); u32 b = load(x + 64 + i); store(y + i, a + b);"
    together, apart = counts_of(pair.format("issue_loads")), counts_of(pair.format("await_memory"))
    assert [launches[0][1]["memory_trips"] for launches in (together, apart)] == [1, 2]
    assert cost.overruns(together, together) == []
    assert "probe: memory_trips is 2, over 1" in cost.overruns(apart, together)


@for_each_target
def test_lines_and_bank_conflicts_are_counted(target):
    through_lds = (
        "SGLK_SHARED u32 t[4096]; t[i * {0}] = load(x + i * {0}); block_barrier(); store(y + i, t[0]);"
    )
    ((_, dense),), ((_, strided),) = (counts_of(through_lds.format(stride)) for stride in (1, 64))
    assert (dense["lds_conflict_cycles"], strided["lds_conflict_cycles"]) == (0, 2 * 31)
    assert dense["memory_lines"] <= 8 and strided["memory_lines"] >= 64 + 2
    assert dense["workgroups_per_cu"] == {"gfx942": 4, "gfx950": 10}.get(target, 8)


@for_each_target
def test_a_barrier_passes_one_waves_chain_to_the_others(target):
    body = """SGLK_SHARED u32 t;
        if (i == 0) t = load(x + load(x + opaque(1)));
        block_barrier();
        if (i == 127) store(y, load(x + opaque(t)));"""
    ((_, counts),) = counts_of(body, threads=128)
    assert (counts["memory_trips"], counts["barriers"]) == (3, 1)
