"""Weights of each format, and what products with them must give."""

import math

import torch

from support.checks import (
    BF16,
    F16,
    OCP,
    assert_same_bits,
)
from support.contracts.layer import assert_rounded, poisoned, spread
from support.layouts import Guarded

U8, I32 = torch.uint8, torch.int32
E2M1 = torch.tensor([0, 0.5, 1, 1.5, 2, 3, 4, 6], dtype=torch.float64)
FORMATS = [
    ("int4", 128, BF16),
    ("int4", 32, F16),
    ("symmetric", 32, BF16),
    ("symmetric", 128, F16),
    ("mxfp4", 32, BF16),
]
FORMATS += [("fp8", 128, BF16), ("fp8", None, F16)]
SILU, GPT_OSS = (1.0, math.inf, 0.0), (1.702, 7.0, 1.0)
sglk = torch.ops.sglk


def roundoff(dtype):
    return torch.finfo(dtype).eps / 2


def on(device, *tensors):
    return [t if t is None else t.to(device) for t in tensors]


class Weight:
    """A random `[..., N, K]` weight in the plain form. Its products are about `size` times their inputs."""

    def __init__(self, kind, group, dtype, *shape, size=1.0):
        *rows, k = shape
        self.kind, self.dtype, self.shape, self.zeros = kind, dtype, shape, None
        scales = 2 ** torch.empty(*rows, k // (group or k)).uniform_(-1.5, 1) * size / k**0.5
        self.codes = torch.randint(256, (*rows, k if kind == "fp8" else k // 2), dtype=U8)
        if kind == "fp8":
            self.codes, self.scales = (
                (self.codes - (self.codes & 127 == 127).to(U8)).view(OCP),
                scales / 100,
            )  # no NaN
        elif kind == "mxfp4":
            self.scales = ((scales / 3).log2().round() + 127).to(U8)
        else:
            self.scales = (scales * torch.randn_like(scales).sign() / 6).to(dtype)
            self.zeros = torch.randint(16, scales.shape, dtype=U8) if kind == "int4" else None

    def plain(self, device):
        return on(device, self.codes, self.scales, self.zeros)

    def pack(self, device):
        return sglk.pack_weight(*self.plain(device))

    def values(self, expert=..., device="cpu"):
        """The exact weights, and how far each may move a sum for an input of 1."""
        codes, scales = self.codes[expert].to(device), self.scales[expert].to(device).double()
        codes = (
            codes.double()
            if self.kind == "fp8"
            else torch.stack([codes & 15, codes >> 4], -1).flatten(-2).int()
        )
        codes, scales = codes.unflatten(-1, (scales.shape[-1], -1)), scales[..., None]
        if self.kind == "mxfp4":
            codes, scales = torch.cat([E2M1, -E2M1]).to(device)[codes], (scales - 127).exp2()
        elif self.kind != "fp8":
            codes = codes - (8 if self.zeros is None else self.zeros[expert].to(device)[..., None])
        exact = codes * scales
        slack = 2 * roundoff(self.dtype) * exact.abs().clamp(min=torch.finfo(self.dtype).tiny)
        return exact.flatten(-2), (
            slack + (self.kind in ("int4", "symmetric")) * 2.0**-9 * scales.abs()
        ).flatten(-2)


def run_linear(device, x, packed, n, bias=None):
    source, out = Guarded(x, device), Guarded(poisoned(len(x), n, dtype=x.dtype), device)
    sglk.linear(out.tensor, source.tensor, packed, *on(device, bias))
    source.assert_unchanged()
    return out.read()


def assert_product(got, x, weight, bias=None, typical=True, device="cpu"):
    """The bound on each element and, for `typical` inputs, on the whole. `device` computes the reference."""
    exact, slack = weight.values(device=device)
    x = x.to(device).double()
    want, slack = (x @ exact.T).cpu() + (0 if bias is None else bias), (x.abs() @ slack.T).cpu()
    assert_rounded(got, want, slack + 2.0**-22 * want.abs(), "linear")
    if typical and got.numel() >= 256:
        error = (got.double() - want) / want.square().mean(1, keepdim=True).sqrt()
        assert error.square().mean().sqrt() <= roundoff(got.dtype), (
            "the error is within its bound, but larger than rounding explains"
        )
        assert (error * want.sign()).mean().abs() <= roundoff(got.dtype) / 5, "the error has a bias"


def check_linear(device, weight, row_counts, with_bias=False):
    (n, k), packed = weight.shape, weight.pack(device)
    bias = torch.randn(n).to(weight.dtype) if with_bias else None
    for rows in row_counts:
        x = spread(rows, k, dtype=weight.dtype)
        assert_product(run_linear(device, x, packed, n, bias), x, weight, bias, device=device)


def assert_rows_independent(run, tensors, others):
    """With as many rows, a row's bits are the same again, in another place, and among `others`."""
    whole, order = run(*tensors), torch.randperm(len(tensors[0]))
    assert_same_bits(run(*(t[order] for t in tensors)), whole[order], "shuffled rows")
    kept = torch.arange(len(whole)) % 3 == 0
    mixed = run(*(torch.where(kept[:, None], t, other) for t, other in zip(tensors, others)))
    assert_same_bits(mixed[kept], whole[kept], "rows among others")


def garbage(rows, width, dtype):
    return torch.tensor([math.nan, math.inf, torch.finfo(dtype).max, 1.0], dtype=dtype)[
        torch.arange(rows) % 4, None
    ].repeat(1, width)


class Experts:
    def __init__(
        self, device, kind, group, dtype, count, hidden, inner, activation=SILU, biases=False, factor=1.0
    ):
        self.device, self.dtype, self.count, self.hidden, self.numbers = (
            device,
            dtype,
            count,
            hidden,
            (*activation, factor),
        )
        size = 4 if activation == GPT_OSS else 1  # so that the limit matters
        self.weights = (
            Weight(kind, group, dtype, count, 2 * inner, hidden, size=size),
            Weight(kind, group, dtype, count, hidden, inner),
        )
        self.biases = [
            (size**2 * torch.randn(count, n) / 4).to(dtype) if biases else None for n in (2 * inner, hidden)
        ]
        self.fixed = [*(weight.pack(device) for weight in self.weights), *on(device, *self.biases)]

    def tokens(self, rows, top):
        """Inputs, distinct experts and their weights."""
        ids = torch.rand(rows, self.count).topk(top).indices.to(I32)
        return torch.randn(rows, self.hidden).to(self.dtype), ids, torch.rand(rows, top) + 0.1

    def run(self, x, ids, shares):
        out, inputs = (
            Guarded(torch.full_like(x, math.nan), self.device),
            [Guarded(t, self.device) for t in (x, ids, shares)],
        )
        sglk.experts(
            out.tensor, inputs[0].tensor, *self.fixed, inputs[1].tensor, inputs[2].tensor, *self.numbers
        )
        for placed in inputs:
            placed.assert_unchanged()
        return out.read()

    def product(self, which, expert, x):
        y = (x.to(self.device) @ self.weights[which].values(expert, self.device)[0].T).cpu()
        return y if self.biases[which] is None else y + self.biases[which][expert]

    def assert_result(self, got, x, ids, shares):
        (alpha, limit, up_offset, factor), want = self.numbers, torch.zeros(x.shape, dtype=torch.float64)
        for expert in set(ids.flatten().tolist()) & set(range(self.count)):
            rows, slots = (ids == expert).nonzero().T
            gate, up = self.product(0, expert, x[rows].double()).chunk(2, -1)
            gate = gate.clamp(max=limit)
            inner = gate * (alpha * gate).sigmoid() * (up.clamp(-limit, limit) + up_offset)
            want.index_add_(0, rows, factor * shares[rows, slots, None] * self.product(1, expert, inner))
        error, unit = (got.double() - want).norm(dim=1), roundoff(self.dtype) * want.norm(dim=1)
        wrong = ~(error <= 8 * unit)
        assert not wrong.any(), f"tokens {wrong.nonzero().flatten().tolist()[:8]} are wrong"
        assert len(x) < 16 or error.norm() <= 3 * unit.norm(), "the error is larger than rounding explains"

    def check(self, x, ids, shares):
        self.assert_result(self.run(x, ids, shares), x, ids, shares)
