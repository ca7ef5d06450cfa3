import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sglk._cases._case import BF16, F16, F32, I32, SIZE, Call, Case, Code, Family, ladder, size
from sglk._fp8 import OCP

Plain = tuple[Tensor, Tensor, Tensor | None]  # codes, scales and zero points, as `pack_weight` takes them

SILU, GPT_OSS = (1.0, math.inf, 0.0), (1.702, 7.0, 1.0)

# By name: the format, and the inputs in a group.
KINDS = {
    "awq": ("int4", 128),
    "g32": ("symmetric", 32),
    "g64-zeros": ("int4", 64),
    "mxfp4": ("mxfp4", 32),
    "fp8-block": ("fp8", 128),
    "fp8-g32": ("fp8", 32),
    "fp8-channel": ("fp8", 0),
}
MODELS = {
    "qwen3-30b": (128, 8, 2048, 768),
    "gpt-oss-20b": (32, 4, 2880, 2880),
    "small": (4, 2, 1024, 256),
    "tiny": (4, 2, 128, 128),
}


def nibbles_of(codes: Tensor) -> Tensor:
    return torch.stack([codes & 15, codes >> 4], -1).flatten(-2)


def dequantized(codes: Tensor, scales: Tensor, zeros: Tensor | None) -> Tensor:
    """In float32, which holds each weight all but exactly."""
    values = (
        (codes if codes.dtype == OCP else nibbles_of(codes)).float().unflatten(-1, (scales.shape[-1], -1))
    )
    if scales.dtype == torch.uint8:
        magnitudes = values % 8
        e2m1 = torch.where(
            magnitudes < 2, magnitudes / 2, (1 + magnitudes % 2 / 2) * (magnitudes // 2 - 1).exp2()
        )
        values, scales = e2m1.where(values < 8, -e2m1), (scales.float() - 127).exp2()
    elif codes.dtype != OCP:
        values = values - (8 if zeros is None else zeros[..., None])
    return torch.flatten(values * scales[..., None], -2)


def gated(halves: Tensor, alpha: float, limit: float, up_offset: float) -> Tensor:
    gate, up = halves.chunk(2, -1)
    gate = gate.clamp(max=limit)
    return gate * (alpha * gate).sigmoid() * (up.clamp(-limit, limit) + up_offset)


def random_plain(kind: str, dtype: torch.dtype, *shape: int) -> Plain:
    """Its products are about as large as their inputs."""
    (form, group), (*rows, inputs) = KINDS[kind], shape
    scales = (torch.randn(*rows, inputs // (group or inputs)) / 4).exp() / inputs**0.5
    if form == "fp8":
        return torch.randn(shape, dtype=BF16).mul_(100).clamp_(-448, 448).to(OCP), scales / 100, None
    codes = torch.randint(256, (*rows, inputs // 2), dtype=torch.uint8)
    if form == "mxfp4":
        return codes, ((scales / 3).log2() + 127).round().to(torch.uint8), None
    return (
        codes,
        (scales / 5).to(dtype),
        torch.randint_like(scales, 5, 11, dtype=torch.uint8) if form == "int4" else None,
    )


def _packed(plain: Plain) -> Tensor:
    return plain[0] if plain[0].is_meta else torch.ops.sglk.pack_weight(*plain)


def _product(out: Tensor, input: Tensor, _packed: Tensor, bias: Tensor | None, *plain: Tensor) -> None:
    out.copy_(input.float() @ dequantized(*plain).T + (0 if bias is None else bias))


def dense(
    kind: str, rows: int, outputs: int, inputs: int, dtype: torch.dtype = BF16, has_bias: bool = False
) -> Call:
    input, out = torch.randn(rows, inputs, dtype=dtype), torch.zeros(rows, outputs, dtype=dtype)
    plain, bias = (
        random_plain(kind, dtype, outputs, inputs),
        torch.randn(outputs, dtype=dtype) if has_bias else None,
    )
    return Call(
        "sglk::linear",
        (out, input, _packed(plain), bias),
        size(out, input, *plain),
        flops=2 * out.numel() * inputs,
        for_formula=plain,
    )


def _gated_product(out: Tensor, input: Tensor, *rest: Any) -> None:
    halves = out.new_empty((len(out), 2 * out.shape[1]), dtype=F32)
    _product(halves, input, *rest)
    out.copy_(gated(halves, *SILU))


def gated_dense(kind: str, rows: int, outputs: int, inputs: int, dtype: torch.dtype = BF16) -> Call:
    call, out = (
        dense(kind, rows, outputs, inputs, dtype, rows > 4),
        torch.zeros(rows, outputs // 2, dtype=dtype),
    )
    return replace(
        call,
        op="sglk::linear_silu_and_mul",
        args=(out, *call.args[1:]),
        least_bytes=call.least_bytes - size(out),
    )


def _skinny_product(out: Tensor, input: Tensor, weight: Tensor, bias: Tensor | None) -> None:
    out.copy_(
        torch.nn.functional.linear(input, weight, bias)
        if input.is_cuda
        else input.float() @ weight.float().T + (0 if bias is None else bias)
    )


def skinny(
    rows: int, outputs: int, inputs: int, dtype: torch.dtype = BF16, out_dtype: torch.dtype | None = None
) -> Call:
    input, weight = (
        torch.randn(rows, inputs, dtype=dtype),
        torch.randn(outputs, inputs, dtype=dtype).div_(inputs**0.5),
    )
    out = torch.zeros(rows, outputs, dtype=out_dtype or dtype)
    return Call(
        "sglk::skinny_linear",
        (out, input, weight, None),
        size(out, input, weight),
        flops=2 * rows * weight.numel(),
    )


def _layer(out: Tensor, input: Tensor, *rest: Any) -> None:
    _, _, up_bias, down_bias, ids, weights, alpha, limit, up_offset, factor, *plain = rest

    def product(x: Tensor, parts: list[Tensor], bias: Tensor | None, expert: int) -> Tensor:
        weight = dequantized(*(part if part is None else part[expert] for part in parts))
        return x @ weight.T + (0 if bias is None else bias[expert])

    total = torch.zeros_like(out, dtype=F32)
    for expert in set(ids.flatten().tolist()) & set(range(len(plain[0]))):
        tokens, choices = (ids == expert).nonzero().T
        inner = gated(product(input[tokens].float(), plain[:3], up_bias, expert), alpha, limit, up_offset)
        total.index_add_(
            0, tokens, weights[tokens, choices, None] * product(inner, plain[3:], down_bias, expert)
        )
    out.copy_(factor * total)


def experts(kind: str, model: str, tokens: int, dtype: torch.dtype = BF16) -> Call:
    """Tokens choose uniformly, and alike on every machine. Only the chosen experts' bytes count."""
    count, top, hidden, inner = MODELS[model]
    ids = (
        torch.rand(tokens, count, generator=torch.Generator().manual_seed(tokens), device="cpu")
        .topk(top)
        .indices
    )
    input, out = torch.randn(tokens, hidden, dtype=dtype), torch.zeros(tokens, hidden, dtype=dtype)
    up, down = (
        random_plain(kind, dtype, count, 2 * inner, hidden),
        random_plain(kind, dtype, count, hidden, inner),
    )
    biases = [
        torch.randn(count, n, dtype=dtype) / 10 if kind == "mxfp4" else None for n in (2 * inner, hidden)
    ]
    routing = ids.to(input.device, I32), torch.randn(tokens, top).softmax(-1)
    args = (
        out,
        input,
        _packed(up),
        _packed(down),
        *biases,
        *routing,
        *(GPT_OSS if kind == "mxfp4" else SILU),
        1.0,
    )
    least = size(out, input, *routing) + size(*up, *down) // count * len(ids.unique())
    return Call(
        "sglk::experts", args, least, flops=6 * tokens * top * hidden * inner, for_formula=(*up, *down)
    )


_TYPED_KINDS = [
    (kind, dtype)
    for kind in KINDS
    for dtype in (BF16, F16)
    if (kind, dtype) != ("mxfp4", F16) and kind != "fp8-channel"
]
_DENSE = [
    ("awq", 6144, 4096, [1, 16]),  # Llama-3-8B: QKV, output, gate and up, down
    ("awq", 4096, 4096, [1, 64]),
    ("awq", 28672, 4096, [1, 4, 16, 64, 2048]),
    ("awq", 4096, 14336, [1, 16, 2048]),
    ("awq", 51200, 5120, [1]),  # Qwen3-32B: gate and up, down, QKV, output
    ("awq", 5120, 25600, [4, 64]),
    ("g32", 10240, 5120, [1, 16]),
    ("g32", 5120, 8192, [4]),
    ("fp8-channel", 28672, 4096, [1, 16]),
    ("fp8-channel", 4096, 14336, [64]),
    ("fp8-block", 10240, 5120, [1, 2048]),
    ("fp8-block", 5120, 25600, [16]),
]
_EXPERTS = [
    ("awq", "qwen3-30b", [1, 4, 16, 64, 2048]),
    ("g32", "qwen3-30b", [1, 16]),
    ("fp8-block", "qwen3-30b", [1, 16]),
    ("mxfp4", "gpt-oss-20b", [1, 16, 2048]),
]
_Case = partial(Case, is_a_sum=True)

FAMILY = Family(
    "Products",
    [
        _Case(
            dense,
            {"sglk::linear": _product},
            small=[
                (kind, rows, 48, 256, dtype, rows > 4)
                for kind, dtype in _TYPED_KINDS
                for rows in (1, 3, 13, 30, 50, 600)
            ],
            workloads=[(kind, rows, n, k) for kind, n, k, row_counts in _DENSE for rows in row_counts],
            sweeps=[
                (("awq", SIZE, 14336, 4096), ladder(1, 2048)),
                (("g32", SIZE, 4096, 8192), ladder(1, 2048)),
                (("awq", 1, SIZE, 4096), [16 * tiles for tiles in ladder(16, 4096)]),
                (("fp8-channel", 32, 4096, SIZE), [32 * steps for steps in ladder(16, 1024)]),
            ],
            counted=[("awq", 1, 256, 4096), ("awq", 16, 256, 4096)],
            constants=["linear_most_own_rows", "linear_small_weights_per_cu"],
        ),
        _Case(
            gated_dense,
            {"sglk::linear_silu_and_mul": _gated_product},
            small=[("awq", 1, 96, 256), ("g32", 13, 64, 256, F16), ("fp8-block", 50, 32, 128)],
            workloads=[("awq", rows, 28672, 4096) for rows in (1, 32)],
        ),
        _Case(
            experts,
            {"sglk::experts": _layer},
            small=[
                ("awq", "tiny", 1),
                ("g32", "tiny", 5, F16),
                ("mxfp4", "tiny", 40),
                ("fp8-block", "tiny", 12),
            ],
            workloads=[(kind, model, tokens) for kind, model, counts in _EXPERTS for tokens in counts],
            sweeps=[(("awq", "qwen3-30b", SIZE), ladder(1, 4096))],
            counted=[("awq", "small", 1), ("awq", "small", 32)],
            constants=["experts_sorted_pairs_percent"],
            reads_on_host=True,
        ),
        _Case(
            skinny,
            {"sglk::skinny_linear": _skinny_product},
            small=[
                (rows, 37, 264, dtype, F32 if rows == 3 else None)
                for rows in (1, 3, 13)
                for dtype in (BF16, F16)
            ],
            workloads=[
                (rows, n, k)
                for n, k in [(151936, 2048), (12288, 2048), (2048, 4096), (128, 2048)]
                for rows in (1, 16)
            ],
        ),
    ],
    kernels={
        "*_product.*": Code.VECTOR_LOADS,
        "dequantize.*": Code.STREAMING,
        "add_*": Code.STREAMING,
        "pack_weight": Code.VECTOR_STORES,
    },
    exempt={"pack_weight": "its result is private, and every product's case uses it"},
)
