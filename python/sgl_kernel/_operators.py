"""Importing this registers the loader's operators. It starts no GPU runtime and compiles nothing."""

from collections.abc import Callable
from typing import Any

import torch

from sglk._loader import runtime

try:
    runtime.register_operators()
except RuntimeError as error:
    raise ImportError(f"sgl_kernel could not bind to PyTorch {torch.__version__}: {error}") from error

ops = torch.ops.sgl_kernel

# Deleting a library would unregister its operators.
_libraries: list[object] = []


def define_operator(schema: str, body: Callable[..., object], namespace: str = "sgl_kernel") -> None:
    """Register a Python function, under the same dispatch keys as the loader uses."""
    untyped_api: Any = torch.library
    library = untyped_api.Library(namespace, "FRAGMENT")
    _libraries.append(library)
    name = library.define(schema)
    takes_tensors = "Tensor" in schema.partition("->")[0]
    for dispatch_key in ("CUDA", "CPU") if takes_tensors else ("CompositeExplicitAutograd",):
        library.impl(name, body, dispatch_key)
