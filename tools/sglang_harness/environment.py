"""A Python that can run the harness on the simulator: SGLang, and what it imports, beside a CPU PyTorch."""

from pathlib import Path

from tools.stacks import Torch
from tools.toolchain import install_conda_packages, prepared, run

SGLANG = "1.0.1"

# The newest PyTorch for which conda-forge has the torchvision that SGLang imports.
_TORCH = "2.13.0"
_CONDA_PACKAGES = (
    "python 3.12.*",
    f"pytorch =={_TORCH} cpu*",
    "torchvision 0.28.* cpu*",
    "numpy <2.4",
    "pip",
)
_REQUIREMENTS = Path(__file__).with_name("requirements.txt")


def sglang_torch() -> Torch:
    def make(folder: Path) -> None:
        install_conda_packages(folder, _CONDA_PACKAGES)
        pip = (folder / "bin" / "python", "-m", "pip", "install", "--quiet", "--root-user-action=ignore")
        run(*pip, "--requirement", _REQUIREMENTS)
        run(*pip, "--no-deps", f"sglang=={SGLANG}")  # its own list has the CUDA build of everything

    recipe = repr((SGLANG, _CONDA_PACKAGES, _REQUIREMENTS.read_text()))
    return Torch(_TORCH, lambda: prepared(f"sglang-{SGLANG}", recipe, make) / "bin" / "python")
