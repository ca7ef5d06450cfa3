"""A norm or an activation that writes FP8 for the linear layer after it, which takes that as a tuple."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sglk._fp8 import FP8_LIMITS, GROUP
from sglk_sglang._agreement import expect_agreement
from sglk_sglang._digests import expect_unchanged
from sglk_sglang._hook import HALVES, Hook
from sglk_sglang._model import Model
from sglk_sglang._refusal import Refusal, attempt, expect
from sglk_sglang._sglang import is_a, sglang
from sglk_sglang._trial import Comparison, Sides, Trial
from sglk_sglang.hooks.norm import Norm, empty_like
from sglk_sglang.hooks.quant import has_fp8_weights

_QUANTIZATION = "srt.layers.quantization"
_COMPRESSED = f"{_QUANTIZATION}.compressed_tensors.schemes.CompressedTensorsW8A8Fp8"
_BLOCK_PRODUCT = f"{_QUANTIZATION}.fp8_utils.triton_w8a8_block_fp8_linear"

# They decide which scales a layer wants.
_CONSUMERS = (
    f"{_QUANTIZATION}.fp8.Fp8LinearMethod.apply",
    f"{_QUANTIZATION}.fp8_utils.apply_fp8_linear",
    f"{_COMPRESSED}._apply_weights",
    _BLOCK_PRODUCT,
)


def _is_plain_block_product(product: Any) -> bool:
    if isinstance(product, partial) and not product.args and not any(product.keywords.values()):
        product = product.func
    return product is sglang(_BLOCK_PRODUCT)


def _scaling_of(linear: Any, dtype: torch.dtype) -> str:
    """The scales that the layer would choose for its input."""
    method, scheme = linear.quant_method, getattr(linear, "scheme", None)
    if type(scheme) is sglang(_COMPRESSED):
        method = scheme
    else:
        is_plain = type(method) is sglang(f"{_QUANTIZATION}.fp8.Fp8LinearMethod")
        is_plain = is_plain and not (method.use_marlin or method.use_mxfp8 or method.block_fp8_as_mxfp8)
        expect(is_plain, f"the next layer uses {type(scheme or method).__name__}")

    if method.weight_block_size is not None:
        expect(list(method.weight_block_size) == [GROUP, GROUP], f"the blocks are not of {GROUP}")
        expect(_is_plain_block_product(method.w8a8_block_fp8_linear), "the next layer has another product")
        prefers_halves = (
            getattr(linear, "small_m_w8a16", False)
            or getattr(linear, "_block_fp8_bf16_weight", None) is not None
        )
        expect(dtype == torch.bfloat16 and not prefers_halves, "the next layer wants 16-bit inputs")
        return "group"
    if linear.input_scale is not None:
        expect(linear.input_scale.numel() == 1, "the next layer has several input scales")
        return "static"
    if method is scheme or method.use_per_token_if_dynamic or linear.weight_scale.numel() > 1:
        return "token"
    raise Refusal("one dynamic scale needs the whole input first")


class Consumer:
    """A linear layer with FP8 weights, which will get its input quantized."""

    def __init__(self, linear: Any, model: Model) -> None:
        context = sglang("srt.runtime_context")
        parallel = context.get_parallel()
        expect(model.dtype in HALVES, f"the model is {model.dtype}")
        expect(not model.has_lora, "LoRA needs the input as it is")
        gathers = parallel.attn_tp_size != parallel.tp_size or parallel.enable_attn_tp_input_scattered
        expect(not gathers, "ranks exchange the input as it is")
        expect(not model.has_forward_hooks, "forward hooks expect tensors")
        self._linear, self._model, self._get_forward = linear, model, context.get_forward
        self.scaling = _scaling_of(linear, model.dtype)

    def allocate(self, x: Tensor, width: int) -> tuple[tuple[Any, ...], Tensor | None, Tensor | None]:
        """What the layer takes, and the operator's `out_scales` and `static_scale`."""
        expect(x.dim() == 2 and len(x) > 0, "the input is not a matrix")
        expect(not self._get_forward().sp_active, "ranks exchange the input as it is")
        codes = x.new_empty((len(x), width), dtype=self._model.fp8)
        if self.scaling == "static":
            return (codes, self._linear.input_scale, x.dtype), None, self._linear.input_scale
        scales = x.new_empty((len(x), width // GROUP if self.scaling == "group" else 1), dtype=torch.float32)
        return (codes, scales) if self.scaling == "group" else (codes, scales, x.dtype), scales, None

    def expect_agreement(self, ours: tuple[Any, ...], theirs: Tensor) -> None:
        """With SGLang's 16-bit result, quantized as the layer would."""
        codes, scales = ours[:2]
        limit, groups = FP8_LIMITS[codes.dtype], theirs.float().view(scales.numel(), -1)
        their_scales = scales if self.scaling == "static" else groups.abs().amax(1).clamp(min=1e-10) / limit
        their_codes = (groups / their_scales.view(-1, 1)).clamp(-limit, limit).to(codes.dtype)
        expect_agreement(scales.flatten(), their_scales.flatten(), "the scale", precision=theirs.dtype)
        expect_agreement(codes, their_codes.view(theirs.shape))


class QuantizingNorm(Norm):
    title = "norm to FP8"
    family = "fused"
    assumes = _CONSUMERS

    @staticmethod
    def _consumers(model: Model) -> dict[Any, Any]:
        """Llama and Qwen2 name their norms' consumers themselves."""
        found = {norm: getattr(norm, "_quant_linear", None) for norm in model.modules_of("RMSNorm")}
        for layer in model.modules:
            if type(layer).__name__ == "Qwen3DecoderLayer" and has_fp8_weights(layer.mlp.gate_up_proj):
                expect_unchanged("srt.models.qwen3.Qwen3DecoderLayer.forward")
                found[layer.input_layernorm] = layer.self_attn.qkv_proj
                found[layer.post_attention_layernorm] = layer.mlp.gate_up_proj
        return {
            norm: linear for norm, linear in found.items() if linear is not None and has_fp8_weights(linear)
        }

    @classmethod
    def layers(cls, model: Model) -> list[Any]:
        return list(model.remembered(cls._consumers))

    def __init__(self, layer: Any, model: Model) -> None:
        super().__init__(layer, model)
        expect(not model.uses_aiter, "AITER is on")
        self.consumer = Consumer(model.remembered(self._consumers)[layer], model)

    def key(self) -> object:
        return super().key(), self.consumer.scaling

    def run(self, x: Tensor, residual: Tensor | None = None) -> Any:  # type: ignore[override]
        taken, *scales = self.consumer.allocate(x, x.shape[-1])
        weight = self.layer.weight.data
        if residual is None:
            attempt(torch.ops.sglk.rmsnorm_quant_fp8.default, taken[0], x, None, weight, self.eps, *scales)
            return taken
        total = empty_like(x)
        attempt(
            torch.ops.sglk.add_rmsnorm_quant_fp8.default,
            taken[0],
            total,
            x,
            residual,
            weight,
            self.eps,
            *scales,
        )
        return taken, total

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        def compare_with_sums(ours: Any, theirs: Any) -> None:
            self.consumer.expect_agreement(ours[0], theirs[0])
            expect_agreement(ours[1], theirs[1], "the sum")

        x, residual, _ = self.inputs(rows)
        yield replace(sides.on(x=x), compare=self.consumer.expect_agreement)
        yield replace(sides.on(x=x, residual=residual), compare=compare_with_sums)


class QuantizingActivation(Hook):
    title = "activation to FP8"
    family = "fused"
    target = "srt.layers.activation.SiluAndMul.forward_native"
    replaces_aiter = True

    # Each hands its activation's result straight to `down_proj`.
    _MLPS = ("LlamaMLP", "Qwen2MLP", "DeepseekV2MLP")
    assumes = (*_CONSUMERS, f"{_QUANTIZATION}.fp8_activation.DenseSiluAndMulQuant.forward_decode")

    @classmethod
    def _mlps(cls, model: Model) -> dict[Any, Any]:
        return {
            mlp.act_fn: mlp
            for mlp in model.modules
            if type(mlp).__name__ in cls._MLPS and has_fp8_weights(mlp.down_proj)
        }

    @classmethod
    def layers(cls, model: Model) -> list[Any]:
        return list(model.remembered(cls._mlps))

    def __init__(self, layer: Any, model: Model) -> None:
        super().__init__(layer, model)
        mlp = model.remembered(self._mlps)[layer]
        expect_unchanged(f"{type(mlp).__module__.removeprefix('sglang.')}.{type(mlp).__name__}.forward")
        expect(not model.uses_aiter, "AITER is on")
        expect(type(layer).__name__ == "SiluAndMul", f"it is a {type(layer).__name__}")
        expect(
            is_a(mlp.down_proj, "RowParallelLinear") and mlp.down_proj.input_is_parallel,
            "the next layer splits its input",
        )
        self.consumer, self.width = Consumer(mlp.down_proj, model), mlp.down_proj.input_size_per_partition

    def key(self) -> object:
        return self.width, self.consumer.scaling

    def run(self, x: Tensor) -> Any:
        taken, *scales = self.consumer.allocate(x, self.width)
        attempt(torch.ops.sglk.silu_and_mul_quant_fp8.default, taken[0], x, *scales)
        return taken

    def trials(self, sides: Sides, rows: int) -> Iterator[Comparison]:
        yield replace(
            sides.on(x=self.model.random(rows, 2 * self.width)), compare=self.consumer.expect_agreement
        )


HOOKS: list[type[Hook]] = [QuantizingNorm, QuantizingActivation]
