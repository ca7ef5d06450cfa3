"""docs/operators/linear.md: skinny_linear"""

import pytest
import torch

from support.checks import (
    BF16,
    F16,
    F32,
    case_id,
)
from support.contracts.layer import assert_refused, assert_rounded, assert_schema, poisoned, spread
from support.contracts.linear import assert_rows_independent, garbage, on, sglk
from support.layouts import Guarded


def run(device, x, weight, bias=None, out_dtype=None):
    out, inputs = (
        Guarded(poisoned(len(x), len(weight), dtype=out_dtype or x.dtype), device),
        [Guarded(t, device) for t in (x, weight)],
    )
    sglk.skinny_linear(out.tensor, inputs[0].tensor, inputs[1].tensor, *on(device, bias))
    for placed in inputs:
        placed.assert_unchanged()
    return out.read()


def check(device, rows, n, k, dtype, out_dtype=None, with_bias=False):
    x, weight = spread(rows, k, dtype=dtype), (torch.randn(n, k) / 8).to(dtype)
    bias = torch.randn(n).to(dtype) if with_bias else None
    wide_x, wide_weight = x.to(device).double(), weight.to(device).double()
    want = (wide_x @ wide_weight.T).cpu() + (0 if bias is None else bias)
    slack = 2.0**-18 * ((wide_x.abs() @ wide_weight.abs().T).cpu() + want.abs())
    assert_rounded(run(device, x, weight, bias, out_dtype), want, slack, "skinny_linear")


@pytest.mark.parametrize("dtype", [BF16, F16], ids=case_id)
def test_any_size(device, dtype):
    for rows, n, k in [
        (1, 1, 2048),
        (1, 96, 520),
        (2, 257, 8),
        (5, 33, 1352),
        (16, 48, 256),
        (17, 7, 136),
        (32, 130, 192),
        (0, 16, 64),
    ]:
        check(device, rows, n, k, dtype, with_bias=rows % 2 == 0)


def test_float32_logits(device):
    for rows in (1, 9):
        check(device, rows, 128, 512, BF16, F32)


def test_row_strides(device):
    x, weight = spread(3, 392), torch.randn(24, 256).to(BF16)
    out = poisoned(3, 24, dtype=BF16).to(device)
    sglk.skinny_linear(out, x.to(device)[:, 128:384], weight.to(device), None)
    assert torch.equal(out.cpu(), run(device, x[:, 128:384].contiguous(), weight))


def test_rows_are_independent(device):
    weight = torch.randn(40, 1024).to(BF16)
    for rows in (4, 19):
        assert_rows_independent(
            lambda x: run(device, x, weight), [spread(rows, 1024)], [garbage(rows, 1024, BF16)]
        )


def test_bad_arguments_are_refused(device):
    assert_schema(sglk.skinny_linear, "out input weight bias", "out")
    assert_refused(
        sglk.skinny_linear,
        on(device, spread(4, 64), spread(4, 256), spread(64, 256), spread(64)),
        [
            (0, torch.Tensor.half),
            (0, lambda t: t[:3]),
            (1, torch.Tensor.half),
            (1, lambda t: t[:, :128]),
            (2, torch.Tensor.float),
            (2, lambda t: t[:32]),
            (3, lambda t: t[:32]),
        ],
    )


@pytest.mark.big
def test_model_sizes(device):
    for n, k in [(248320, 2048), (12288, 2048), (256, 2048), (1, 2048), (96, 5120), (2880, 4096)]:
        for rows in (1, 4, 32):
            check(device, rows, n, k, BF16)
