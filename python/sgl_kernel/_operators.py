"""Importing this registers the loader's operators. It starts no GPU runtime and compiles nothing."""

import torch

from sglk._loader import runtime

try:
    runtime.register_operators()
except RuntimeError as error:
    raise ImportError(f"sgl_kernel could not bind to PyTorch {torch.__version__}: {error}") from error

ops = torch.ops.sgl_kernel
