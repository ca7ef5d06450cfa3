"""Renormalizes probabilities after a filter. `sglk.ops` draws tokens."""

from torch import Tensor

from sgl_kernel._operators import ops
from sgl_kernel._row_settings import for_each_row

__all__ = ["top_k_renorm_prob", "top_k_renorm_probs", "top_p_renorm_prob", "top_p_renorm_probs"]


def _input_and_output(probs: Tensor) -> tuple[Tensor, Tensor]:
    probs = probs.float() if probs.is_floating_point() else probs
    return probs, probs.new_empty(probs.shape)


def top_k_renorm_probs(probs: Tensor, top_k: Tensor | int) -> Tensor:
    """Keep each row's `top_k` largest values and their ties, and make them sum to 1."""
    probs, out = _input_and_output(probs)
    setting = (
        (None, top_k)
        if isinstance(top_k, int)
        else (for_each_row("top_k_renorm_probs", "top_k", top_k, probs), 0)
    )
    ops.top_k_renorm_probs.default(probs, out, *setting)
    return out


def top_p_renorm_probs(probs: Tensor, top_p: Tensor | float) -> Tensor:
    """Keep each row's largest values until their share reaches `top_p`, with ties, and make them sum to 1."""
    probs, out = _input_and_output(probs)
    setting = (
        (for_each_row("top_p_renorm_probs", "top_p", top_p, probs), 0.0)
        if isinstance(top_p, Tensor)
        else (None, top_p)
    )
    ops.top_p_renorm_probs.default(probs, out, *setting)
    return out


top_k_renorm_prob = top_k_renorm_probs
top_p_renorm_prob = top_p_renorm_probs
