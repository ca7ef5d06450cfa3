"""The norms, FP8 quantisation, the fusions, the grouped gate and the sums, on random shapes."""

import random

import pytest
import torch

from sglk._cases import family
from sglk._cases._tuned import tuned
from support.checks import BF16, F16, FLOATS, FNUZ, OCP, assert_same_bits
from support.contracts.fused import MODES, Attention, check_norm_quant, check_silu_quant
from support.contracts.layer import spread
from support.contracts.moe_more import Gate, check_sum
from support.contracts.norm import NORMS, assert_norm, check_norm
from support.contracts.quant import BYTE, KINDS, check_quant, uneven
from support.devices import gpu_index, posing_as

ROUNDS = 6


@pytest.fixture
def rng(device, seed):
    """A GPU of one compute unit takes the layouts of a large batch."""
    with posing_as(device, compute_units=1 if seed == 1 else None):
        yield random.Random(seed)


def random_width(rng, most, multiple=1):
    multiple = max(multiple, rng.choice([1, 8, 8]))
    return multiple * max(1, round(most ** rng.uniform(0.3, 1)) // multiple)


def test_norms(ops, device, rng):
    for _ in range(ROUNDS):
        x = spread(rng.randint(1, 9), random_width(rng, 32768), dtype=rng.choice(FLOATS))
        check_norm(ops, device, rng.choice(NORMS), x, skew=rng.choice([0, 0, 1]))


@pytest.mark.parametrize("shape", [(5, 2, 512), (2, 5, 515), (2, 5, 128)])
def test_norms_of_three_axes_with_strides_of_their_own(ops, device, shape):
    x, weight = (
        spread(shape[1], shape[0], shape[2], dtype=BF16).transpose(0, 1),
        torch.randn(shape[2]).to(BF16),
    )
    out = torch.empty(shape, dtype=BF16, device=device)
    ops.rmsnorm(out, x.to(device), weight.to(device), 1e-6, False)
    assert_norm("rmsnorm", out.cpu(), x, None, weight, 1e-6)


def test_a_norm_keeps_tiny_weights_on_huge_rows(ops, device):
    x, weight = (2.0**45 * torch.randn(2, 512)).to(BF16), (2.0**-100 * torch.randn(512)).to(BF16)
    assert check_norm(ops, device, "rmsnorm", x, weight=weight).all()


def test_a_fused_norm_keeps_zeros_under_a_tiny_static_scale(device):
    x = torch.tensor([[0, 1e-3, -1e-3, 0] * 128], dtype=BF16, device=device)
    out, scale = torch.empty_like(x, dtype=OCP), torch.tensor([2.0**-126], device=device)
    torch.ops.sglk.rmsnorm_quant_fp8(out, x, None, torch.ones_like(x[0]), 1e-6, None, scale)
    assert out.cpu().float().tolist() == [[0, 448, -448, 0] * 128]


@pytest.mark.parametrize("name", ["quant", "fused"])
def test_the_layouts_of_a_large_batch_give_the_same_bits(device, name):
    large = dict.fromkeys(["quant_few_threads_per_cu", "qk_few_threads_per_cu"], 1)
    for case in family(name).cases:
        for shape in case.small if case.constants != ["norm_two_run_width"] else []:
            as_few = case.call(shape, device)
            as_many = as_few.copy_to(device)
            as_few.run()
            with posing_as(device, compute_units=1), tuned(gpu_index(device), **large):
                as_many.run()
            for got, want in zip(case.results(as_many), case.results(as_few), strict=True):
                assert_same_bits(got, want)


@pytest.mark.parametrize("width", [32768 + 5, 32768 + 8])
def test_a_row_just_wider_than_the_registers(ops, device, width):
    x = uneven(2, width, BF16)
    x[0, -1] = 2 * x.abs().max()
    with posing_as(device, compute_units=1):
        check_quant(ops, device, "token", x)


def test_quantisation(ops, device, rng):
    for kind in KINDS * 3:
        group = rng.choice([32, 64, 128, 256, random_width(rng, 2000)])
        x = uneven(
            rng.randint(1, 9), random_width(rng, 70000, group if kind == "group" else 1), rng.choice(FLOATS)
        )
        check_quant(ops, device, kind, x, rng.choice([OCP, FNUZ, BYTE]), group, skew=rng.choice([0, 0, 1]))


@pytest.mark.parametrize("check, most", [(check_norm_quant, 16384), (check_silu_quant, 65536)])
def test_fused_quantisation(device, rng, check, most):
    for mode in MODES * 2:
        shape = rng.randint(1, 9), random_width(rng, most, 128 if mode == "group" else 1)
        check(
            device,
            mode,
            *shape,
            rng.choice([BF16, F16]),
            skew=rng.choice([0, 0, 1]),
            label=rng.choice([OCP, FNUZ]),
        )


def test_norm_rope_and_store(device, rng):
    for _ in range(ROUNDS):
        dtype = rng.choice([BF16, F16])
        Attention(
            tokens=rng.randint(1, 9),
            heads=(rng.randint(1, 9), rng.randint(1, 4)),
            width=rng.choice([64, 128, 256]),
            dtype=dtype,
            norm=rng.random() < 0.5,
            rotary=rng.choice([0, 0.25, 0.5, 1]),
            cache=rng.choice([None, dtype, OCP, FNUZ]),
            neox=rng.random() < 0.5,
        ).check(device)


def test_the_grouped_gate(device, rng):
    for groups in [1, 1, 2, 4, 8, 16] * 2:
        size, kept, shared = (
            rng.randint(2, (1024 if groups == 1 else 512) // groups),
            rng.randint(1, groups),
            rng.randint(0, 2),
        )
        k = rng.randint(1, min(kept * size, rng.choice([8, 32 - shared])))
        gate = Gate(groups * size, groups, kept, k, renormalize=rng.random() < 0.5, shared=shared)
        gate.check(
            device, *gate.inputs(rng.choice([1, 5, 70]), rng.choice(FLOATS)), skew=rng.choice([0, 0, 1])
        )


def test_sums(ops, device, rng):
    for _ in range(ROUNDS):
        x = spread(rng.randint(1, 5), rng.randint(1, 24), random_width(rng, 8192), dtype=rng.choice(FLOATS))
        check_sum(ops, device, x, rng.choice([None, 2.5]), rng.choice([0, 0, 1]))
