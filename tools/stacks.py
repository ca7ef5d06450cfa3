"""The PyTorch builds and the compilers that the demo and the checks run on: the machine's own, or fetched."""

import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from tools import debian_hiprtc
from tools.toolchain import conda_prefix

OLDEST_TORCH, NEWEST_TORCH = "2.9.1", "2.14.1"
_PYTHON_FOR_TORCH = {OLDEST_TORCH: "3.10", NEWEST_TORCH: "3.13"}

_DESCRIBE_TORCH = (
    "import torch; print(torch.__version__, torch.cuda.is_available(), torch.__path__[0], sep='\\n')"
)


@dataclass(frozen=True)
class Torch:
    """Naming one costs nothing. It is fetched when its `python` is first asked for."""

    version: str
    fetch: Callable[[], Path] = field(compare=False)
    has_gpu: bool = False
    package: Path | None = None

    @property
    def python(self) -> Path:
        return self.fetch()


@dataclass(frozen=True)
class Hiprtc:
    """Likewise."""

    version: str
    fetch: Callable[[], Path] = field(compare=False)

    @property
    def library(self) -> Path:
        return self.fetch()


def own_torch() -> Torch | None:
    """The one that this Python has, if it is new enough."""
    found = subprocess.run([sys.executable, "-c", _DESCRIBE_TORCH], capture_output=True, text=True)
    if found.returncode != 0:
        return None
    version, has_gpu, package = found.stdout.splitlines()[-3:]
    if tuple(int(number) for number in version.split(".")[:2]) < (2, 9):
        return None
    return Torch(f"{version}-own", lambda: Path(sys.executable), has_gpu == "True", Path(package))


def fetched_torch(version: str) -> Torch:
    specs = [f"python {_PYTHON_FOR_TORCH[version]}.*", f"pytorch =={version} cpu*", "numpy", "pip"]
    return Torch(version, lambda: conda_prefix(f"torch-{version}", specs) / "bin" / "python")


def own_hiprtc(torch: Torch | None) -> Hiprtc | None:
    folders = [Path(os.environ.get("ROCM_PATH", "/opt/rocm"), "lib")]
    if torch and torch.package:
        folders = [torch.package / "lib", *torch.package.parent.glob("_rocm_sdk_core*/lib"), *folders]
    libraries = [library for folder in folders for library in sorted(folder.glob("libhiprtc.so*"))]
    if chosen := os.environ.get("SGLK_HIPRTC_LIBRARY", "").strip():
        libraries = [Path(chosen)]
    return Hiprtc("own", lambda: libraries[0]) if libraries else None


def oldest_hiprtc() -> Hiprtc:
    """Its prefix also holds the real HIP runtime."""
    return Hiprtc(
        "6.3.3", lambda: conda_prefix("rocm-6.3.3", ["hip-runtime-amd ==6.3.3"]) / "lib" / "libhiprtc.so.6"
    )


def newest_hiprtc() -> Hiprtc:
    """Its prefix also holds HIP's headers."""
    return Hiprtc("7.2", lambda: debian_hiprtc.fetch() / "lib" / "libhiprtc.so.7")
