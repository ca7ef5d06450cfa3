"""What a family says about its operators."""

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from sglk._fp8 import FNUZ, OCP

F32, F16, BF16, I32, I64 = torch.float32, torch.float16, torch.bfloat16, torch.int32, torch.int64

Shape = tuple[Any, ...]  # the arguments of a case's `make`
SIZE = "N"  # in a sweep's shape, the argument that varies


@dataclass(frozen=True)
class Call:
    op: str  # of `torch.ops.sgl_kernel`, or "sglk::name"
    args: tuple[Any, ...]
    least_bytes: int  # each input read once, and each output written once
    over_host_link: bool = False
    flops: int = 0  # of a product. Its weights, or its keys, are never in a cache when a step needs them.
    for_formula: tuple[Any, ...] = ()  # follow `args`, where those are in a private form

    @property
    def qualified_op(self) -> str:
        return self.op if "::" in self.op else f"sgl_kernel::{self.op}"

    @property
    def operator(self) -> Any:
        library, _, name = self.qualified_op.partition("::")
        return getattr(getattr(torch.ops, library), name).default

    @property
    def tensors(self) -> list[Tensor]:
        return [value for value in self.args if isinstance(value, Tensor)]

    def run(self) -> None:
        self.operator(*self.args)

    def copy_to(self, device: torch.device | str) -> "Call":
        def copied(values: tuple[Any, ...]) -> tuple[Any, ...]:
            return tuple(each.to(device, copy=True) if isinstance(each, Tensor) else each for each in values)

        return replace(self, args=copied(self.args), for_formula=copied(self.for_formula))


Formula = Callable[..., None]  # plain PyTorch that takes an operator's arguments, and writes what it writes


@dataclass(frozen=True)
class Case:
    make: Callable[..., Call]  # builds random arguments on the default device
    formulas: Mapping[str, Formula]  # by `Call.op`
    small: Sequence[Shape]  # checked against the formula
    workloads: Sequence[Shape] = ()  # timed
    sweeps: Sequence[tuple[Shape, Sequence[int]]] = ()  # timed at each size, in search of cliffs
    constants: Sequence[str] = ()  # that choose its layouts; see runtime/device/constant.h
    counted: Sequence[Shape] = ()  # a decode and a prefill shape, whose AMD counts have budgets in the tests
    canonical: Formula | None = None  # sorts outputs whose order is unspecified
    reads_on_host: bool = False  # the formulas do, so a graph cannot hold them and they are not timed
    is_a_sum: bool = False  # of rounded terms, so an element's error goes by the size of its neighbours

    def label(self, shape: Shape) -> str:
        return "/".join(str(part).removeprefix("torch.") for part in (self.make.__name__, *shape))

    def call(self, shape: Shape, device: torch.device | str) -> Call:
        with torch.device(device):
            return self.make(*shape)

    def results(self, call: Call) -> list[Tensor]:
        """Every tensor of a call that has run, on the CPU and in a form that can be compared."""
        copy = call.copy_to("cpu")
        if self.canonical:
            self.canonical(*copy.args)
        return copy.tensors

    def expected(self, call: Call) -> list[Tensor]:
        """The same by the formula, for a call that has not run."""
        copy = call.copy_to("cpu")
        self.formulas[call.op](*copy.args, *copy.for_formula)
        return self.results(copy)

    def check(self, call: Call) -> None:
        want = self.expected(call)
        call.run()
        for got_tensor, want_tensor in zip(self.results(call), want):
            self.assert_close(got_tensor, want_tensor)

    def assert_close(self, got: Tensor, want: Tensor) -> None:
        (assert_sums_close if self.is_a_sum else assert_close)(got, want)


class Code(enum.Flag):
    """What a kernel's AMD code must show."""

    ANY = 0
    VECTOR_LOADS = enum.auto()  # it reads 16 bytes at a time
    VECTOR_STORES = enum.auto()
    DPP_ONLY = enum.auto()  # no exchange between lanes goes through LDS
    STREAMING = VECTOR_LOADS | VECTOR_STORES | DPP_ONLY


@dataclass(frozen=True)
class Family:
    title: str
    cases: Sequence[Case] = ()
    kernels: Mapping[str, Code] = field(default_factory=dict)  # by a pattern of variant names
    exempt: Mapping[str, str] = field(default_factory=dict)  # patterns of operators with no case, and why
    check_exempt: Callable[[torch.device], None] | None = None
    needs_matrix_unit: bool = False

    def runs_on(self, target: Any) -> bool:
        return target.has_matrix_unit or not self.needs_matrix_unit

    def check(self, device: torch.device) -> None:
        for case in self.cases:
            for shape in case.small:
                case.check(case.call(shape, device))
        if self.check_exempt:
            self.check_exempt(device)


def assert_close(got: Tensor, want: Tensor) -> None:
    """Integers are exact. Floats may round to a neighbour, and a difference of two may lose digits."""
    if got.dtype in (OCP, FNUZ):
        torch.testing.assert_close(got.float(), want.float(), rtol=2**-3, atol=2**-9, equal_nan=True)
    elif got.dtype == F32:
        torch.testing.assert_close(got, want, rtol=1e-5, atol=1e-6, equal_nan=True)
    else:
        torch.testing.assert_close(got, want, equal_nan=True)


def assert_sums_close(got: Tensor, want: Tensor) -> None:
    if got.dtype not in (F16, BF16, F32) or got.numel() == 0:
        return assert_close(got, want)
    step = max(torch.finfo(got.dtype).eps, 2**-18)
    error, scale = (got.float() - want.float()).abs(), want.float().square().mean(-1, keepdim=True).sqrt()
    if not (error <= step * (want.float().abs() + 3 * scale)).all():
        raise AssertionError(
            f"an element is off by {(error / scale).nan_to_num().max():.2g} of its row's typical size"
        )


def size(*tensors: Tensor | None) -> int:
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors if tensor is not None)


def ladder(first: int, last: int) -> list[int]:
    """Powers of two, their neighbours, and the sizes half-way between them."""
    powers = [1 << bit for bit in range(last.bit_length())]
    sizes = {size for power in powers for size in (power - 1, power, power + 1, power * 3 // 2)}
    return sorted({first, last, *(size for size in sizes if first <= size <= last)})
