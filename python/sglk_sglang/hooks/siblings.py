"""16-bit layers that read the same input, as one product. Alone, the smaller takes mostly a launch's time."""

from collections.abc import Sequence
from operator import attrgetter
from types import SimpleNamespace
from typing import Any, ClassVar

import torch
from torch import Tensor

from sglk_sglang._hook import Hook
from sglk_sglang._model import Model
from sglk_sglang._refusal import expect
from sglk_sglang._seam import with_parts
from sglk_sglang._trial import Comparison, Sides
from sglk_sglang.hooks.skinny import Skinny, is_plain_linear, product


def _join(weights: Sequence[Tensor]) -> Tensor:
    """Each becomes a view of the result, so it takes no more memory and follows updates of the weights."""
    joined = torch.cat([each.data for each in weights])
    for weight, view in zip(weights, joined.split([len(each) for each in weights])):
        weight.data = view
    torch.cuda.empty_cache()  # the blocks that were freed are too small for the next layer's
    return joined


def _place_of(x: Tensor) -> object:
    return x.data_ptr(), x.shape, x.stride()


def _knowing(linear: Any, x: Tensor, result: Tensor) -> Any:
    """A copy of the layer that returns `result` for the input `x`, and multiplies any other as usual."""

    def apply(_layer: Any, given: Tensor, bias: Tensor | None = None) -> Any:
        return result if _place_of(given) == _place_of(x) else linear.quant_method.apply(linear, given, bias)

    return with_parts(linear, quant_method=SimpleNamespace(apply=apply))


class _Siblings(Skinny):
    names: ClassVar[Sequence[str]]  # of the linear layers, within the hook's

    @classmethod
    def layers(cls, model: Model) -> list[Any]:
        def has_plain_siblings(layer: Any) -> bool:
            parts = dict(layer.named_modules())
            return all(is_plain_linear(parts.get(name)) for name in cls.names)

        return list(filter(has_plain_siblings, super().layers(model)))

    def __init__(self, layer: Any, model: Model) -> None:
        self.siblings = attrgetter(*self.names)(layer)
        weights = [each.weight for each in self.siblings]
        super().__init__(layer, model, weights)
        self.expect_exact_class()
        expect(all(each.bias is None for each in self.siblings), "a layer has a bias")
        expect(not model.has_lora, "LoRA adapts the layers one by one")
        expect(not model.arguments.enable_memory_saver, "the memory saver owns the weights")
        expect(not model.has_forward_hooks, "forward hooks expect their own layers")
        self.weight, self._widths = _join(weights), [len(each) for each in weights]
        self._places = [_place_of(each) for each in weights]

    def _together(self, x: Tensor) -> list[Tensor]:
        expect(isinstance(x, Tensor) and len(x) > 0, "the input is quantized, or empty")
        self.expect_faster(x, self.weight)
        expect([_place_of(each.weight) for each in self.siblings] == self._places, "a weight was replaced")
        return [part.contiguous() for part in product(x, self.weight, None, x.dtype).split(self._widths, 1)]

    def _apart(self, x: Tensor) -> list[Tensor]:
        return [type(each.quant_method).apply(each.quant_method, each, x) for each in self.siblings]

    def knowing(self, x: Tensor) -> list[Any]:
        return [_knowing(each, x, result) for each, result in zip(self.siblings, self._together(x))]

    def comparison(self, sides: Sides, x: Tensor) -> Comparison:
        """Of the products alone, as all the rest is SGLang's own code."""
        return Comparison(lambda: self._apart(x), lambda: self._together(x), {"x": x})


class DeltaNetInputs(_Siblings):
    title = "DeltaNet's two projections"
    target = "srt.models.qwen3_5.Qwen3_5GatedDeltaNet._forward_input_proj"
    assumes = (target,)
    names = ("in_proj_qkvz", "in_proj_ba")

    def __init__(self, layer: Any, model: Model) -> None:
        expect(layer._fused_in_proj_weight is None, "SGLang has joined them")
        super().__init__(layer, model)

    def run(self, hidden_states: Tensor) -> Any:
        qkvz, ba = self.knowing(hidden_states)
        twin = with_parts(self.layer, in_proj_qkvz=qkvz, in_proj_ba=ba)
        return type(twin)._forward_input_proj(twin, hidden_states)


class RouterAndSharedExpert(_Siblings):
    title = "router with the shared expert"
    target = "srt.models.qwen2_moe.Qwen2MoeSparseMoeBlock.forward"
    assumes = (target,)
    names = ("shared_expert.gate_up_proj", "gate")

    def run(self, hidden_states: Tensor, forward_batch: Any = None) -> Any:
        gate_up, router = self.knowing(hidden_states)
        shared = with_parts(self.layer.shared_expert, gate_up_proj=gate_up)
        twin = with_parts(self.layer, shared_expert=shared, gate=router)
        return type(twin).forward(twin, hidden_states, forward_batch)


HOOKS: list[type[Hook]] = [DeltaNetInputs, RouterAndSharedExpert]
