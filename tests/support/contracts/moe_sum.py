"""The sum over experts in float64."""

import torch

from support.checks import (
    F32,
)
from support.contracts.layer import (
    assert_rounded,
    poisoned,
)
from support.layouts import Guarded


def assert_sum(got, x, factor):
    factor = torch.tensor(factor, dtype=F32).item()
    slack = (x.shape[1] + 1) * 2.0**-24 * x.double().abs().sum(1) * abs(factor)
    assert_rounded(got, x.double().sum(1) * factor, slack, "sum")


def run_sum(ops, device, x, factor=None, skew=0):
    """`moe_sum` if there is no factor."""
    source, out = (
        Guarded(x, device, skew=skew),
        Guarded(poisoned(*x.shape[::2], dtype=x.dtype), device, skew=skew),
    )
    ops.moe_sum(source.tensor, out.tensor) if factor is None else ops.moe_sum_reduce(
        source.tensor, out.tensor, factor
    )
    source.assert_unchanged()
    return out.read()


def check_sum(ops, device, x, factor=None, skew=0):
    assert_sum(run_sum(ops, device, x, factor, skew), x, 1.0 if factor is None else factor)
