"""RMS norms."""

from typing import Any

import torch
from torch import Tensor

from sgl_kernel._operators import ops
from sglk_sglang._hook import Hook, hook_into
from sglk_sglang._proof import Proof
from sglk_sglang._server import sglang
from sglk_sglang.hooks import fp8_input

HOOKS: list[Hook] = []
hook = hook_into(HOOKS, "norm")

NORM = Proof(
    "norm.norm",
    lambda dtype: [
        ("rmsnorm", 3, 128, dtype),
        ("fused_add_rmsnorm", 2, 4096, dtype),
        ("gemma_fused_add_rmsnorm", 2, 77, dtype),
    ],
    ["rms_norm.{}.*"],
)


def _is_as_written(layer: Any, base: str) -> bool:
    """A subclass that has a formula of its own gets that on ROCm."""
    return type(layer).forward_native is sglang(f"srt.layers.layernorm.{base}").forward_native


def is_plain_norm(layer: Any) -> bool:
    return _is_as_written(layer, "RMSNorm") and not (
        layer.cast_x_before_out_mul
        or layer.fp32_residual
        or layer.override_orig_dtype
        or layer.variance_size_override
        or getattr(layer, "x_pad_to_multiple", 0)
    )


def _normalize(
    is_gemma: bool,
    weight: Tensor,
    eps: float,
    x: Tensor,
    residual: Tensor | None,
    addition: Tensor | None,
    consumer: Any = None,
) -> Any:
    if weight.dtype != x.dtype or not NORM.holds(x.dtype):
        return None
    if residual is not None and addition is not None:
        residual = residual + addition
    if quantized := fp8_input.normalized_for(consumer, x, residual, weight, eps):
        return quantized if residual is None else (quantized, residual)
    if residual is not None:
        out, total = (torch.empty_like(x, memory_format=torch.contiguous_format) for _ in range(2))
        torch.ops.sglk.add_rmsnorm.default(out, total, x, residual, weight, eps, is_gemma)
        return out, total
    out = torch.empty_like(x, memory_format=torch.contiguous_format)
    (ops.gemma_rmsnorm if is_gemma else ops.rmsnorm).default(
        out, x if x.dim() < 4 else x.contiguous(), weight, eps, False
    )
    return out


@hook("srt.layers.layernorm.RMSNorm.forward_hip", NORM, fp8_input.NORM_QUANT)
@hook("srt.layers.layernorm.RMSNorm.forward_aiter", NORM, replaces_aiter=True)
def rms_norm(
    layer: Any,
    x: Tensor,
    residual: Tensor | None = None,
    post_residual_addition: Tensor | None = None,
    quant_linear: Any = None,
) -> Any:
    if not is_plain_norm(layer):
        return None
    consumer = getattr(layer, "_quant_linear", None) if quant_linear is None else quant_linear
    return _normalize(
        False, layer.weight.data, layer.variance_epsilon, x, residual, post_residual_addition, consumer
    )


@hook("srt.layers.layernorm.GemmaRMSNorm.forward_hip", NORM)
def gemma_norm(
    layer: Any, x: Tensor, residual: Tensor | None = None, post_residual_addition: Tensor | None = None
) -> Any:
    if not _is_as_written(layer, "GemmaRMSNorm"):
        return None
    return _normalize(True, layer.weight.data, layer.variance_epsilon, x, residual, post_residual_addition)


@hook("srt.layers.layernorm.Gemma3RMSNorm.forward_hip", NORM)
def gemma3_norm(layer: Any, x: Tensor, residual: Tensor | None = None) -> Any:
    if not _is_as_written(layer, "Gemma3RMSNorm"):
        return None
    return _normalize(True, layer.weight.data, layer.eps, x, residual, None)
