"""Norms, activations, rotary embedding and DeepSeek-V4's fused operators."""

import torch
from torch import Tensor

from sgl_kernel._operators import ops

__all__ = [
    "dsv4_fused_k_norm_rope_flashmla",
    "dsv4_fused_q_indexer_rope_hadamard_quant",
    "dsv4_fused_q_norm_rope",
    "fused_add_rmsnorm",
    "gelu_and_mul",
    "gelu_quick",
    "gelu_tanh_and_mul",
    "gemma_fused_add_rmsnorm",
    "gemma_rmsnorm",
    "rmsnorm",
    "rotary_embedding",
    "silu_and_mul",
]


def rmsnorm(
    input: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    out: Tensor | None = None,
    enable_pdl: bool | None = None,
) -> Tensor:
    """Return `input / sqrt(mean(input^2) + eps) * weight`, in `out` if given. `enable_pdl` is ignored."""
    out = input.new_empty(input.shape) if out is None else out
    ops.rmsnorm.default(out, input, weight, eps, False)
    return out


def gemma_rmsnorm(
    input: Tensor,
    weight: Tensor,
    eps: float = 1e-6,
    out: Tensor | None = None,
    enable_pdl: bool | None = None,
) -> Tensor:
    """As `rmsnorm`, with `1 + weight`."""
    out = input.new_empty(input.shape) if out is None else out
    ops.gemma_rmsnorm.default(out, input, weight, eps, False)
    return out


def fused_add_rmsnorm(
    input: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-6, enable_pdl: bool | None = None
) -> None:
    """Add `input` to `residual`, and replace `input` with the `rmsnorm` of that sum."""
    ops.fused_add_rmsnorm.default(input, residual, weight, eps, False)


def gemma_fused_add_rmsnorm(
    input: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-6, enable_pdl: bool | None = None
) -> None:
    """As `fused_add_rmsnorm`, with `1 + weight`."""
    ops.gemma_fused_add_rmsnorm.default(input, residual, weight, eps, False)


def _half_as_wide(input: Tensor) -> Tensor:
    # A tensor with no axes has no width to halve; the operator says so.
    return input.new_empty([*input.shape[:-1], *(width // 2 for width in input.shape[-1:])])


def silu_and_mul(input: Tensor, out: Tensor | None = None) -> Tensor:
    """Return `silu(input[..., :d]) * input[..., d:]` for a `[..., 2d]` input, in `out` if given."""
    out = _half_as_wide(input) if out is None else out
    ops.silu_and_mul.default(out, input)
    return out


def gelu_and_mul(input: Tensor, out: Tensor | None = None) -> Tensor:
    """Return `gelu(input[..., :d]) * input[..., d:]` for a `[..., 2d]` input, in `out` if given."""
    out = _half_as_wide(input) if out is None else out
    ops.gelu_and_mul.default(out, input)
    return out


def gelu_tanh_and_mul(input: Tensor, out: Tensor | None = None) -> Tensor:
    """As `gelu_and_mul`, with GELU's tanh approximation."""
    out = _half_as_wide(input) if out is None else out
    ops.gelu_tanh_and_mul.default(out, input)
    return out


def gelu_quick(input: Tensor, out: Tensor | None = None) -> Tensor:
    """Return `input * sigmoid(1.702 * input)`, in `out` if given."""
    out = torch.empty_like(input, memory_format=torch.contiguous_format) if out is None else out
    ops.gelu_quick.default(out, input)
    return out


def rotary_embedding(
    positions: Tensor,
    query: Tensor,
    key: Tensor | None,
    head_size: int,
    cos_sin_cache: Tensor,
    is_neox: bool = True,
) -> None:
    """Rotate every head of `query` and `key` in place, by the angles of its token's position.

    A row of `cos_sin_cache` holds cosines, then sines. With `is_neox`, a column is paired with the one half
    the rotated width away, and otherwise with its neighbour.
    """
    ops.rotary_embedding.default(positions, query, key, head_size, cos_sin_cache, is_neox)


def dsv4_fused_q_norm_rope(
    q_input: Tensor,
    freqs_cis: Tensor,
    positions: Tensor,
    eps: float = 1e-6,
    q_output: Tensor | None = None,
) -> Tensor:
    """Return each head RMS-normalized, with its last 64 columns rotated, in `q_output` if given."""
    if q_output is None:
        q_output = torch.empty_like(q_input, memory_format=torch.contiguous_format)
    ops.dsv4_fused_q_norm_rope.default(q_input, q_output, freqs_cis, positions, eps)
    return q_output


def dsv4_fused_k_norm_rope_flashmla(
    kv: Tensor,
    kv_weight: Tensor,
    freqs_cis: Tensor,
    positions: Tensor,
    out_loc: Tensor,
    kvcache: Tensor,
    eps: float = 1e-6,
    page_size: int = 1,
) -> None:
    """Normalize, weight, rotate and quantize each token of `kv` into its slot of FlashMLA's FP8 cache."""
    ops.dsv4_fused_k_norm_rope_flashmla.default(
        kv, kv_weight, freqs_cis, positions, out_loc, kvcache, eps, page_size
    )


def dsv4_fused_q_indexer_rope_hadamard_quant(
    q_input: Tensor,
    q_fp8: Tensor,
    weight: Tensor,
    weights_out: Tensor,
    weight_scale: float,
    freqs_cis: Tensor,
    positions: Tensor,
) -> None:
    """Rotate, Hadamard-transform and quantize each head into `q_fp8`.

    `weights_out` gets `weight * weight_scale`, times the head's FP8 scale.
    """
    ops.dsv4_fused_q_indexer_rope_hadamard_quant.default(
        q_input, q_fp8, weight, weights_out, weight_scale, freqs_cis, positions
    )
