"""An MLP's activation, in the launch of its packed gate and up projections."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

from torch import Tensor

from sglk_sglang._hook import Hook
from sglk_sglang._model import Model
from sglk_sglang._refusal import expect
from sglk_sglang._seam import with_parts
from sglk_sglang._sglang import sglang
from sglk_sglang._trial import Sides, Trial
from sglk_sglang.packing.dense import PackedLinear

_MOST_JUDGED_ROWS = 32  # the packed layer's own check has met every kernel


def _is_packed(linear: Any) -> bool:
    return isinstance(getattr(linear, "quant_method", None), PackedLinear)


class LlamaMlp(Hook):
    title = "Llama's product and activation"
    family = "fused"
    target = "srt.models.llama.LlamaMLP.forward"
    assumes: ClassVar[Sequence[str]] = (target,)

    @classmethod
    def layers(cls, model: Model) -> list[Any]:
        mlps = super().layers(model)
        return [each for each in mlps if _is_packed(each.gate_up_proj) and _is_packed(each.down_proj)]

    def __init__(self, layer: Any, model: Model) -> None:
        super().__init__(layer, model)
        self.expect_exact_class()
        expect(type(layer.act_fn).__name__ == "SiluAndMul", f"it uses {type(layer.act_fn).__name__}")
        expect(layer.gate_up_proj.bias is None, "it has a bias")
        expect(not model.has_lora, "LoRA adds to the product")
        expect(not model.has_forward_hooks, "forward hooks expect their own layers")
        self._get_forward = sglang("srt.runtime_context").get_forward

    def key(self) -> object:
        return self.layer.gate_up_proj.quant_method.key

    def activations(self, x: Tensor) -> Tensor:
        expect(not self._get_forward().sp_active, "ranks exchange the input")
        activations: Tensor = self.layer.gate_up_proj.quant_method.apply_and_gate(x)
        return activations

    def run(self, x: Tensor, forward_batch: Any = None) -> Any:
        return self.layer.down_proj(self.activations(x))[0]

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        if rows <= _MOST_JUDGED_ROWS:
            passing_on = with_parts(self.layer.down_proj, forward=lambda x, **_: (x, None))
            x = self.model.random(rows, self.layer.gate_up_proj.input_size)
            yield sides.with_parts(down_proj=passing_on).on(x=x)


class Qwen2Mlp(LlamaMlp):
    title = "Qwen's product and activation"
    target = "srt.models.qwen2.Qwen2MLP.forward"
    assumes = (target,)

    def run(self, x: Tensor, forward_batch: Any = None) -> Any:
        return self.layer.down_proj(self.activations(x), forward_batch=forward_batch)[0]


class Qwen2MoeMlp(LlamaMlp):
    title = "Qwen3.5's product and activation"
    target = "srt.models.qwen2_moe.Qwen2MoeMLP.forward"
    assumes = (target,)


HOOKS: list[type[Hook]] = [LlamaMlp, Qwen2Mlp, Qwen2MoeMlp]
