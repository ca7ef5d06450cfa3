"""Fills the gaps of Triton's interpreter, which runs SGLang's Triton kernels on the CPU."""

from typing import Any

import numpy
import torch
import triton.language as tl
from triton.language.extra import libdevice
from triton.runtime import Autotuner
from triton.runtime.interpreter import InterpretedFunction, InterpreterBuilder

interpret_as_it_is = InterpretedFunction.run
load_as_it_is = InterpreterBuilder.create_masked_load


def interpret(kernel: Any, *args: Any, **kwargs: Any) -> None:
    """Triton's interpreter has no bfloat16 or FP8 arithmetic, so it gets float32 copies of those."""
    copies = {}
    if kernel.fn.__module__.endswith(
        "chunk_delta_h"
    ):  # it converts a loop's counter, which here is a plain int
        kernel.fn.__globals__["range"] = lambda count: (tl.full([1], i, tl.int32) for i in range(count))

    def widen(x: Any) -> Any:
        if not (
            torch.is_tensor(x) and x.dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e4m3fnuz)
        ):
            return x
        whole = x.new_empty(0).set_(x.untyped_storage())
        _, wide = copies.setdefault(whole.data_ptr(), (whole, whole.float()))
        return wide.as_strided(x.shape, x.stride(), x.storage_offset())

    interpret_as_it_is(kernel, *map(widen, args), **{name: widen(value) for name, value in kwargs.items()})
    for whole, wide in copies.values():
        whole.copy_(wide)


def _and_of_masks(builder: Any, a: Any, b: Any) -> Any:
    """A comparison of scalars becomes an integer once it is broadcast, and is then refused as a mask."""
    result = builder.binary_op(a, b, numpy.bitwise_and)
    return type(result)(result.data.astype(bool), tl.int1) if bool in (a.data.dtype, b.data.dtype) else result


def _masked_load(builder: Any, addresses: Any, mask: Any, *args: Any, **kwargs: Any) -> Any:
    return load_as_it_is(builder, addresses, type(mask)(mask.data.astype(bool), mask.dtype), *args, **kwargs)


def complete() -> None:
    InterpreterBuilder.create_and, InterpreterBuilder.create_masked_load = _and_of_masks, _masked_load
    Autotuner._bench = lambda *_, **__: [0]  # so the first configuration wins
    libdevice.fast_expf, libdevice.tanh = lambda x: tl.exp(x), lambda x: 2 / (1 + tl.exp(-2 * x)) - 1
