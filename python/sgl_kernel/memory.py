"""Tensors that do not own their memory."""

from typing import TypeVar

import torch

from sgl_kernel._operators import ops

__all__ = ["weak_ref_tensor"]

_T = TypeVar("_T")


def weak_ref_tensor(tensor: _T) -> _T:
    """Return a tensor over the same memory that does not keep it alive. Anything else is returned as it is.

    So is a tensor under torch.compile, which would free its memory while the reference was still in use.
    """
    if not isinstance(tensor, torch.Tensor) or torch.compiler.is_compiling():
        return tensor
    reference: _T = ops.weak_ref_tensor.default(tensor)
    return reference
