"""The C++ loader, told where PyTorch keeps its GPU libraries. Importing this does not import PyTorch."""

from importlib.util import find_spec
from pathlib import Path

from sglk import _runtime as runtime

__all__ = ["runtime", "torch_library_folders"]


def torch_library_folders() -> list[Path]:
    """Where the installed PyTorch finds ROCm or CUDA, if they came as wheels."""
    torch = find_spec("torch")
    if torch is None or torch.origin is None:
        return []
    package = Path(torch.origin).parent
    beside = ("_rocm_sdk_core*/lib", "nvidia/cu[0-9]*/lib", "nvidia/cuda_nvrtc/lib")
    return [
        package / "lib",
        *(folder for pattern in beside for folder in sorted(package.parent.glob(pattern))),
    ]


runtime.set_torch_library_folders(torch_library_folders())
