"""The kinds of quantized layer that can be packed, and what SGLang's own code does with each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from sglk_sglang._machine import architecture, has_fp8_products, has_mxfp4_products
from sglk_sglang._settings import VARIABLE, Settings
from sglk_sglang.packing import layouts

QUANTIZATION = "srt.layers.quantization"

# Their `process_weights_after_loading` waits until it is known who serves the layer.
METHODS = (
    "awq.awq.AWQLinearMethod",
    "gptq.gptq.GPTQLinearMethod",
    "moe_wna16.MoeWNA16Method",
    "compressed_tensors.compressed_tensors.CompressedTensorsLinearMethod",
    "compressed_tensors.compressed_tensors.CompressedTensorsFusedMoEMethod",
    "fp8.Fp8LinearMethod",
    "fp8.Fp8MoEMethod",
    "mxfp4.Mxfp4MoEMethod",
)


@dataclass(frozen=True)
class Kind:
    title: str
    read: Callable[[Any], layouts.Matrix | layouts.Stacks]
    fault: Callable[[Any], str | None]  # of SGLang's own code, for this layer
    unwanted: Callable[[Settings], str | None] = lambda _: None
    assumes: Sequence[str] = ()


def _in_float16_only(layer: Any) -> str | None:
    return None if layer.scales.dtype == torch.float16 else "takes only --dtype float16"


def _fault_of_gptq(layer: Any) -> str | None:
    config = layer.scheme.quant_config
    if config.weight_bits != 4 or config.desc_act:
        return "takes only 4 bits, and no act-order"
    return _in_float16_only(layer)


def _fault_of_wna16_experts(layer: Any) -> str | None:
    config = layer.quant_method.quant_config
    if layer.moe_runner_config.activation != "silu":
        return "takes only SiLU"
    return "gets zero points wrong" if config.linear_quant_method == "gptq" and config.has_zp else None


def _fault_of_compressed_experts(layer: Any) -> str | None:
    scheme = layer.scheme
    is_right = (
        scheme.sym and scheme.num_bits == 4 and scheme.group_size > 0 and scheme.actorder in (None, "static")
    )
    return None if is_right else "takes only symmetric 4-bit groups, and no act-order"


def _fault_of_fp8(layer: Any) -> str | None:
    has_blocks = (getattr(layer, "scheme", None) or layer.quant_method).weight_block_size
    return None if has_fp8_products() or has_blocks else f"needs FP8 products, which {architecture()} lacks"


def _unless_fp8_is_native(settings: Settings) -> str | None:
    return (
        f"this GPU has FP8 products, and {VARIABLE} lacks fp8"
        if has_fp8_products() and not settings.packs_fp8
        else None
    )


_NEEDS_CUDA = "calls a kernel that only NVIDIA GPUs have"
_INT4, _INT4_EXPERTS, _FP8, _FP8_EXPERTS = "4-bit layers", "4-bit experts", "FP8 layers", "FP8 experts"
_OF_FP8 = Kind(_FP8, layouts.fp8, _fault_of_fp8, _unless_fp8_is_native)
_OF_FP8_EXPERTS = Kind(_FP8_EXPERTS, layouts.fp8_experts, lambda _: None, _unless_fp8_is_native)

# By the name of the layer's scheme, or else of its method. A subclass may store its weights otherwise.
KINDS = {
    "AWQLinearScheme": Kind(_INT4, layouts.awq, _in_float16_only),
    "GPTQTritonLinearScheme": Kind(_INT4, layouts.gptq, _fault_of_gptq),
    "CompressedTensorsWNA16": Kind(_INT4, layouts.compressed_int4, lambda _: _NEEDS_CUDA),
    "MoeWNA16Method": Kind(
        _INT4_EXPERTS,
        layouts.wna16_experts,
        _fault_of_wna16_experts,
        assumes=[f"{QUANTIZATION}.moe_wna16.MoeWNA16Method.get_weight_loader"],
    ),
    "CompressedTensorsWNA16TritonMoE": Kind(
        _INT4_EXPERTS, layouts.compressed_int4_experts, _fault_of_compressed_experts
    ),
    "Mxfp4MoEMethod": Kind(
        "MXFP4 experts",
        layouts.mxfp4_experts,
        lambda _: None if has_mxfp4_products() else f"has no kernel for {architecture()}",
        lambda _: "it has kernels for this GPU" if has_mxfp4_products() else None,
    ),
    "Fp8LinearMethod": _OF_FP8,
    "CompressedTensorsW8A8Fp8": _OF_FP8,
    "CompressedTensorsW8A16Fp8": Kind(_FP8, layouts.fp8, lambda _: _NEEDS_CUDA),
    "Fp8MoEMethod": _OF_FP8_EXPERTS,
    "CompressedTensorsW8A8Fp8MoE": _OF_FP8_EXPERTS,
}


def kind_of(layer: Any) -> Kind | None:
    return KINDS.get(type(getattr(layer, "scheme", None) or layer.quant_method).__name__)
