"""What holds for every operator, driven by the package's list of cases."""

import fnmatch

import torch

from sglk._cases import FAMILY_NAMES, family
from sglk._core.loader import runtime
from support.cases import CASES, FAMILIES, for_each_family, for_each_operator
from support.checks import assert_same_bits
from support.devices import capture, gpu_index
from support.targets import variant_names

# For any one target. Each variant adds about a quarter of a second to a prewarm.
VARIANT_BUDGETS = {
    "activation": 14,
    "allreduce": 12,
    "attention": 13,
    "dsv4": 9,
    "fused": 31,
    "grammar": 4,
    "kvcacheio": 2,
    "linear": 70,
    "memory": 0,
    "moe": 53,
    "norm": 18,
    "quant": 28,
    "rope": 23,
    "sampling": 10,
    "speculative": 10,
    "topk": 5,
}


def test_every_operator_has_a_case_or_an_exemption():
    registered = [
        op for op in torch._C._dispatch_get_all_op_names() if op.startswith(("sgl_kernel::", "sglk::"))
    ]
    with_cases = {case.call(shape, "meta").qualified_op for case in CASES for shape in case.small}
    others = [op.partition("::")[2] for op in registered if op not in with_cases]
    exempt = [fnmatch.filter(others, pattern) for each in FAMILIES for pattern in each.exempt]
    assert set(runtime.operator_names()) <= set(registered)
    assert all(exempt), "an exemption names no operator"
    assert set(others) == {name for names in exempt for name in names}


def test_every_case_is_timed():
    assert [case.make.__name__ for case in CASES if not case.workloads] == []


def test_the_benchmark_tries_every_constant(device):
    assert {name for case in CASES for name in case.constants} == set(runtime.constants(gpu_index(device)))


@for_each_family
def test_a_family_keeps_to_its_budget_of_variants(family_name):
    counts = [len(variant_names(target, family_name)) for target in runtime.LISTED_TARGETS]
    assert max(counts) <= VARIANT_BUDGETS[family_name]


def test_every_variant_is_of_a_family_with_cases():
    found = {variant.family for target in runtime.LISTED_TARGETS for variant in runtime.catalogue(target)}
    assert found <= set(FAMILY_NAMES)


@for_each_family
def test_the_selftest_passes(device, family_name):
    family(family_name).check(device)


def assert_same_results(case, got, want):
    for got_tensor, want_tensor in zip(case.results(got), case.results(want), strict=True):
        assert_same_bits(got_tensor, want_tensor)


@for_each_operator
def test_a_compiled_call_writes_what_an_eager_one_does(device, compile_whole, case, shape):
    eager = case.call(shape, device)
    compiled, operator = eager.copy_to(device), eager.operator
    eager.run()
    compile_whole(lambda *args: operator(*args))(*compiled.args)
    assert_same_results(case, compiled, eager)


@for_each_operator
def test_a_replay_sees_changed_inputs(device, case, shape):
    held = case.call(shape, device)
    replay = capture(device, held.run)
    for _ in range(2):
        fresh = case.call(shape, device)
        for target, source in zip(held.tensors, fresh.tensors):
            target.copy_(source)
        fresh.run()
        replay()
        assert_same_results(case, held, fresh)
