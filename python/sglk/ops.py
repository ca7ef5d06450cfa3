"""Wrappers for operators of `torch.ops.sglk`. Unlike `sglk` itself, this module imports PyTorch."""

import math
from functools import partial

import torch
from torch import Tensor

from sgl_kernel._row_settings import for_each_row

__all__ = [
    "decode_attention",
    "experts",
    "extend_attention",
    "linear",
    "pack_weight",
    "sample_from_logits",
    "sample_from_probs",
    "skinny_linear",
]


def _sample(
    name: str, values: Tensor, generator: torch.Generator | None, **settings: Tensor | float | None
) -> Tensor:
    tensors = {
        key: None if setting is None else for_each_row(name, key, setting, values)
        for key, setting in settings.items()
    }
    if tensors["uniform"] is None:
        rand = torch.rand if generator is None else partial(torch.rand, generator=generator)
        tensors["uniform"] = rand(values.shape[:1], dtype=torch.float32, device=values.device)
    tokens = values.new_empty(values.shape[:1], dtype=torch.int32)
    getattr(torch.ops.sglk, name).default(tokens, values, *tensors.values())
    return tokens


def sample_from_logits(
    logits: Tensor,
    temperature: Tensor | float | None = None,
    top_k: Tensor | int | None = None,
    top_p: Tensor | float | None = None,
    min_p: Tensor | float | None = None,
    *,
    uniform: Tensor | float | None = None,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Draw one int32 token id for each row of `[rows, vocabulary]` logits.

    A setting is a number, or a tensor with one for each row. `uniform`, in [0, 1), decides the draw. Without
    it, PyTorch's random numbers do.
    """
    filters = {"top_k": top_k, "top_p": top_p, "min_p": min_p}
    return _sample(
        "sample_from_logits", logits, generator, temperature=temperature, uniform=uniform, **filters
    )


def sample_from_probs(
    probs: Tensor,
    top_k: Tensor | int | None = None,
    top_p: Tensor | float | None = None,
    min_p: Tensor | float | None = None,
    *,
    uniform: Tensor | float | None = None,
    generator: torch.Generator | None = None,
) -> Tensor:
    """The same from float32 probabilities, which need not sum to 1."""
    return _sample(
        "sample_from_probs", probs, generator, uniform=uniform, top_k=top_k, top_p=top_p, min_p=min_p
    )


def pack_weight(codes: Tensor, scales: Tensor, zeros: Tensor | None = None) -> Tensor:
    """Repack a quantized `[N, K]` weight for `linear`, or a stack of them for `experts`.

    The result suits this GPU and this release only, so do not store it.
    """
    packed: Tensor = torch.ops.sglk.pack_weight.default(codes, scales, zeros)
    return packed


def _product(name: str, input: Tensor, outputs: int, dtype: torch.dtype, *operands: Tensor | None) -> Tensor:
    rows = input.reshape(-1, input.shape[-1]) if input.dim() else input
    out = input.new_empty((*rows.shape[:1], outputs), dtype=dtype)
    getattr(torch.ops.sglk, name).default(out, rows, *operands)
    return out.view(*input.shape[:-1], outputs)


def _outputs_of(packed: Tensor) -> int:
    return 16 * packed.shape[-4] if packed.dim() >= 4 else 0  # the operator refuses the others


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input @ weight.T + bias`, for `[..., K]` inputs and a weight from `pack_weight`."""
    return _product("linear", input, _outputs_of(weight), input.dtype, weight, bias)


def linear_silu_and_mul(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`silu_and_mul(linear(...))`, for a few rows in one launch."""
    return _product("linear_silu_and_mul", input, _outputs_of(weight) // 2, input.dtype, weight, bias)


def skinny_linear(
    input: Tensor, weight: Tensor, bias: Tensor | None = None, *, out_dtype: torch.dtype | None = None
) -> Tensor:
    """`linear` for a few rows and a plain 16-bit weight. The result may be float32."""
    return _product("skinny_linear", input, len(weight), out_dtype or input.dtype, weight, bias)


def experts(
    input: Tensor,
    gate_up: Tensor,
    down: Tensor,
    topk_ids: Tensor,
    topk_weights: Tensor,
    *,
    gate_up_bias: Tensor | None = None,
    down_bias: Tensor | None = None,
    alpha: float = 1.0,
    limit: float = math.inf,
    up_offset: float = 0.0,
    factor: float = 1.0,
) -> Tensor:
    """A gated layer of packed experts. The defaults give SiLU."""
    out = input.new_empty(input.shape)
    ids = topk_ids.clamp(-1, 2**31 - 1).int() if topk_ids.dtype == torch.int64 else topk_ids
    weights = topk_weights.float() if topk_weights.is_floating_point() else topk_weights
    routing, numbers = (ids.contiguous(), weights.contiguous()), (alpha, limit, up_offset, factor)
    torch.ops.sglk.experts.default(out, input, gate_up, down, gate_up_bias, down_bias, *routing, *numbers)
    return out


def _scale_for(q: Tensor, scale: float | None) -> float:
    return 1 / math.sqrt(max((*q.shape[-1:], 1))) if scale is None else scale


def decode_attention(
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    kv_indptr: Tensor,
    kv_indices: Tensor,
    *,
    scale: float | None = None,
    k_scale: float = 1.0,
    v_scale: float = 1.0,
    logit_cap: float = 0.0,
    sinks: Tensor | None = None,
) -> Tensor:
    """Attention of one `[heads, width]` query for each request, over the slots that it lists."""
    out, cache = q.new_empty(q.shape), (k_cache, v_cache, kv_indptr, kv_indices)
    torch.ops.sglk.decode_attention.default(
        out, q, *cache, _scale_for(q, scale), k_scale, v_scale, logit_cap, sinks
    )
    return out


def extend_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    qo_indptr: Tensor,
    max_new: int,
    k_cache: Tensor,
    v_cache: Tensor,
    kv_indptr: Tensor,
    kv_indices: Tensor,
    *,
    scale: float | None = None,
    k_scale: float = 1.0,
    v_scale: float = 1.0,
    logit_cap: float = 0.0,
    sinks: Tensor | None = None,
    window: int = -1,
    mask: Tensor | None = None,
    mask_indptr: Tensor | None = None,
) -> Tensor:
    """Attention of each request's new tokens over its cached ones and each other. Spare rows give zeros."""
    out, cache = q.new_zeros(q.shape), (k_cache, v_cache, kv_indptr, kv_indices)
    scoring = _scale_for(q, scale), k_scale, v_scale, logit_cap, sinks
    torch.ops.sglk.extend_attention.default(
        out, q, k, v, qo_indptr, max_new, *cache, *scoring, window, mask, mask_indptr
    )
    return out
