"""Reads weights as SGLang has loaded them, a slice at a time, into the form that `pack_weight` takes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from sglk._cases.linear import Plain, nibbles_of
from sglk._fp8 import OCP
from sglk_sglang._refusal import expect

_AWQ_NIBBLE_OF_OUTPUT = (0, 4, 1, 5, 2, 6, 3, 7)

Reader = Callable[[slice], Plain]


@dataclass(frozen=True)
class Matrix:
    outputs: int
    read: Reader  # of outputs, from a multiple of 16
    input_order: Tensor | None = None  # under act-order, the inputs sorted by group


@dataclass(frozen=True)
class Stacks:
    count: int
    read_gate_up: Reader  # of experts
    read_down: Reader


def _unpacked(words: Tensor) -> Tensor:
    """The nibbles of the last axis, from the lowest bits."""
    return nibbles_of(words.contiguous().view(torch.uint8))


def _paired(nibbles: Tensor) -> Tensor:
    return nibbles[..., 0::2] | nibbles[..., 1::2] << 4


def _eighths(outputs: slice) -> slice:
    return slice(outputs.start // 8, -(-outputs.stop // 8))


def _expect_four_bits(bits: int) -> None:
    expect(bits == 4, f"its weights have {bits} bits, not 4")


def _in_act_order(outputs: int, read: Reader, group_of_input: Tensor, group: int) -> Matrix:
    groups, order = group_of_input.long().sort(stable=True)
    is_even = len(groups) % group == 0 and bool((groups.view(-1, group) == groups[::group, None]).all())
    expect(is_even, "it has act-order and is split along its inputs, so its groups are uneven")

    def read_sorted(rows: slice) -> Plain:
        codes, scales, zeros = read(rows)
        own = groups[::group]
        return _paired(nibbles_of(codes)[:, order]), scales[:, own], zeros if zeros is None else zeros[:, own]

    is_sorted = bool((order.diff() == 1).all())
    return Matrix(outputs, read_sorted, None if is_sorted else order)


def awq(layer: Any) -> Matrix:
    def by_output(words: Tensor) -> Tensor:
        return torch.unflatten(_unpacked(words), 1, (-1, 8))[..., _AWQ_NIBBLE_OF_OUTPUT].flatten(1).T

    def read(rows: slice) -> Plain:
        zeros = by_output(layer.qzeros[:, _eighths(rows)]) if layer.scheme.quant_config.zero_point else None
        return _paired(by_output(layer.qweight[:, _eighths(rows)])), layer.scales[:, rows].T, zeros

    _expect_four_bits(layer.scheme.quant_config.weight_bits)
    return Matrix(layer.scales.shape[1], read)


def gptq(layer: Any) -> Matrix:
    config, outputs = layer.scheme.quant_config, layer.scales.shape[1]

    def read(rows: slice) -> Plain:
        zeros = _unpacked(layer.qzeros[:, _eighths(rows)]).T + (config.checkpoint_format != "gptq_v2") & 15
        codes = layer.qweight[:, rows].T.contiguous().view(torch.uint8)
        return codes, layer.scales[:, rows].T, None if config.is_sym else zeros

    _expect_four_bits(config.weight_bits)
    if config.desc_act and config.group_size > 0:
        return _in_act_order(outputs, read, layer.g_idx.data, config.group_size)
    return Matrix(outputs, read)


def compressed_int4(layer: Any) -> Matrix:
    scheme, outputs = layer.scheme, len(layer.weight_packed)

    def read(rows: slice) -> Plain:
        zeros = None if scheme.symmetric else _unpacked(layer.weight_zero_point[_eighths(rows)].T).T
        return layer.weight_packed[rows].view(torch.uint8), layer.weight_scale[rows], zeros

    _expect_four_bits(32 // scheme.pack_factor)
    if scheme.has_g_idx and scheme.group_size > 0:
        return _in_act_order(outputs, read, layer.weight_g_idx.data, scheme.group_size)
    return Matrix(outputs, read)


def _spread_blocks(scales: Tensor, block: list[int], outputs: int, inputs: int) -> Tensor:
    """A scale for each output and each group. The last blocks may be cut short."""
    group = math.gcd(block[1], inputs)
    by_output = scales.repeat_interleave(block[0], -2)[..., :outputs, :]
    return by_output.repeat_interleave(block[1] // group, -1)[..., : inputs // group]


def _quantized_by_row(weight: Tensor) -> Plain:
    """For `--quantization fp8` on a 16-bit checkpoint."""
    scales = weight.abs().amax(-1, keepdim=True).float().clamp(min=1e-20) / torch.finfo(OCP).max
    return (weight / scales).to(OCP), scales, None


def _expect_fp8_scales(weight: Tensor, scales: Tensor) -> None:
    expect(
        (weight.dtype, scales.dtype) == (OCP, torch.float32),
        f"it has {weight.dtype} with scales of {scales.dtype}",
    )


def fp8(layer: Any) -> Matrix:
    weight, owner = layer.weight.data, getattr(layer, "scheme", None) or layer.quant_method
    if weight.dtype in (torch.float16, torch.bfloat16):
        return Matrix(len(weight), lambda rows: _quantized_by_row(weight[rows]))
    scales = (layer.weight_scale_inv if hasattr(layer, "weight_scale_inv") else layer.weight_scale).data
    _expect_fp8_scales(weight, scales)
    if block := getattr(owner, "weight_block_size", None):
        scales = _spread_blocks(scales, block, *weight.shape)
    elif scales.dim() == 1:
        # A checkpoint that is fused itself has one scale, and the others keep their first value.
        scales = scales.where(scales > torch.finfo(scales.dtype).min, scales.max())
        scales = scales.repeat_interleave(torch.tensor(layer.logical_widths, device=scales.device))[:, None]
    return Matrix(len(weight), lambda rows: (weight[rows], scales[rows], None))


def _stacks(count: int, read: Callable[[str, slice], Plain]) -> Stacks:
    return Stacks(count, lambda experts: read("w13", experts), lambda experts: read("w2", experts))


def wna16_experts(layer: Any) -> Stacks:
    config = layer.quant_method.quant_config

    def read(name: str, experts: slice) -> Plain:
        codes, scales = (getattr(layer, f"{name}_{part}")[experts] for part in ("qweight", "scales"))
        if not config.has_zp:
            return codes, scales, None
        pairs = getattr(layer, f"{name}_qzeros")[experts].mT
        if config.linear_quant_method == "awq":
            return codes, scales, nibbles_of(pairs).mT
        # SGLang has added 1 to both nibbles, with a carry, and whatever the format.
        is_v2 = config.full_config.get("checkpoint_format") == "gptq_v2"
        return codes, scales, nibbles_of(pairs - 0x11).mT + (not is_v2) & 15

    _expect_four_bits(config.weight_bits)
    return _stacks(len(layer.w2_qweight), read)


def compressed_int4_experts(layer: Any) -> Stacks:
    scheme = layer.scheme

    def read(name: str, experts: slice) -> Plain:
        words, scales = (getattr(layer, f"{name}_weight_{part}")[experts].mT for part in ("packed", "scale"))
        zeros = None if scheme.sym else _unpacked(getattr(layer, f"{name}_weight_zero_point")[experts]).mT
        return words.contiguous().view(torch.uint8), scales, zeros

    _expect_four_bits(scheme.num_bits)
    expect(scheme.actorder in (None, "static"), "its experts have act-order")
    return _stacks(len(layer.w2_weight_packed), read)


def fp8_experts(layer: Any) -> Stacks:
    owner = getattr(layer, "scheme", None) or layer.quant_method
    block = owner.weight_block_size

    def read(name: str, experts: slice) -> Plain:
        weight = getattr(layer, f"{name}_weight")[experts]
        if weight.dtype in (torch.float16, torch.bfloat16):
            return _quantized_by_row(weight)
        has_inverse = hasattr(layer, f"{name}_weight_scale_inv")
        scales = getattr(layer, f"{name}_weight_scale{'_inv' * has_inverse}")[experts]
        _expect_fp8_scales(weight, scales)
        if block:
            return weight, _spread_blocks(scales, block, *weight.shape[1:]), None
        scales = scales.reshape(len(weight), -1, 1)
        return weight, scales.repeat_interleave(weight.shape[1] // scales.shape[1], 1), None

    own_blocks = [getattr(owner, "w2_weight_block_size", None), getattr(layer, "weight_block_size", None)]
    expect(
        all(each is None or list(each) == list(block) for each in own_blocks), "its blocks are of two sizes"
    )
    expect(not block or layer.w2_weight.shape[2] % block[0] == 0, "a block holds rows of both gate and up")
    return _stacks(len(layer.w2_weight), read)


def mxfp4_experts(layer: Any) -> Stacks:
    def read(name: str, experts: slice) -> Plain:
        return (
            getattr(layer, f"{name}_weight")[experts],
            getattr(layer, f"{name}_weight_scale")[experts],
            None,
        )

    return _stacks(len(layer.w2_weight), read)
