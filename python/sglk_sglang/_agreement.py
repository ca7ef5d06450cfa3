"""Whether two results differ by no more than rounding."""

from typing import Any

import torch
import torch.utils._pytree
from torch import Tensor

# Long float32 sums lose more than one rounding does.
_FINEST_STEP = 2.0**-14


class Disagreement(Exception):
    pass


def tensors_in(value: Any) -> list[Tensor]:
    return [leaf for leaf in torch.utils._pytree.tree_leaves(value) if isinstance(leaf, Tensor)]


def form_of(value: Any) -> Any:
    return torch.utils._pytree.tree_map_only(Tensor, lambda x: f"{x.dtype}{list(x.shape)}", value)


def expect_agreement(
    ours: Any,
    theirs: Any,
    subject: str = "the result",
    precision: torch.dtype | None = None,
    judge: str = "SGLang",
) -> None:
    """Of tensors, or tuples of them. `precision` is the dtype whose rounding to allow, if not their own."""
    if form_of(ours) != form_of(theirs):
        raise Disagreement(f"{subject} is {form_of(ours)}, and {judge}'s is {form_of(theirs)}")
    for got, want in zip(tensors_in(ours), tensors_in(theirs)):
        if not got.is_floating_point():
            if not torch.equal(got, want):
                raise Disagreement(f"{subject} differs from {judge}'s")
        elif got.numel() > 0 and not _are_close(
            got.double(), want.double(), torch.finfo(precision or got.dtype)
        ):
            error = (got.double() - want.double()).norm() / want.double().norm()
            raise Disagreement(f"{subject} is {error:.1%} off {judge}'s")


def _are_close(got: Tensor, want: Tensor, precision: torch.finfo) -> bool:
    """SGLang rounds after each of several steps, where a kernel rounds once."""
    step, error = max(precision.eps, _FINEST_STEP), got - want
    underflow = precision.tiny * precision.eps
    # A sum that cancels is as inexact as its terms, so the size of the row counts besides the element's own.
    size = want.abs() + want.square().mean(-1, keepdim=True).sqrt()
    each_is_close = (error.abs() <= min(6 * step, 0.25) * size + underflow).all()
    most_are_closer = error.norm() <= min(1.5 * step, 0.06) * want.norm() + underflow * want.numel() ** 0.5
    # Roundings go both ways. A wrong factor shows in the sum, even if it is below one step.
    allowed_bias = min(step, 2.0**-7) / 2 + step / want.numel() ** 0.5
    is_unbiased = (error * want).sum().abs() <= allowed_bias * want.square().sum() + underflow * want.norm()
    return bool(each_is_close & most_are_closer & is_unbiased)
