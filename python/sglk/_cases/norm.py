from functools import partial

import torch
from torch import Tensor

from sglk._cases._case import BF16, F16, F32, SIZE, Call, Case, Code, Family, ladder, size

EPS = 1e-6

# One for each layout of a row in registers. Aligned: narrow, 1, 2 and 4 runs. Unaligned: narrow, 2 and 4.
TILE_WIDTHS = (128, 1536, 2560, 16392, 77, 1031, 16390)


def normalized(x: Tensor, weight: Tensor, eps: float, offset: float = 0) -> Tensor:
    x = x.float()
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * (weight.float() + offset)


def add_to_residual(input: Tensor, residual: Tensor | None) -> Tensor:
    """Return the sum before it is rounded."""
    if residual is None:
        return input
    total = input.float() + residual.float()
    residual.copy_(total)
    return total


def random_weight(width: int, dtype: torch.dtype) -> Tensor:
    return (1 + 0.1 * torch.randn(width)).to(dtype)


def _plain(offset: float, out: Tensor, input: Tensor, weight: Tensor, eps: float, _pdl: bool) -> None:
    out.copy_(normalized(input, weight, eps, offset))


def _fused(offset: float, input: Tensor, residual: Tensor, weight: Tensor, eps: float, _pdl: bool) -> None:
    input.copy_(normalized(add_to_residual(input, residual), weight, eps, offset))


_FORMULAS = {
    "rmsnorm": partial(_plain, 0),
    "gemma_rmsnorm": partial(_plain, 1),
    "fused_add_rmsnorm": partial(_fused, 0),
    "gemma_fused_add_rmsnorm": partial(_fused, 1),
}


def norm(op: str, tokens: int, width: int, dtype: torch.dtype = BF16, row_stride: int = 0) -> Call:
    input = torch.randn(tokens, row_stride or width, dtype=dtype)[:, :width]
    other, weight = torch.randn(tokens, width, dtype=dtype), random_weight(width, dtype)
    if "add" in op:
        return Call(op, (input, other, weight, EPS, False), 4 * size(input) + size(weight))
    return Call(op, (other, input, weight, EPS, False), 2 * size(input) + size(weight))


def _sum_formula(
    out: Tensor, total: Tensor, input: Tensor, residual: Tensor, weight: Tensor, eps: float, is_gemma: bool
) -> None:
    out.copy_(normalized(add_to_residual(input, total.copy_(residual)), weight, eps, is_gemma))


def add_norm(tokens: int, width: int, dtype: torch.dtype = BF16, is_gemma: bool = False) -> Call:
    rows = [torch.randn(tokens, width, dtype=dtype) for _ in range(4)]
    weight = random_weight(width, dtype)
    return Call("sglk::add_rmsnorm", (*rows, weight, EPS, is_gemma), size(*rows, weight))


FAMILY = Family(
    "Norms",
    [
        Case(
            norm,
            _FORMULAS,
            small=[
                *((op, 5, 512) for op in _FORMULAS),
                *(
                    ("fused_add_rmsnorm", 2, width, dtype)
                    for dtype in (BF16, F16, F32)
                    for width in TILE_WIDTHS
                ),
            ],
            workloads=[
                ("rmsnorm", 16, 1536, BF16, 2112),
                ("rmsnorm", 8192, 4096),
                ("fused_add_rmsnorm", 1, 4096),
                ("fused_add_rmsnorm", 128, 7168),
                ("fused_add_rmsnorm", 8192, 8192),
                ("gemma_rmsnorm", 16, 5376),
                ("gemma_fused_add_rmsnorm", 4096, 5376),
            ],
            sweeps=[
                (("fused_add_rmsnorm", SIZE, 4096, F16), ladder(1, 81920)),
                (("rmsnorm", 8192, SIZE), ladder(64, 32768)),
                (("fused_add_rmsnorm", 16, SIZE, F16), ladder(64, 32768)),
            ],
            constants=["norm_two_run_width"],
            counted=[("fused_add_rmsnorm", 1, 4096), ("rmsnorm", 16, 1536), ("fused_add_rmsnorm", 128, 7168)],
        ),
        Case(
            add_norm,
            {"sglk::add_rmsnorm": _sum_formula},
            small=[(5, 512), (2, 2560, F16, True), (3, 77, F32)],
            workloads=[(1, 4096), (8192, 4096)],
        ),
    ],
    kernels={"rms_norm.*.aligned.*": Code.STREAMING, "rms_norm.*": Code.DPP_ONLY},
)
