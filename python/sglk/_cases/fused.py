from typing import Any

import torch
from torch import Tensor

from sglk._cases._case import BF16, F16, SIZE, Call, Case, Code, Family, ladder, size
from sglk._cases._fp8 import quantize, scales_for
from sglk._cases.activation import REFERENCES
from sglk._cases.norm import EPS, TILE_WIDTHS, add_to_residual, normalized, random_weight
from sglk._cases.rope import rotated, table_and_positions
from sglk._fp8 import FNUZ, OCP

_MODES = ("token", "group", "static")


def _norm_formula(
    out: Tensor, input: Tensor, residual: Tensor | None, weight: Tensor, eps: float, *scales: Tensor | None
) -> None:
    quantize(out, normalized(add_to_residual(input, residual), weight, eps), *scales)


def norm_quant(mode: str, tokens: int, width: int, dtype: torch.dtype = BF16, fp8: torch.dtype = OCP) -> Call:
    input, residual = (torch.randn(tokens, width, dtype=dtype) for _ in range(2))
    out, weight = torch.empty(tokens, width, dtype=fp8), random_weight(width, dtype)
    scales = scales_for(mode, tokens, width)
    least = size(out, input, residual, residual, weight, *scales)
    return Call("sglk::rmsnorm_quant_fp8", (out, input, residual, weight, EPS, *scales), least)


def _add_norm_formula(out: Tensor, total: Tensor, input: Tensor, residual: Tensor, *rest: Any) -> None:
    _norm_formula(out, input, total.copy_(residual), *rest)


def add_norm_quant(mode: str, tokens: int, width: int, dtype: torch.dtype = BF16) -> Call:
    in_place = norm_quant(mode, tokens, width, dtype)
    out, input, *rest = in_place.args
    return Call(
        "sglk::add_rmsnorm_quant_fp8", (out, torch.empty_like(input), input, *rest), in_place.least_bytes
    )


def _silu_formula(out: Tensor, input: Tensor, *scales: Tensor | None) -> None:
    quantize(out, REFERENCES["silu_and_mul"](input.float()), *scales)


def silu_quant(mode: str, tokens: int, width: int, dtype: torch.dtype = BF16, fp8: torch.dtype = OCP) -> Call:
    input, out = torch.randn(tokens, 2 * width, dtype=dtype), torch.empty(tokens, width, dtype=fp8)
    scales = scales_for(mode, tokens, width)
    return Call("sglk::silu_and_mul_quant_fp8", (out, input, *scales), size(out, input, *scales))


def _qk_formula(
    q: Tensor | None,
    k: Tensor,
    q_weight: Tensor | None,
    k_weight: Tensor | None,
    eps: float,
    offset: float,
    positions: Tensor | None,
    table: Tensor,
    is_neox: bool,
    v: Tensor,
    slots: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    k_scale: Tensor | None,
    v_scale: Tensor | None,
) -> None:
    for heads, weight in (q, q_weight), (k, k_weight):
        if heads is not None and positions is not None:
            x = heads.float() if weight is None else normalized(heads, weight, eps, offset)
            heads.copy_(rotated(positions, x, table, is_neox))
    for heads, cache, scale in (k, k_cache, k_scale), (v, v_cache, v_scale):
        limit = torch.finfo(cache.dtype).max
        stored = heads if scale is None else (heads.float() / scale).clamp(-limit, limit).to(cache.dtype)
        cache.view(torch.uint8)[slots] = stored.view(torch.uint8)


def qk_store(
    tokens: int,
    q_heads: int,
    k_heads: int,
    with_norm: bool,
    cache: torch.dtype,
    head: int = 128,
    dtype: torch.dtype = BF16,
) -> Call:
    qkv = torch.randn(tokens, q_heads + 2 * k_heads, head, dtype=dtype)
    q, k, v = qkv.tensor_split([q_heads, q_heads + k_heads], 1)
    weights = [random_weight(head, dtype) if with_norm else None for _ in range(2)]
    table, positions = table_and_positions(tokens, head)
    if tokens > 128:  # a prompt
        positions = torch.arange(tokens) % len(table)
    rows = max(2 * tokens, len(table) // 8)
    slots = 1 + torch.randperm(rows - 1)[:tokens]
    caches = [torch.zeros(rows, k_heads, head, dtype=cache) for _ in range(2)]
    scales = [None if cache == dtype else torch.full((), scale) for scale in (0.05, 0.03)]
    least = size(q, q, k, k, v, positions, slots, table[:tokens], *(each[:tokens] for each in caches))
    args = (q, k, *weights, EPS, 0.0, positions, table, True, v, slots, *caches, *scales)
    return Call("sglk::qk_norm_rope_store", args, least)


def kv_store(tokens: int, heads: int, cache: torch.dtype, head: int, dtype: torch.dtype = BF16) -> Call:
    whole = qk_store(tokens, 0, heads, False, cache, head, dtype)
    k, store = whole.args[1], whole.args[9:]
    args = (None, k, None, None, EPS, 0.0, None, None, True, *store)
    return Call(whole.op, args, 2 * size(k, store[2][:tokens]))


FAMILY = Family(
    "Fusions",
    [
        Case(
            norm_quant,
            {"sglk::rmsnorm_quant_fp8": _norm_formula},
            small=[
                *((mode, 5, 512, BF16, fp8) for mode in _MODES for fp8 in (OCP, FNUZ)),
                *(
                    ("token", 2, width, dtype)
                    for dtype in (BF16, F16)
                    for width in (128, 1536, 8200, 77, 1031)
                ),
            ],
            workloads=[
                ("static", 16, 8192),
                ("token", 1, 4096),
                ("token", 8192, 4096),
                ("group", 128, 5120),
                ("group", 4096, 7168),
            ],
            sweeps=[
                (("group", SIZE, 5120, F16), ladder(1, 81920)),
                (("token", 8192, SIZE), ladder(64, 16384)),
            ],
            constants=["norm_two_run_width"],
            counted=[("token", 1, 4096), ("static", 1, 8192), ("group", 128, 5120)],
        ),
        Case(
            add_norm_quant,
            {"sglk::add_rmsnorm_quant_fp8": _add_norm_formula},
            small=[*((mode, 5, 512) for mode in _MODES), ("token", 2, 1031, F16)],
            workloads=[("token", 1, 4096)],
        ),
        Case(
            silu_quant,
            {"sglk::silu_and_mul_quant_fp8": _silu_formula},
            small=[
                *((mode, 5, 512, BF16, fp8) for mode in _MODES for fp8 in (OCP, FNUZ)),
                *(("token", 2, width, dtype) for dtype in (BF16, F16) for width in TILE_WIDTHS),
            ],
            workloads=[
                ("token", 16, 14336),
                ("token", 4096, 14336),
                ("group", 128, 2304),
                ("group", 4096, 12288),
            ],
            sweeps=[
                (("token", SIZE, 14336, F16), ladder(1, 40960)),
                (("token", 4096, SIZE), ladder(64, 65536)),
                (("group", SIZE, 2304), ladder(1, 81920)),
            ],
            constants=["quant_few_threads_per_cu"],
            counted=[("token", 1, 14336), ("group", 128, 12288)],
        ),
        Case(
            qk_store,
            {"sglk::qk_norm_rope_store": _qk_formula},
            small=[
                *((3, 4, 2, True, dtype, head, dtype) for dtype in (BF16, F16) for head in (64, 128, 256)),
                *((5, 3, 1, False, fp8) for fp8 in (OCP, FNUZ)),
            ],
            workloads=[
                (1, 32, 8, True, BF16),
                (16, 32, 8, False, OCP),
                (128, 32, 4, True, OCP),
                (8192, 32, 8, True, BF16),
            ],
            sweeps=[
                ((SIZE, 32, 8, True, F16, 128, F16), ladder(1, 81920)),
                ((2048, SIZE, 1, True, OCP), ladder(1, 320)),
            ],
            constants=["qk_few_threads_per_cu"],
            counted=[(1, 32, 8, True, BF16), (256, 32, 4, True, OCP)],
        ),
        Case(
            kv_store,
            {"sglk::qk_norm_rope_store": _qk_formula},
            small=[(3, 2, BF16, 96), (2, 1, F16, 512, F16), (5, 3, OCP, 72)],
            workloads=[(32, 4, BF16, 512), (8192, 8, OCP, 96)],
        ),
    ],
    kernels={
        "rms_norm_fp8.*.aligned.*": Code.STREAMING,
        "rms_norm_fp8.*": Code.DPP_ONLY,
        "quantize_rows.*.aligned*": Code.VECTOR_LOADS,
        "quantize_rows.*": Code.DPP_ONLY,
        "store_any_heads": Code.STREAMING,
        "qk_norm_rope_store.*": Code.STREAMING,
    },
)
