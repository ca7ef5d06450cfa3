"""The GPU and the switches that SGLang runs under. SGLang is asked for its own settings."""

from typing import Any

import torch

from sglk_sglang._sglang import sglang


def environment(variable: str) -> Any:
    return getattr(sglang("srt.environ.envs"), variable).get()


def uses_aiter() -> bool:
    return bool(environment("SGLANG_USE_AITER"))


def architecture() -> str:
    """Such as "gfx1201", or empty with no GPU."""
    if not torch.cuda.is_available():
        return ""
    return str(torch.cuda.get_device_properties(torch.cuda.current_device()).gcnArchName).partition(":")[0]


def is_radeon() -> bool:
    """RDNA, which gfx1250 is not."""
    return architecture().startswith(("gfx10", "gfx11", "gfx120"))


def gpu_index() -> int | None:
    """Of the current GPU. None on the simulator, whose tensors are the CPU's."""
    probe = torch.empty(0, device="cuda")
    return None if probe.is_cpu else probe.get_device()


def has_fp8_products() -> bool:
    return architecture().startswith(("gfx94", "gfx95", "gfx12"))


def has_mxfp4_products() -> bool:
    """Those that SGLang has kernels for."""
    return architecture().startswith("gfx95")
