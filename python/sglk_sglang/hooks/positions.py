"""Positions in decode, and DeepSeek's YaRN RoPE."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from sglk_sglang._hook import HALVES, Hook
from sglk_sglang._model import Model
from sglk_sglang._refusal import attempt, expect
from sglk_sglang._sglang import has, sglang
from sglk_sglang._trial import Sides, Trial
from sglk_sglang.hooks.head_steps import random_positions, rope_key
from sglk_sglang.hooks.norm import empty_like

_CLAMP = "kernels.ops.attention.clamp_position"


class LastPositions(Hook):
    title = "positions in decode"
    family = "rope"
    target = f"{_CLAMP}.ClampPositionOp.forward_native"
    is_exact = True

    @classmethod
    def layers(cls, model: Model) -> list[Any]:
        operator = f"{_CLAMP}._CLAMP_POSITION"
        return [sglang(operator) if has(operator) else None]

    def run(self, seq_lens: Tensor) -> Tensor:
        positions = torch.empty_like(seq_lens, dtype=torch.int64)
        attempt(torch.ops.sglk.clamp_position.default, positions, seq_lens)
        return positions

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        in_pytorch = replace(sides, original=self.layer.forward_native)  # its usual form needs hipcc
        for dtype in torch.int32, torch.int64:
            yield in_pytorch.on(seq_lens=torch.randint(4, (rows,), dtype=dtype, device="cuda"))


class YarnRope(Hook):
    title = "DeepSeek's RoPE"
    family = "rope"
    target = "srt.layers.rotary_embedding.rope_variant.DeepseekScalingRotaryEmbedding.forward_native"

    def __init__(self, layer: Any, model: Model) -> None:
        super().__init__(layer, model)
        expect(
            type(layer).forward_native is sglang(self.target),
            f"{type(layer).__name__} has a formula of its own",
        )
        expect(model.dtype in HALVES, f"the model is {model.dtype}")
        expect(not layer.is_neox_style and layer.rotary_dim == layer.head_size, "it pairs other columns")

    def key(self) -> object:
        return rope_key(self.layer)

    def run(self, positions: Tensor, query: Tensor, key: Tensor) -> Any:
        """The table holds YaRN's scaling."""
        outs = empty_like(query), empty_like(key)
        attempt(
            torch.ops.sglk.rotate_interleaved.default, *outs, positions, query, key, self.layer.cos_sin_cache
        )
        return outs

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        query, key = self.model.random(rows, 4, self.layer.head_size).split([3, 1], 1)
        yield sides.on(positions=random_positions(self.layer, rows), query=query, key=key)


HOOKS: list[type[Hook]] = [LastPositions, YarnRope]
