"""Wrappers for operators of `torch.ops.sglk`. Unlike `sglk` itself, this module imports PyTorch."""

from functools import partial

import torch
from torch import Tensor

from sgl_kernel._row_settings import for_each_row

__all__ = ["sample_from_logits", "sample_from_probs"]


def _sample(
    name: str, values: Tensor, generator: torch.Generator | None, **settings: Tensor | float | None
) -> Tensor:
    tensors = {
        key: None if setting is None else for_each_row(name, key, setting, values)
        for key, setting in settings.items()
    }
    if tensors["uniform"] is None:
        rand = torch.rand if generator is None else partial(torch.rand, generator=generator)
        tensors["uniform"] = rand(values.shape[:1], dtype=torch.float32, device=values.device)
    tokens = values.new_empty(values.shape[:1], dtype=torch.int32)
    getattr(torch.ops.sglk, name).default(tokens, values, *tensors.values())
    return tokens


def sample_from_logits(
    logits: Tensor,
    temperature: Tensor | float | None = None,
    top_k: Tensor | int | None = None,
    top_p: Tensor | float | None = None,
    min_p: Tensor | float | None = None,
    *,
    uniform: Tensor | float | None = None,
    generator: torch.Generator | None = None,
) -> Tensor:
    """Draw one int32 token id for each row of `[rows, vocabulary]` logits.

    A setting is a number, or a tensor with one for each row. `uniform`, in [0, 1), decides the draw. Without
    it, PyTorch's random numbers do.
    """
    filters = {"top_k": top_k, "top_p": top_p, "min_p": min_p}
    return _sample(
        "sample_from_logits", logits, generator, temperature=temperature, uniform=uniform, **filters
    )


def sample_from_probs(
    probs: Tensor,
    top_k: Tensor | int | None = None,
    top_p: Tensor | float | None = None,
    min_p: Tensor | float | None = None,
    *,
    uniform: Tensor | float | None = None,
    generator: torch.Generator | None = None,
) -> Tensor:
    """The same from float32 probabilities, which need not sum to 1."""
    return _sample(
        "sample_from_probs", probs, generator, uniform=uniform, top_k=top_k, top_p=top_p, min_p=min_p
    )
