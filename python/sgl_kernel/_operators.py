"""Importing this registers the loader's operators. It starts no GPU runtime and compiles nothing."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

import torch

from sgl_kernel._traced_writes import guard_traced_writes
from sglk._core.loader import runtime

try:
    runtime.register_operators()
except RuntimeError as error:
    raise ImportError(f"sgl_kernel could not bind to PyTorch {torch.__version__}: {error}") from error

for _name in runtime.operator_names():
    guard_traced_writes(_name)

ops = torch.ops.sgl_kernel

# Deleting a library would unregister its operators.
_libraries: list[object] = []


def _library(namespace: str) -> Any:
    untyped_api: Any = torch.library
    _libraries.append(untyped_api.Library(namespace, "FRAGMENT"))
    return _libraries[-1]


def _refuse_lazy_view(name: str, *_: object) -> NoReturn:
    raise RuntimeError(
        f"{name}: a tensor is a conjugate, negated or zero view, expected one that holds its values"
    )


def refuse_lazy_views(*names: str) -> None:
    """For operators that keep a tensor's address. PyTorch would give them a short-lived copy."""
    library = _library("sgl_kernel")
    for name in names:
        for dispatch_key in ("Conjugate", "Negative", "ZeroTensor"):
            library.impl(name, partial(_refuse_lazy_view, name), dispatch_key)


def define_operator(schema: str, body: Callable[..., object], namespace: str = "sgl_kernel") -> None:
    """Register a Python function, under the same dispatch keys as the loader uses."""
    library = _library(namespace)
    name = library.define(schema)
    takes_tensors = "Tensor" in schema.partition("->")[0]
    for dispatch_key in ("CUDA", "CPU") if takes_tensors else ("CompositeExplicitAutograd",):
        library.impl(name, body, dispatch_key)
    guard_traced_writes(f"{namespace}::{name}")


refuse_lazy_views(
    "weak_ref_tensor", "get_device_accessible_ptr", "all_reduce_reg", "deterministic_all_reduce_reg"
)
