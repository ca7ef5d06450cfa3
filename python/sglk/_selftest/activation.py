"""The activations in plain PyTorch."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

import sgl_kernel


def _gated(function: Callable[[Tensor], Tensor], input: Tensor) -> Tensor:
    gate, value = input.chunk(2, -1)
    return function(gate) * value


REFERENCES: dict[str, Callable[[Tensor], Tensor]] = {
    "silu_and_mul": partial(_gated, functional.silu),
    "gelu_and_mul": partial(_gated, functional.gelu),
    "gelu_tanh_and_mul": partial(_gated, partial(functional.gelu, approximate="tanh")),
    "gelu_quick": lambda input: input * torch.sigmoid(1.702 * input),
}


def check(device: torch.device) -> None:
    for name, reference in REFERENCES.items():
        for dtype, width in ((torch.bfloat16, 1024), (torch.float16, 78)):
            input = (3 * torch.randn(5, width)).to(dtype)
            got = getattr(sgl_kernel, name)(input.to(device))
            torch.testing.assert_close(got.cpu(), reference(input.double()).to(dtype))
