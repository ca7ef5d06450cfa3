"""Quantization to FP8 in plain PyTorch."""

import torch
from torch import Tensor

from sglk._fp8 import FP8_LIMITS, GROUP

SCALE_FLOOR = 1e-10


def scales_for(mode: str, tokens: int, width: int) -> tuple[Tensor | None, Tensor | None]:
    """The scales to be written, or else the static one."""
    if mode == "static":
        return None, torch.full((1,), 0.02)
    return torch.empty({"tensor": (1,), "token": (tokens, 1), "group": (tokens, width // GROUP)}[mode]), None


def quantize(codes: Tensor, values: Tensor, scales: Tensor | None, static_scale: Tensor | None) -> None:
    """Each of `scales` covers an equal run of the values."""
    limit, x = FP8_LIMITS[codes.dtype], values.float()
    if scales is not None:
        x = x.reshape(scales.numel(), -1)
        largest = x.abs().amax(-1, keepdim=True) if x.numel() else x.new_zeros(1, 1)
        static_scale = largest.clamp(min=SCALE_FLOOR) / limit
        scales.copy_(static_scale.view(scales.shape))
    assert static_scale is not None
    codes.copy_((x / static_scale).clamp(-limit, limit).view(codes.shape))
