"""The fused layer operators in float64, and a guarded call of each."""

import math

import torch

from support.checks import (
    BF16,
    F16,
    FNUZ,
    OCP,
    assert_same_bits,
)
from support.contracts.layer import (
    SLACK,
    assert_for_either_sum,
    assert_rounded,
    poisoned,
    spread,
)
from support.contracts.norm import normalized
from support.contracts.quant import (
    BYTE,
    assert_codes,
    assert_quantized,
    format_of,
    uneven,
    unwritten,
)
from support.layouts import Guarded

MODES = ["token", "group", "static"]


def rounding(values, dtype):
    """The most that rounding to a 16-bit `dtype` can move `values`."""
    return 0.505 * torch.finfo(dtype).eps * values.abs() + (
        2.0**-24 if dtype == F16 else torch.finfo(dtype).tiny
    )


class Quantized:
    """Guarded outputs for one mode: `out` and `scaling` are the operators' first and last two arguments."""

    def __init__(self, device, mode, rows, width, label=OCP, column_major=False):
        self.mode, self.fp8, self.column_major = mode, format_of(label, device), column_major
        scales = (
            torch.tensor([0.011])
            if mode == "static"
            else poisoned(rows, width // 128 if mode == "group" else 1)
        )
        self.codes = Guarded(unwritten(rows, width), device)
        self.scales = Guarded(scales.t() if column_major else scales, device)
        self.out, scales = (
            self.codes.tensor.view(label),
            self.scales.tensor.t() if column_major else self.scales.tensor,
        )
        self.scaling = (None, scales) if mode == "static" else (scales, None)

    def read(self):
        if self.mode == "static":
            self.scales.assert_unchanged()
        return self.codes.read().view(
            self.fp8
        ), self.scales.read().t() if self.column_major else self.scales.read()


def assert_fused(codes, scales, want, slack):
    if scales.dim() == 1:
        assert_codes(codes, want, scales, slack)
    else:
        assert_quantized(codes, scales, want, slack)


def assert_norm_quant(codes, scales, x, residual, weight, eps=1e-6):
    def check(total):
        want = normalized(total, weight, eps)
        assert_fused(codes, scales, want, SLACK * want.abs() + rounding(want, x.dtype))

    assert_for_either_sum(x, residual, check)


def run_norm_quant(device, mode, x, residual, weight, eps=1e-6, skew=0, **layout):
    result, source = Quantized(device, mode, *x.shape, **layout), Guarded(x, device, skew=skew)
    total = None if residual is None else Guarded(residual, device, skew=skew)
    torch.ops.sglk.rmsnorm_quant_fp8(
        result.out, source.tensor, total and total.tensor, weight.to(device), eps, *result.scaling
    )
    source.assert_unchanged()
    if total:
        finite = (x + residual).isfinite()
        assert_same_bits(total.read()[finite], (x + residual)[finite], "residual")
    return result.read()


def check_norm_quant(device, mode, rows, width, dtype=BF16, add=True, eps=1e-6, **layout):
    x, weight = spread(rows, width, dtype=dtype), uneven(1, width, dtype)[0]
    residual = spread(rows, width, dtype=dtype) if add else None
    assert_norm_quant(
        *run_norm_quant(device, mode, x, residual, weight, eps, **layout), x, residual, weight, eps
    )


def assert_silu_quant(codes, scales, x):
    gate, up = x.double().chunk(2, -1)
    act = gate * torch.sigmoid(gate)
    slack = up.abs() * (2e-6 * act.abs() + 5e-7 * gate.abs().clamp(max=16) + rounding(act, x.dtype))
    assert_fused(codes, scales, act * up, slack + rounding(act * up, x.dtype))


def run_silu_quant(device, mode, x, skew=0, **layout):
    result, source = Quantized(device, mode, len(x), x.shape[1] // 2, **layout), Guarded(x, device, skew=skew)
    torch.ops.sglk.silu_and_mul_quant_fp8(result.out, source.tensor, *result.scaling)
    source.assert_unchanged()
    return result.read()


def gate_and_up(rows, width, dtype=BF16):
    return torch.cat([(3 * torch.randn(rows, width)).to(dtype), uneven(rows, width, dtype)], 1)


def check_silu_quant(device, mode, rows, width, dtype=BF16, **layout):
    x = gate_and_up(rows, width, dtype)
    assert_silu_quant(*run_silu_quant(device, mode, x, **layout), x)


def rotated(x, table, positions, neox):
    """float64 `x` with its first columns rotated, and the summed sizes of each rotated result's two terms."""
    cos, sin = table[positions].double()[:, None].chunk(2, -1)
    half = cos.shape[-1]
    m, n = (slice(0, half), slice(half, 2 * half)) if neox else (slice(0, 2 * half, 2), slice(1, 2 * half, 2))
    a, b, out, terms = x[..., m], x[..., n], x.clone(), torch.zeros_like(x)
    out[..., m], out[..., n] = a * cos - b * sin, b * cos + a * sin
    terms[..., m], terms[..., n] = (a * cos).abs() + (b * sin).abs(), (b * cos).abs() + (a * sin).abs()
    return out, terms


class Attention:
    """The CPU tensors of one call on a packed QKV. Change any of them, then `check`."""

    def __init__(
        self,
        tokens,
        heads=(4, 2),
        width=128,
        dtype=BF16,
        norm=True,
        rotary=1.0,
        cache=BF16,
        neox=True,
        offset=0.0,
    ):
        self.heads, self.neox, self.offset, self.cache, self.eps = (
            [*heads, heads[1]],
            neox,
            offset,
            cache,
            1e-5,
        )
        self.qkv = spread(tokens, sum(self.heads), width, dtype=dtype)
        self.weights = [torch.randn(width).to(dtype) if norm else None for _ in range(2)]
        self.positions = self.table = None
        if rotary:
            angle = torch.rand(97, int(width * rotary) // 2) * 6.283
            self.positions, self.table = (
                torch.randint(97, (tokens,)),
                1.1 * torch.cat([angle.cos(), angle.sin()], 1),
            )
        self.rows = tokens + 5
        self.slots = 1 + torch.randperm(self.rows - 1)[:tokens]
        self.scales = [torch.tensor(0.03), torch.tensor([0.17])]

    def place(self, device):
        """The operator's arguments."""
        shape, self.fp8 = (self.rows, self.heads[1], self.qkv.shape[2]), self.cache in (OCP, FNUZ, BYTE)
        self.packed, self.device = Guarded(self.qkv, device), device
        q, k, v = self.packed.tensor.split(self.heads, 1)
        on = lambda *tensors: [t if t is None else t.to(device) for t in tensors]  # noqa: E731
        arguments = [
            q,
            k,
            *on(*self.weights),
            self.eps,
            self.offset,
            *on(self.positions, self.table),
            self.neox,
        ]
        if not self.cache:
            return arguments
        noise = [
            torch.randint(256, shape, dtype=BYTE) if self.fp8 else torch.randn(shape).to(self.cache)
            for _ in range(2)
        ]
        self.caches = [Guarded(each, device, guard=4 * math.prod(shape[1:])) for each in noise]
        return [
            *arguments,
            v,
            *on(self.slots),
            *(c.tensor.view(self.cache) for c in self.caches),
            *on(*self.scales),
        ]

    def assert_heads(self, got, x, weight):
        if weight is None and self.table is None:
            return assert_same_bits(got, x, "heads that no step changes")
        want = x.double() if weight is None else normalized(x, weight, self.eps, self.offset)
        slack = SLACK * want.abs()
        if self.table is not None:
            want, terms = rotated(want, self.table, self.positions[self.live], self.neox)
            slack = torch.where(
                terms > 0, SLACK * terms + (0 if weight is None else 1.01 * rounding(terms, x.dtype)), slack
            )
        assert_rounded(got, want, slack, "q or k")

    def verify(self, live=slice(None)):
        """Checks the tokens `live`, and that the others stored nothing."""
        self.live = live
        got, before = (t[live].split(self.heads, 1) for t in (self.packed.read(), self.qkv))
        for result, source, weight in zip(got, before, self.weights):
            self.assert_heads(result, source, weight)
        assert_same_bits(got[2], before[2], "v")
        keep = (self.slots[live] > 0) & (self.slots[live] < self.rows)
        for cache, source, scale in zip(self.caches if self.cache else [], got[1:], self.scales):
            now, slots = cache.read(), self.slots[live][keep]
            if self.fp8:
                fp8, scale = format_of(self.cache, self.device), torch.ones(()) if scale is None else scale
                assert_codes(now[slots].view(fp8), source[keep].double(), scale, top=torch.finfo(fp8).max)
            else:
                assert_same_bits(now[slots], source[keep], "stored heads")
            now[slots] = cache.source[slots]
            assert_same_bits(now, cache.source, "slots of no token")

    def check(self, device, live=slice(None)):
        torch.ops.sglk.qk_norm_rope_store(*self.place(device))
        self.verify(live)
