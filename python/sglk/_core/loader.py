"""The C++ loader, told where PyTorch keeps its GPU libraries. Importing this does not import PyTorch."""

from sglk import _runtime as runtime
from sglk._core.torch_install import torch_library_folders

__all__ = ["runtime"]

runtime.set_torch_library_folders(torch_library_folders())
