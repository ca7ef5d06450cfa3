"""Sampling. A request with a seed is promised a particular token, so its batch stays with SGLang."""

import copy
import types
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sglk import ops
from sglk_sglang._agreement import Disagreement, expect_agreement
from sglk_sglang._hook import Hook
from sglk_sglang._model import Model
from sglk_sglang._refusal import expect
from sglk_sglang._sglang import sglang
from sglk_sglang._trial import Comparison, FormulaTrial, Sides, Trial

_SAMPLER = "srt.layers.sampler"
_NO_TOP_K = 1 << 30

# Two samplers cannot draw the same tokens, so a trial compares how often they draw each. SGLang's draws at
# random many times. Ours draws once for each of a few evenly spaced numbers, which gives its shares to one
# part in that many.
_PROBABILITIES = (0.12, 0.4, 0.0, 0.23, 0.08, 0.17, 0.0, 0.0)
_THEIR_DRAWS, _OUR_DRAWS = 4096, 16
_ALLOWED_SHARE = 1 / _OUR_DRAWS + 2.5 / _THEIR_DRAWS**0.5  # five standard deviations


class _Filters(NamedTuple):
    top_k: int = _NO_TOP_K
    top_p: float = 1.0
    min_p: float = 0.0

    def tensors(self, rows: int) -> dict[str, Tensor]:
        dtypes = {"top_ks": torch.int32, "top_ps": torch.float32, "min_ps": torch.float32}
        return {
            name: torch.full((rows,), value, dtype=dtypes[name], device="cuda")
            for name, value in zip(dtypes, self)
        }


# The last keeps three tokens if both filters see the whole distribution, and two if one follows the other.
_FILTERS = (_Filters(top_k=2), _Filters(top_p=0.5), _Filters(min_p=0.5), _Filters(top_k=3, top_p=0.75))


def _probabilities(rows: int) -> Tensor:
    return torch.tensor(_PROBABILITIES, device="cuda").repeat(rows, 1)


def _expect_same_shares(ours: Tensor, theirs: Tensor) -> None:
    expect_agreement(ours[:0], theirs[:0])
    got, want = (
        tokens.cpu().bincount(minlength=len(_PROBABILITIES)) / len(tokens) for tokens in (ours, theirs)
    )
    if (
        got.shape != want.shape
        or (got - want).abs().max() > _ALLOWED_SHARE
        or not torch.equal(got > 0, want > 0)
    ):
        raise Disagreement("it draws from another distribution than SGLang")


class _Sampling(Hook):
    """An operator is called only after the draw, so its errors all reach the caller."""

    family = "sampling"
    source: Any = "probs"
    uniform: Tensor | None = None  # a trial's, in place of random numbers

    @classmethod
    def layers(cls, model: Model) -> list[Any]:
        return [model.runner.sampler]

    @staticmethod
    def expect_rows(values: Tensor) -> None:
        expect(values.dtype == torch.float32, f"the logits are {values.dtype}")
        expect(
            values.dim() == 2 and len(values) > 0 and values.stride(1) == 1, "the batch is empty or strided"
        )

    def draws(self, sides: Sides, arguments: Callable[[int], dict[str, Any]]) -> Comparison:
        hook = copy.copy(sides.hook)
        hook.uniform = (torch.arange(_OUR_DRAWS, device="cuda") + 0.5) / _OUR_DRAWS
        trial = replace(sides, hook=hook).on(**arguments(_OUR_DRAWS))
        return replace(
            trial, theirs=lambda: sides.theirs(**arguments(_THEIR_DRAWS)), compare=_expect_same_shares
        )

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        """Their sizes are fixed. The kernels' paths for long rows are judged by the formula."""
        if rows == 1:
            yield from self.comparisons(sides)
            yield FormulaTrial("sampling.sample", [(*shape, self.source) for shape in self.long_rows])

    long_rows = (("k20_p0.95", 2, 1000, "peaked"), ("p0.9", 2, 4001, "equal"))

    def comparisons(self, sides: Sides) -> Iterator[Comparison]:
        raise NotImplementedError


class Filtered(_Sampling):
    title = "sampling with filters"
    target = f"{_SAMPLER}.top_k_top_p_min_p_sampling_from_probs_torch"

    def run(
        self,
        probs: Tensor,
        top_ks: Tensor,
        top_ps: Tensor,
        min_ps: Tensor,
        need_min_p_sampling: bool,
        positions: Tensor | None = None,
        max_top_k: int | None = None,
    ) -> Tensor:
        self.expect_rows(probs)
        return ops.sample_from_probs(
            probs, top_ks, top_ps, min_ps if need_min_p_sampling else None, uniform=self.uniform
        )

    def comparisons(self, sides: Sides) -> Iterator[Comparison]:
        for filters in _FILTERS:

            def arguments(rows: int, filters: _Filters = filters) -> dict[str, Any]:
                return {
                    "probs": _probabilities(rows),
                    "need_min_p_sampling": filters.min_p > 0,
                    **filters.tensors(rows),
                }

            yield self.draws(sides, arguments)


class Unfiltered(_Sampling):
    title = "sampling without filters"
    target = f"{_SAMPLER}.sampling_from_probs_torch"
    long_rows = (("unfiltered", 2, 1000, "peaked"),)  # type: ignore[assignment]

    def run(self, probs: Tensor, positions: Tensor | None = None) -> Tensor:
        self.expect_rows(probs)
        return ops.sample_from_probs(probs, uniform=self.uniform)

    def comparisons(self, sides: Sides) -> Iterator[Comparison]:
        yield self.draws(sides, lambda rows: {"probs": _probabilities(rows)})


class FromLogits(_Sampling):
    """Skips the softmax, where nobody needs the probabilities."""

    title = "sampling from logits"
    target = f"{_SAMPLER}.Sampler.forward"
    assumes = (target, f"{_SAMPLER}.Sampler._sample_from_probs")
    source = torch.float32

    def __init__(self, layer: Any, model: Model) -> None:
        super().__init__(layer, model)
        expect(type(layer) is sglang(f"{_SAMPLER}.Sampler"), f"it is a {type(layer).__name__}")
        self.takes_greedy = not model.uses_aiter or model.settings.replaces_aiter

    def run(
        self,
        logits_output: Any,
        sampling_info: Any,
        return_logprob: bool,
        top_logprobs_nums: Any = None,
        token_ids_logprobs: Any = None,
        positions: Tensor | None = None,
    ) -> Tensor:
        logits: Tensor = logits_output.next_token_logits
        info, facts = sampling_info, sampling_info.facts
        expect(not return_logprob and info.sampling_mask_batch_indices is None, "probabilities are asked for")
        expect(info.sampling_seeds is None, "a request has a seed")
        expect(self.takes_greedy or not facts.all_greedy, "AITER samples a greedy batch")
        self.expect_rows(logits)
        if facts.all_greedy:
            tokens, zeros = logits.new_empty(len(logits), dtype=torch.int64), logits.new_zeros(len(logits))
            torch.ops.sglk.sample_from_logits.default(tokens, logits, zeros, zeros, None, None, None)
        else:
            filters = (
                (info.top_ks, info.top_ps, info.min_ps if facts.need_min_p else None)
                if facts.truncates
                else ()
            )
            tokens = ops.sample_from_logits(logits, info.temperatures, *filters, uniform=self.uniform)
        self.layer._sync_token_ids_across_tp(tokens, info)
        return tokens

    def comparisons(self, sides: Sides) -> Iterator[Comparison]:
        alone = sides.with_parts(_sync_token_ids_across_tp=lambda *_: None)
        infos, temperature = sglang("srt.sampling.sampling_batch_info"), 0.4
        for filters in _Filters(), *_FILTERS, *[_Filters(top_k=1)] * self.takes_greedy:

            def arguments(rows: int, filters: _Filters = filters) -> dict[str, Any]:
                facts = infos.SamplingFacts(
                    all_greedy=filters.top_k == 1,
                    need_top_k=filters.top_k < _NO_TOP_K,
                    need_top_p=filters.top_p < 1,
                    need_min_p=filters.min_p > 0,
                )
                temperatures = torch.full((rows, 1), temperature, device="cuda")
                info = infos.SamplingBatchInfo(
                    len(_PROBABILITIES), facts=facts, temperatures=temperatures, **filters.tensors(rows)
                )
                output = types.SimpleNamespace(next_token_logits=temperature * _probabilities(rows).log())
                return {"logits_output": output, "sampling_info": info, "return_logprob": False}

            yield self.draws(alone, arguments)


HOOKS: list[type[Hook]] = [FromLogits, Filtered, Unfiltered]
