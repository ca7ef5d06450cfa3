"""16-bit products of a few rows. The library is good at some, so ours must first be timed faster."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sglk._tuning.clock import rotation
from sglk._tuning.problem import Launches, Workload
from sglk_sglang._hook import HALVES, Hook
from sglk_sglang._model import Model, bucket_of
from sglk_sglang._refusal import attempt, expect
from sglk_sglang._sglang import is_a
from sglk_sglang._trial import Comparison, Sides
from sglk_sglang._tuning import obstacle_to_tuning

_MOST_ROWS = 32


class Skinny(Hook):
    family = "linear"
    replaces_aiter = True
    weight: Tensor  # of our product

    def __init__(self, layer: Any, model: Model, weights: Sequence[Tensor]) -> None:
        super().__init__(layer, model)
        obstacle = obstacle_to_tuning(model)
        expect(not obstacle, f"only timing can choose ours, and {obstacle}")
        for weight in weights:
            expect(weight.dtype == model.dtype and model.dtype in HALVES, f"the weight is {weight.dtype}")
            expect(weight.is_contiguous() and weight.shape[1] % 8 == 0, "the weight is padded, or odd")
            expect(weight.numel() > 0 and not model.arguments.cpu_offload_gb, "the weight is elsewhere")
        self.sizes = model.batch_sizes(_MOST_ROWS, model.draft_tokens)

    def key(self) -> object:
        return self.weight.shape

    def expect_faster(self, x: Tensor, weight: Tensor) -> None:
        call = weight.shape, bucket_of(len(x))
        expect(x.dim() == 2 and self.model.ours_is_faster.get(call), "the library has all but a few rows")

    def comparison(self, sides: Sides, x: Tensor) -> Comparison:
        raise NotImplementedError

    def trials(self, sides: Sides, rows: int) -> Iterator[Comparison]:
        if rows <= _MOST_ROWS:
            call = self.weight.shape, bucket_of(rows)
            self.model.ours_is_faster[call] = True
            yield self.comparison(sides, self.model.random(rows, self.weight.shape[1]))
            del self.model.ours_is_faster[call]

    def workloads(self, sides: Sides, alike: Sequence[Any]) -> Iterator[tuple[int, Workload]]:
        def draw(rows: int) -> Launches:
            x = self.model.random(rows, self.weight.shape[1])
            calls = [alike[index].comparison(sides, x) for index in rotation(len(alike), self.weight.nbytes)]
            return Launches([each.ours for each in calls], [each.theirs for each in calls])

        for rows in self.sizes:
            take = partial(self.model.ours_is_faster.__setitem__, (self.weight.shape, rows))
            yield rows, Workload(partial(draw, rows), rule_is_rival=True, take=take)

    def expect_gain(self) -> None:
        has_won = any(self.model.ours_is_faster.get((self.weight.shape, rows)) for rows in self.sizes)
        expect(has_won, "ours was not timed faster")


def product(x: Tensor, weight: Tensor, bias: Tensor | None, dtype: torch.dtype) -> Tensor:
    out = x.new_empty(len(x), len(weight), dtype=dtype)
    attempt(torch.ops.sglk.skinny_linear.default, out, x, weight.data, bias)
    return out


def is_plain_linear(layer: Any) -> bool:
    """Unquantized, with a matrix as its weight. DeltaNet's convolution is a linear layer with three axes."""
    is_unquantized = (
        is_a(layer, "LinearBase") and type(layer.quant_method).__name__ == "UnquantizedLinearMethod"
    )
    return is_unquantized and hasattr(layer, "weight") and layer.weight.dim() == 2


class Linear(Skinny):
    title = "16-bit layers"
    target = "srt.layers.quantization.unquant.UnquantizedLinearMethod.apply"

    @staticmethod
    def _owners(model: Model) -> dict[Any, Any]:
        return {each.quant_method: each for each in model.modules if is_plain_linear(each)}

    @classmethod
    def layers(cls, model: Model) -> list[Any]:
        return list(model.remembered(cls._owners))

    def __init__(self, layer: Any, model: Model) -> None:
        self.owner = model.remembered(self._owners)[layer]
        self.weight = self.owner.weight
        super().__init__(layer, model, [self.weight])

    def run(self, layer: Any, x: Tensor, bias: Tensor | None = None) -> Tensor:
        expect(isinstance(x, Tensor), "the input is quantized")
        self.expect_faster(x, layer.weight)
        return product(x, layer.weight, bias, x.dtype)

    def comparison(self, sides: Sides, x: Tensor) -> Comparison:
        bias = getattr(self.owner, "bias", None)
        return sides.on(layer=self.owner, x=x, bias=bias if bias is None else bias.data)


class LmHead(Skinny):
    title = "lm_head"
    target = "srt.layers.logits_processor.LogitsProcessor._compute_lm_head"

    def __init__(self, layer: Any, model: Model) -> None:
        tied = model.modules_of("VocabParallelEmbedding", "Embedding")[:1]
        heads = model.modules_of("ParallelLMHead") or tied
        expect(len(heads) == 1 and _is_plain_head(heads[0]), "it is not one plain matrix")
        self.head, self.weight = heads[0], heads[0].weight
        super().__init__(layer, model, [self.weight])
        self.dtype = torch.float32 if layer.use_fp32_lm_head or layer.use_fp32_lm_head_output else model.dtype

    def run(self, hidden_states: Tensor, lm_head: Any, out: Tensor | None = None) -> Tensor:
        """The caller copies the result unless it is `out`, which SGLang too may leave unused."""
        expect(_is_plain_head(lm_head), "it is not a plain matrix")
        self.expect_faster(hidden_states, lm_head.weight)
        return product(hidden_states, lm_head.weight, None, self.dtype)

    def comparison(self, sides: Sides, x: Tensor) -> Comparison:
        return sides.on(hidden_states=x, lm_head=self.head)


def _is_plain_head(head: Any) -> bool:
    method = type(getattr(head, "quant_method", None)).__name__
    is_plain = method == "UnquantizedEmbeddingMethod" or isinstance(head, torch.nn.Embedding)
    return is_plain and not hasattr(head, "set_lora")


HOOKS: list[type[Hook]] = [Linear, LmHead]
