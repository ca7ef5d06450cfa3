"""FP8 quantization of a matrix product's input."""

from typing import Any

import torch
from torch import Tensor

from sgl_kernel._operators import ops
from sglk._fp8 import FP8_LIMITS
from sglk_sglang._hook import ANY, Hook, hook_into
from sglk_sglang._proof import Proof
from sglk_sglang._server import server

HOOKS: list[Hook] = []
hook = hook_into(HOOKS, "quant")

QUANT = Proof(
    "quant.quant",
    lambda dtype: [
        *((mode, 3, 4096, dtype, server.fp8) for mode in ("token", "group", "tensor", "static")),
        *((mode, 160, 1032, dtype, server.fp8) for mode in ("token", "tensor")),  # too large to be spread
    ],
    [
        "quantize_rows.{}.*.wide",
        "quantize_rows.{}.*.narrow",
        "quantize_spread_rows.{}",
        "partial_maxima.{}.*",
        "store_floor_scale",
    ],
)

_MODULE = "kernels.ops.quantization.fp8_kernel"


def _takes(x: Tensor) -> bool:
    """Under torch.compile a refusal would come too late, so this leaves nothing to be refused."""
    return (
        server.fp8 is not None and x.is_cuda and x.is_contiguous() and x.numel() > 0 and QUANT.holds(x.dtype)
    )


def _is_one_scale(scale: Tensor) -> bool:
    return scale.dtype == torch.float32 and scale.numel() == 1 and scale.is_cuda


@hook(f"{_MODULE}.per_token_group_quant_fp8", QUANT, is_traceable=True)
def per_group(
    x: Tensor,
    group_size: int,
    eps: float = 1e-10,
    dtype: torch.dtype = ANY,
    column_major_scales: bool = False,
    scale_tma_aligned: bool = False,
    scale_ue8m0: bool = False,
    *,
    output_q: Tensor | None = None,
    output_s: Tensor | None = None,
) -> Any:
    is_usual = (
        (dtype is ANY or dtype == server.fp8) and not (scale_tma_aligned or scale_ue8m0) and eps >= 1e-30
    )
    if not (is_usual and _takes(x)) or x.shape[-1] % group_size or (column_major_scales and x.dim() != 2):
        return None
    groups = x.shape[-1] // group_size
    if output_q is None:
        output_q = torch.empty_like(x, dtype=server.fp8)
    if output_s is None and column_major_scales:
        output_s = x.new_empty((groups, len(x)), dtype=torch.float32).t()
    elif output_s is None:
        output_s = x.new_empty((*x.shape[:-1], groups), dtype=torch.float32)
    limit = FP8_LIMITS[output_q.dtype]
    ops.sgl_per_token_group_quant_8bit.default(x, output_q, output_s, group_size, eps, -limit, limit, False)
    return output_q, output_s


@hook(f"{_MODULE}.scaled_fp8_quant", QUANT, replaces_aiter=True, is_traceable=True)
def scaled(
    input: Tensor,
    scale: Tensor | None = None,
    num_token_padding: int | None = None,
    use_per_token_if_dynamic: bool = False,
) -> Any:
    if input.dim() != 2 or not _takes(input) or (scale is not None and not _is_one_scale(scale)):
        return None
    rows = max(len(input), num_token_padding or 0)
    codes = input.new_empty((rows, input.shape[1]), dtype=server.fp8)
    if scale is not None:
        torch.ops.sglk.per_tensor_quant_fp8.default(codes[: len(input)], input, None, scale)
    elif use_per_token_if_dynamic:
        scale = input.new_empty((rows, 1), dtype=torch.float32)
        ops.sgl_per_token_quant_fp8.default(input, codes, scale)
    else:
        scale = input.new_empty((1,), dtype=torch.float32)
        torch.ops.sglk.per_tensor_quant_fp8.default(codes[: len(input)], input, scale, None)
    return codes, scale


@hook(f"{_MODULE}.static_quant_fp8", QUANT, is_traceable=True)
def static(x: Tensor, x_s: Tensor, repeat_scale: bool = False) -> Any:
    if repeat_scale or not _takes(x) or not _is_one_scale(x_s):
        return None
    codes = torch.empty_like(x, dtype=server.fp8)
    torch.ops.sglk.per_tensor_quant_fp8.default(codes, x, None, x_s)
    return codes, x_s
