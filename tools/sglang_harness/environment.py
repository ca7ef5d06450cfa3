"""A Python that can run the harness on the simulator: SGLang as users install it, beside a CPU PyTorch."""

from pathlib import Path

from tools.stacks import Torch
from tools.toolchain import ROOT, install_conda_packages, prepared, run

# It stands for any release that we were not written for, and imports these too.
OTHER_RELEASE = ("sglang==0.5.23", "orjson", "IPython", "traitlets")

# The newest PyTorch for which conda-forge has the torchvision that SGLang imports.
_TORCH = "2.13.0"
_CONDA_PACKAGES = (
    "python 3.12.*",
    f"pytorch =={_TORCH} cpu*",
    "torchvision 0.28.* cpu*",
    "numpy <2.4",  # Triton's interpreter fails with later ones
    "pip",
)
_TRITON = "triton==3.6.0"  # a ROCm build of PyTorch brings its own
_REQUIREMENTS = ROOT / "requirements" / "sglang.txt"
_PIP = ("-m", "pip", "install", "--quiet", "--root-user-action=ignore", "--no-deps")


def sglang_torch() -> Torch:
    def make(folder: Path) -> None:
        install_conda_packages(folder, _CONDA_PACKAGES)
        run(folder / "bin" / "python", *_PIP, _TRITON, "--requirement", _REQUIREMENTS)

    recipe = repr((_CONDA_PACKAGES, _TRITON, _REQUIREMENTS.read_text()))
    return Torch(_TORCH, lambda: prepared("sglang", recipe, make) / "bin" / "python")


def installed_aside(*packages: str) -> Path:
    """A folder for PYTHONPATH."""
    python = sglang_torch().python
    return prepared(
        "sglang-aside", repr(packages), lambda folder: run(python, *_PIP, "--target", folder, *packages)
    )
