"""Sampling. A request with a seed is promised a particular token, so its batch stays with SGLang."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

import sgl_kernel
from sglk import ops
from sglk_sglang._hook import Hook, hook_into
from sglk_sglang._proof import Proof
from sglk_sglang._server import server, sglang

HOOKS: list[Hook] = []
hook = hook_into(HOOKS, "sampling")

_KERNELS = ["summarize_segments.f32.*", "sample_*_rows.f32.*"]
_ROWS = [("k20_p0.95", 2, 1000, "peaked"), ("unfiltered", 2, 1000, "peaked"), ("p0.9", 2, 4001, "equal")]

SAMPLE = Proof(
    "sampling.sample",
    lambda _: [(*rows, source) for rows in _ROWS for source in (torch.float32, "probs")],
    _KERNELS,
    [torch.float32],
    needs_float32=True,
)
RENORM = Proof(
    "sampling.renorm",
    lambda _: [("top_k", 2, 1000), ("top_p", 2, 4000, "uniform")],
    [*_KERNELS, "write_renormalized"],
    [torch.float32],
    needs_float32=True,
)

_SAMPLER = "srt.layers.sampler"


def _synchronized(sampler: Any, tokens: Tensor, sampling_info: Any) -> Tensor:
    sampler._sync_token_ids_across_tp(tokens, sampling_info)
    return tokens


@hook(
    f"{_SAMPLER}.Sampler.forward",
    SAMPLE,
    relies_on=[f"{_SAMPLER}.Sampler.forward", f"{_SAMPLER}.Sampler._sample_from_probs"],
)
def sample(
    sampler: Any,
    logits_output: Any,
    sampling_info: Any,
    return_logprob: bool,
    top_logprobs_nums: Any,
    token_ids_logprobs: Any,
    positions: Tensor,
    *,
    logprob_logits: Tensor | None = None,
) -> Any:
    """Straight from the logits, if nobody needs the probabilities."""
    logits, facts = logits_output.next_token_logits, sampling_info.facts
    wants_more = (
        return_logprob or logprob_logits is not None or sampling_info.sampling_mask_batch_indices is not None
    )
    if (
        wants_more
        or type(sampler) is not sglang(f"{_SAMPLER}.Sampler")
        or sampling_info.sampling_seeds is not None
    ):
        return None
    if len(logits) == 0 or not SAMPLE.holds(logits.dtype):
        return None

    if facts.all_greedy:
        if server.uses_aiter and not server.settings.replaces_aiter:
            return None
        tokens, zeros = logits.new_empty(len(logits), dtype=torch.int64), logits.new_zeros(len(logits))
        torch.ops.sglk.sample_from_logits.default(tokens, logits, zeros, zeros, None, None, None)
    elif facts.truncates:
        min_p = sampling_info.min_ps if facts.need_min_p else None
        tokens = ops.sample_from_logits(
            logits, sampling_info.temperatures, sampling_info.top_ks, sampling_info.top_ps, min_p
        )
    else:
        tokens = ops.sample_from_logits(logits, sampling_info.temperatures)
    return partial(_synchronized, sampler, tokens, sampling_info)


@hook(f"{_SAMPLER}.top_k_top_p_min_p_sampling_from_probs_torch", SAMPLE)
def sample_filtered(
    probs: Tensor,
    top_ks: Tensor,
    top_ps: Tensor,
    min_ps: Tensor,
    need_min_p_sampling: bool,
    sampling_seeds: Tensor | None,
    positions: Tensor,
    *,
    return_filtered_probs: bool = False,
    max_top_k: int | None = None,
) -> Any:
    if sampling_seeds is not None or return_filtered_probs or not SAMPLE.holds(probs.dtype):
        return None
    return ops.sample_from_probs(probs, top_ks, top_ps, min_ps if need_min_p_sampling else None)


@hook(f"{_SAMPLER}.sampling_from_probs_torch", SAMPLE)
def sample_unfiltered(
    probs: Tensor, sampling_seeds: Tensor | None = None, positions: Tensor | None = None
) -> Any:
    return ops.sample_from_probs(probs) if sampling_seeds is None and SAMPLE.holds(probs.dtype) else None


@hook("kernels.ops.sampling.renorm.top_k_renorm_prob", RENORM)
def top_k_renorm(probs: Tensor, top_k: Tensor | int) -> Any:
    return sgl_kernel.top_k_renorm_prob(probs, top_k) if RENORM.holds(probs.dtype) else None


@hook("kernels.ops.sampling.renorm.top_p_renorm_prob", RENORM)
def top_p_renorm(probs: Tensor, top_p: Tensor | float) -> Any:
    return sgl_kernel.top_p_renorm_prob(probs, top_p) if RENORM.holds(probs.dtype) else None
