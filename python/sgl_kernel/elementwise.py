"""Activations, rotary embedding and DeepSeek-V4's fused operators."""

import torch
from torch import Tensor

from sgl_kernel._operators import ops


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
