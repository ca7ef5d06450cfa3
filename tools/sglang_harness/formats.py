"""Random quantized matrices, as the tensors that a checkpoint would hold, each with its plain value."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

Noise = Callable[..., Tensor]  # normally distributed float32 values of that shape
Drawn = tuple[Tensor, dict[str, Tensor]]  # [..., outputs, inputs] in float32, and the stored tensors by name

_AWQ_ORDER = (0, 2, 4, 6, 1, 3, 5, 7)
_FP8_BLOCK = 128
_E2M1 = (0, 0.5, 1, 1.5, 2, 3, 4, 6)


class Format(Protocol):
    def config(self) -> dict[str, Any]: ...

    def draw(self, noise: Noise, shape: Sequence[int], dtype: torch.dtype) -> Drawn: ...


def in_words(nibbles: Tensor, order: Sequence[int] = range(8)) -> Tensor:
    """Each eight of the last axis in an int32, from its lowest bits in that order."""
    eights = nibbles.unflatten(-1, (-1, 8))[..., list(order)].to(torch.uint8)
    return (eights[..., 0::2] | eights[..., 1::2] << 4).flatten(-2).contiguous().view(torch.int32)


def _compressed_tensors(
    layout: str, weights: dict[str, Any], inputs: dict[str, Any] | None = None
) -> dict[str, Any]:
    return {
        "quant_method": "compressed-tensors",
        "format": layout,
        "config_groups": {"linear": {"targets": ["Linear"], "weights": weights, "input_activations": inputs}},
        "ignore": ["lm_head", "re:.*mlp.gate$"],
    }


@dataclass(frozen=True)
class Int4:
    method: str
    group: int | None  # or one scale for each output
    is_symmetric: bool
    has_act_order: bool = False
    is_v2: bool = False  # GPTQ's first format stores zero points less 1

    def config(self) -> dict[str, Any]:
        common = {"quant_method": self.method, "bits": 4, "group_size": self.group or -1}
        if self.method == "awq":
            return common | {"zero_point": True, "version": "gemm"}
        if self.method == "gptq":
            version = {"checkpoint_format": "gptq_v2"} if self.is_v2 else {}
            return common | {"sym": self.is_symmetric, "desc_act": self.has_act_order} | version
        strategy = "group" if self.group else "channel"
        weights = {"type": "int", "num_bits": 4, "strategy": strategy, "group_size": self.group}
        weights |= {"symmetric": self.is_symmetric, "actorder": "group" if self.has_act_order else None}
        return _compressed_tensors("pack-quantized", weights)

    def draw(self, noise: Noise, shape: Sequence[int], dtype: torch.dtype) -> Drawn:
        *stack, outputs, inputs = shape
        group = self.group or inputs
        scales = ((noise(*stack, outputs, inputs // group) / 4).exp() / (3 * inputs**0.5)).to(dtype)
        zeros = (8 + (0 if self.is_symmetric else 1.5) * noise(*scales.shape)).round().clamp(1, 15)
        groups = torch.arange(inputs, device=scales.device) // group
        if self.has_act_order:  # it follows from a layer's input, so layers that SGLang fuses share it
            groups = groups[torch.randperm(inputs, generator=torch.Generator().manual_seed(inputs))]
        codes = noise(*shape).mul_(3).add_(zeros[..., groups]).round_().clamp_(0, 15)
        weight = (codes - zeros[..., groups]).mul_(scales[..., groups])
        return weight, self._stored(codes.to(torch.uint8), scales, zeros, groups.int().expand(*stack, inputs))

    def _stored(self, codes: Tensor, scales: Tensor, zeros: Tensor, groups: Tensor) -> dict[str, Tensor]:
        if self.method == "awq":
            return {
                "qweight": in_words(codes.mT, _AWQ_ORDER),
                "qzeros": in_words(zeros.mT, _AWQ_ORDER),
                "scales": scales.mT,
            }
        if self.method == "gptq":
            return {
                "qweight": in_words(codes).mT,
                "qzeros": in_words(zeros.mT - (0 if self.is_v2 else 1)),
                "scales": scales.mT,
                "g_idx": groups,
            }
        size = torch.tensor(codes.shape[-2:]).expand(*codes.shape[:-2], 2)
        stored = {"weight_packed": in_words(codes), "weight_scale": scales, "weight_shape": size}
        if not self.is_symmetric:
            stored["weight_zero_point"] = in_words(zeros.mT).mT
        if self.has_act_order:
            stored["weight_g_idx"] = groups
        return stored


@dataclass(frozen=True)
class Fp8:
    method: str
    strategy: str  # what has one scale: a "tensor", a "channel" or a "block"
    inputs: str | None = "dynamic"  # or "static"; None leaves them in 16 bits

    def config(self) -> dict[str, Any]:
        block = [_FP8_BLOCK] * 2 if self.strategy == "block" else None
        if self.method == "fp8":
            return {"quant_method": "fp8", "activation_scheme": self.inputs, "weight_block_size": block}
        fp8 = {"type": "float", "num_bits": 8, "symmetric": True}
        by_token = {"strategy": "group", "group_size": _FP8_BLOCK} if block else {"strategy": "token"}
        inputs = {
            "static": fp8 | {"strategy": "tensor"},
            "dynamic": fp8 | by_token | {"dynamic": True},
            None: None,
        }
        weights = fp8 | {"strategy": self.strategy, "block_structure": block}
        return _compressed_tensors("float-quantized", weights, inputs[self.inputs])

    def draw(self, noise: Noise, shape: Sequence[int], dtype: torch.dtype) -> Drawn:
        *stack, outputs, inputs = shape
        extents = {"tensor": (outputs, inputs), "channel": (1, inputs), "block": (_FP8_BLOCK, _FP8_BLOCK)}
        down, across = extents[self.strategy]
        codes = noise(*shape).mul_(100).clamp_(-448, 448).to(torch.float8_e4m3fn)
        scales = (noise(*stack, outputs // down, inputs // across) / 4).exp() / (100 * inputs**0.5)
        weight = codes.float().mul_(scales.repeat_interleave(down, -2).repeat_interleave(across, -1))
        name = "weight_scale_inv" if (self.method, self.strategy) == ("fp8", "block") else "weight_scale"
        stored = {"weight": codes, name: scales.view(stack) if self.strategy == "tensor" else scales}
        if self.inputs == "static":
            stored["input_scale"] = scales.new_full(stack, 0.03)
        return weight, stored


class Mxfp4:
    def config(self) -> dict[str, Any]:
        plain = ["model.layers.*.self_attn", "model.layers.*.mlp.router", "lm_head"]
        return {"quant_method": "mxfp4", "modules_to_not_convert": plain}

    def draw(self, noise: Noise, shape: Sequence[int], dtype: torch.dtype) -> Drawn:
        *leading, inputs = shape
        codes = noise(*shape).abs_().mul_(4).clamp_(max=7).int() + 8 * (noise(*shape) < 0)
        powers = (noise(*leading, inputs // 32) / 2 - torch.tensor(2.5 * inputs**0.5).log2()).round()
        values = powers.new_tensor([*_E2M1, *(-each for each in _E2M1)])
        blocks = in_words(codes).view(torch.uint8).unflatten(-1, (-1, 16))
        weight = values[codes].mul_(powers.exp2().repeat_interleave(32, -1))
        return weight, {"blocks": blocks, "scales": (powers + 127).to(torch.uint8)}


FORMATS: dict[str, Format] = {
    "awq": Int4("awq", 128, is_symmetric=False),
    "gptq": Int4("gptq", 128, is_symmetric=True),
    "gptq-zeros": Int4("gptq", 64, is_symmetric=False),
    "gptq-v2": Int4("gptq", 64, is_symmetric=False, is_v2=True),
    "gptq-channel": Int4("gptq", None, is_symmetric=False),
    "gptq-act-order": Int4("gptq", 128, is_symmetric=False, has_act_order=True),
    "w4a16": Int4("compressed-tensors", 32, is_symmetric=True),
    "w4a16-zeros": Int4("compressed-tensors", 128, is_symmetric=False),
    "w4a16-channel": Int4("compressed-tensors", None, is_symmetric=True),
    "w4a16-act-order": Int4("compressed-tensors", 128, is_symmetric=True, has_act_order=True),
    "fp8-tensor": Fp8("fp8", "tensor", inputs="static"),
    "fp8-block": Fp8("fp8", "block"),
    "fp8-channel": Fp8("compressed-tensors", "channel"),
    "w8a8-tensor": Fp8("compressed-tensors", "tensor", inputs="static"),
    "w8a8-block": Fp8("compressed-tensors", "block"),
    "w8a16": Fp8("compressed-tensors", "channel", inputs=None),
    "mxfp4": Mxfp4(),
}
