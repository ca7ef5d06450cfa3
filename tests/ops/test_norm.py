"""The norms, on random shapes and at the edges."""

import pytest
import torch

from support.checks import BF16, FLOATS
from support.contracts.layer import spread
from support.contracts.norm import NORMS, assert_norm, check_norm
from support.properties import ROUNDS, random_width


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


def test_a_norm_into_new_tensors_gives_the_bits_of_one_in_place(ops, device, rng):
    for _ in range(ROUNDS):
        rows, width, is_gemma = rng.randint(1, 9), random_width(rng, 32768), rng.random() < 0.5
        x, residual, weight = spread(3, rows, width, dtype=rng.choice(FLOATS)).to(device)
        before = x.clone(), residual.clone()
        out, total = torch.empty_like(x), torch.empty_like(x)
        torch.ops.sglk.add_rmsnorm(out, total, x, residual, weight[0].clone(), 1e-6, is_gemma)
        assert torch.equal(x, before[0]) and torch.equal(residual, before[1])
        (ops.gemma_fused_add_rmsnorm if is_gemma else ops.fused_add_rmsnorm)(*before, weight[0], 1e-6, False)
        assert torch.equal(out, before[0]) and torch.equal(total, before[1])
