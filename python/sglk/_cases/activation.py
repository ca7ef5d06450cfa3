from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from sglk._cases._case import BF16, F16, SIZE, Call, Case, Code, Family, ladder, size


def _gated(function: Callable[[Tensor], Tensor], input: Tensor) -> Tensor:
    gate, value = input.chunk(2, -1)
    return function(gate) * value


REFERENCES: dict[str, Callable[[Tensor], Tensor]] = {
    "silu_and_mul": partial(_gated, functional.silu),
    "gelu_and_mul": partial(_gated, functional.gelu),
    "gelu_tanh_and_mul": partial(_gated, partial(functional.gelu, approximate="tanh")),
    "gelu_quick": lambda input: input * torch.sigmoid(1.702 * input),
}


def _formula(op: str, out: Tensor, input: Tensor) -> None:
    out.copy_(REFERENCES[op](input.float()))


def activation(op: str, tokens: int, width: int, dtype: torch.dtype = BF16) -> Call:
    input = torch.randn(tokens, width if op == "gelu_quick" else 2 * width, dtype=dtype)
    out = torch.empty(tokens, width, dtype=dtype)
    return Call(op, (out, input), size(out, input))


FAMILY = Family(
    "Activations",
    [
        Case(
            activation,
            {op: partial(_formula, op) for op in REFERENCES},
            small=[(op, 5, *rest) for op in REFERENCES for rest in ((512,), (39, F16))],
            workloads=[
                ("silu_and_mul", 1, 14336),
                ("silu_and_mul", 64, 14336),
                ("silu_and_mul", 8192, 14336),
                ("silu_and_mul", 65536, 256),
                ("gelu_tanh_and_mul", 4096, 21504),
                ("gelu_and_mul", 4096, 14336),
                ("gelu_quick", 8192, 5120),
            ],
            sweeps=[
                (("silu_and_mul", SIZE, 14336, F16), ladder(1, 81920)),
                (("silu_and_mul", 8192, SIZE), ladder(64, 143360)),
                (("gelu_and_mul", 4096, SIZE, F16), ladder(64, 32768)),
                (("gelu_quick", 8192, SIZE), ladder(64, 51200)),
            ],
            counted=[("silu_and_mul", 1, 14336), ("silu_and_mul", 64, 14336)],
        )
    ],
    kernels={"activate*": Code.STREAMING},
)
