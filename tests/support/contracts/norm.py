"""The RMS norms in float64, and a guarded call of each."""

import math

import torch

from support.checks import (
    assert_same_bits,
)
from support.contracts.layer import (
    SLACK,
    assert_for_either_sum,
    assert_rounded,
    spread,
)
from support.layouts import Guarded

NORMS = ["rmsnorm", "fused_add_rmsnorm", "gemma_rmsnorm", "gemma_fused_add_rmsnorm"]


def normalized(x, weight, eps, offset=0):
    x = x.double()
    return x / (x.square().mean(-1, keepdim=True) + eps).sqrt() * (weight.double() + offset)


def assert_norm(name, got, x, residual, weight, eps=1e-6):
    def check(total):
        want = normalized(total, weight, eps, name.startswith("gemma"))
        assert_rounded(got, want, SLACK * want.abs(), name)

    assert_for_either_sum(x, residual if "add" in name else None, check)


def run_norm(ops, device, name, x, residual, weight, eps=1e-6, skew=0):
    """The normalized rows, and the new residual if the operator has one."""
    source, gains = Guarded(x, device, skew=skew), Guarded(weight, device, skew=skew)
    other = Guarded(residual if "add" in name else torch.full_like(x, math.nan), device, skew=skew)
    tensors = (source, other) if "add" in name else (other, source)
    getattr(ops, name)(tensors[0].tensor, tensors[1].tensor, gains.tensor, eps, False)
    gains.assert_unchanged()
    if "add" in name:
        return source.read(), other.read()
    source.assert_unchanged()
    return (other.read(),)


def check_norm(ops, device, name, x, residual=None, weight=None, eps=1e-6, skew=0):
    residual = spread(*x.shape, dtype=x.dtype) if residual is None else residual
    weight = torch.randn(x.shape[-1]).to(x.dtype) if weight is None else weight
    got, *total = run_norm(ops, device, name, x, residual, weight, eps, skew)
    if total:
        assert_same_bits(total[0], x + residual, "residual")
    assert_norm(name, got, x, residual, weight, eps)
    return got
