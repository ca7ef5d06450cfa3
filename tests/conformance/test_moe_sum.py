"""The sums of docs/operators/moe.md."""

import importlib
import math

import pytest
import torch

from support.checks import (
    BF16,
    F16,
    F32,
    FLOATS,
    assert_no_pending_error,
    case_id,
)
from support.contracts.layer import (
    FEW,
    MANY,
    assert_batch_invariant,
    assert_refused,
    assert_schema,
    poisoned,
    spread,
)
from support.contracts.moe_sum import assert_sum, check_sum, run_sum


@pytest.mark.parametrize("dtype", FLOATS, ids=case_id)
def test_sum_values(ops, device, dtype):
    for shape, factor in [
        ((1, 9, 7168), 2.5),
        ((5, 8, 256), 1.0),
        ((3, 2, 1032), None),
        ((2, 1, 64), -0.3),
        ((2, 4, 64), None),
    ]:
        check_sum(ops, device, spread(*shape, dtype=dtype), factor)


def test_sum_any_count_width_and_alignment(ops, device):
    for k, width, dtype, skew in [
        (3, 1, F32, 0),
        (6, 77, F16, 0),
        (10, 1068, BF16, 0),
        (8, 512, BF16, 1),
        (22, 72, BF16, 0),
        (64, 8, F16, 0),
    ]:
        check_sum(ops, device, spread(3, k, width, dtype=dtype), 2.827, skew)


def test_sum_accumulates_in_float32_and_follows_ieee(ops, device):
    x = torch.ones(2, 4, 8)
    x[0, :, 0], x[0, :, 1], x[0, :, 2] = (
        torch.tensor([6e4, 6e4, -6e4, 0]),
        torch.tensor([4096, 1, -4096, 1]),
        6e4,
    )
    x[1, 0, 0], x[1, 1, 1], x[1, 2:, 2] = math.nan, math.inf, torch.tensor([math.inf, -math.inf])
    for factor in (None, 0.125):
        check_sum(ops, device, x.to(F16), factor)


def test_sum_batch_invariance(ops, device):
    assert_batch_invariant(lambda x: [run_sum(ops, device, x, 2.5)], [spread(40, 9, 256, dtype=F32)], FEW)


def test_sum_bad_arguments_are_refused(ops, device):
    tensors = [spread(4, 3, 64).to(device), spread(4, 64).to(device)]
    changes = [
        (0, torch.Tensor.int),
        (0, lambda t: t[0]),
        (0, lambda t: t[:3]),
        (1, torch.Tensor.half),
        (1, lambda t: t[:, :32]),
    ]
    assert_refused(ops.moe_sum, tensors, changes)
    assert_refused(ops.moe_sum_reduce, [*tensors, 2.5], changes)


def test_sum_no_tokens(ops, device):
    for factor in (None, 2.5):
        run_sum(ops, device, spread(0, 8, 64), factor)
    assert_no_pending_error(device)


def test_sum_schemas_and_wrappers(ops, device):
    assert_schema(ops.moe_sum_reduce, "input output routed_scaling_factor", "output")
    assert_schema(ops.moe_sum, "input output", "output")
    package, x = importlib.import_module("sgl_kernel"), spread(3, 4, 64)
    for name, options, factor in [
        ("moe_sum", {}, 1.0),
        ("moe_sum_reduce", {}, 1.0),
        ("moe_sum_reduce", {"routed_scaling_factor": 2.5}, 2.5),
    ]:
        out = poisoned(3, 64, dtype=BF16).to(device)
        assert getattr(package, name)(input_tensor=x.to(device), output_tensor=out, **options) is None
        assert_sum(out.cpu(), x, factor)


@pytest.mark.big
def test_sum_model_sizes(ops, device):
    for shape in [(300, 9, 7168), (1024, 8, 2048), (70000, 2, 72)]:
        check_sum(ops, device, spread(*shape), 2.5)


@pytest.mark.big
def test_sum_batch_invariance_from_decode_to_prefill(ops, device):
    assert_batch_invariant(lambda x: [run_sum(ops, device, x, 2.5)], [spread(4096, 8, 1024)], MANY)


@pytest.mark.big
def test_sum_of_more_than_2_to_the_31_elements(ops, device):
    tokens, tail = 2**15 + 8, spread(16, 8, 8192)
    x, out = (
        torch.zeros(tokens, 8, 8192, dtype=BF16, device=device),
        torch.ones(tokens, 8192, dtype=BF16, device=device),
    )
    x[-16:] = tail.to(device)
    ops.moe_sum_reduce(x, out, 2.5)
    assert_sum(out[-16:].cpu(), tail, 2.5)
    assert not out[:-16].any()
