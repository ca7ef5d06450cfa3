"""The two FP8 formats."""

import torch

from sglk._core.loader import runtime

OCP, FNUZ = torch.float8_e4m3fn, torch.float8_e4m3fnuz
FP8_LIMITS = {OCP: 448.0, FNUZ: 224.0}  # what scales aim for
GROUP = 128  # columns that share a scale, in the fused operators


def device_fp8(device: torch.device) -> torch.dtype:
    """The format in which SGLang reads a uint8 tensor on this device."""
    target = runtime.target_of(None if device.type == "cpu" else device.index or 0)
    return FNUZ if "FNUZ" in target.fp8_format else OCP
