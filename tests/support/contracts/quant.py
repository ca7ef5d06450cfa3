"""FP8 quantization in float64, and a guarded call of each operator."""

import torch

from sglk._fp8 import device_fp8
from support.checks import (
    BF16,
    FNUZ,
    OCP,
)
from support.contracts.layer import (
    assert_between,
    assert_rounded,
    poisoned,
    spread,
)
from support.layouts import Guarded

BYTE = torch.uint8

FP8_MAX = {OCP: 448.0, FNUZ: 224.0}

FLOOR = 1e-10

QUOTIENT = 4e-7  # relative error of a division, or of a product with a reciprocal

KINDS = ["token", "group", "tensor", "static"]


def format_of(label, device):
    return device_fp8(device) if label == BYTE else label


def unwritten(*shape):
    """Bytes that are NaN in OCP and beyond 224 in FNUZ."""
    return torch.full(shape, 0x7F, dtype=BYTE)


def uneven(rows, width, dtype=BF16):
    """Each run of 32 columns has a magnitude of its own."""
    return spread(rows, -(-width // 32), 32, dtype=dtype).flatten(1)[:, :width].contiguous()


def assert_codes(codes, want, scales, slack=0, top=None):
    """`codes`, of an FP8 dtype, hold `want / scales`; `want` may be off by `slack`."""
    ratio = want / scales.double()
    assert_rounded(
        codes, ratio, slack / scales.double() + QUOTIENT * ratio.abs(), "codes", top or FP8_MAX[codes.dtype]
    )


def assert_quantized(codes, scales, want, slack=0, floor=FLOOR, top=None):
    """`scales` is [..., groups], and the groups share the last dimension of `want` equally."""
    top, split = top or FP8_MAX[codes.dtype], (scales.shape[-1], want.shape[-1] // scales.shape[-1])
    codes, want, slack = (t.unflatten(-1, split) for t in (codes, want, slack + torch.zeros_like(want)))
    low, high = (
        (want.abs() + sign * slack).amax(-1).clamp(min=floor) / top * (1 + sign * QUOTIENT)
        for sign in (-1, 1)
    )
    assert_between(scales, low, high, "scales")
    assert_codes(codes, want, scales[..., None], slack, top)


def launch(ops, kind, x, codes, scales, fp8=OCP, eps=FLOOR, top=None, ue8m0=False):
    top = top or FP8_MAX[fp8]
    if kind == "token":
        ops.sgl_per_token_quant_fp8(x, codes, scales)
    elif kind == "group":
        ops.sgl_per_token_group_quant_8bit(
            x, codes, scales, x.shape[-1] // scales.shape[-1], eps, -top, top, ue8m0
        )
    else:
        torch.ops.sglk.per_tensor_quant_fp8(
            codes, x, *((None, scales) if kind == "static" else (scales, None))
        )


def run_quant(ops, device, kind, x, label=OCP, group=128, static=0.037, skew=0, **options):
    """(codes, scales)"""
    fp8, groups = format_of(label, device), x.shape[-1] // group if kind == "group" else 1
    scales = {"static": torch.tensor(static), "tensor": torch.full((1,), 1e30)}.get(
        kind, poisoned(*x.shape[:-1], groups)
    )
    source, codes, scales = (
        Guarded(x, device, skew=skew),
        Guarded(unwritten(*x.shape), device, skew=skew),
        Guarded(scales, device),
    )
    launch(ops, kind, source.tensor, codes.tensor.view(label), scales.tensor, fp8, **options)
    source.assert_unchanged()
    if kind == "static":
        scales.assert_unchanged()
    return codes.read().view(fp8), scales.read()


def assert_quant(kind, codes, scales, x):
    if kind == "static":
        assert_codes(codes, x.double(), scales)
    elif kind == "tensor":
        assert_quantized(codes.flatten(), scales, x.double().flatten())
    else:
        assert_quantized(codes, scales, x.double())


def check_quant(ops, device, kind, x, *options, **named):
    codes, scales = run_quant(ops, device, kind, x, *options, **named)
    assert_quant(kind, codes, scales, x)
    return codes, scales
