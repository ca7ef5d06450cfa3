"""The copy between DeltaNet's projections and its convolution."""

from collections.abc import Iterator
from typing import Any

from torch import Tensor

from sglk_sglang._hook import Hook
from sglk_sglang._model import Model
from sglk_sglang._refusal import expect
from sglk_sglang._trial import Sides, Trial


class Split(Hook):
    """Returns views in place of copies. For one row they are contiguous, and the input is not used again."""

    title = "DeltaNet's split"
    family = "fused"
    target = "kernels.ops.attention.triton_gdn_fused_proj.fused_qkvzba_split_reshape_cat_contiguous"
    assumes = ("srt.models.qwen3_5.Qwen3_5GatedDeltaNet.forward",)
    is_exact = True

    @classmethod
    def layers(cls, model: Model) -> list[Any]:
        return model.modules_of("Qwen3_5GatedDeltaNet")

    def run(
        self,
        mixed_qkvz: Tensor,
        mixed_ba: Tensor,
        num_heads_qk: int,
        num_heads_v: int,
        head_qk: int,
        head_v: int,
    ) -> tuple[Tensor, ...]:
        expect(len(mixed_qkvz) == 1, "several rows need the copy")
        qkv, z = mixed_qkvz.split(
            [2 * num_heads_qk * head_qk + num_heads_v * head_v, num_heads_v * head_v], 1
        )
        b, a = mixed_ba.chunk(2, 1)
        return qkv, z.view(1, num_heads_v, head_v), b, a

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        layer = self.layer
        keys, values = (heads // layer.attn_tp_size for heads in (layer.num_k_heads, layer.num_v_heads))
        if rows == 1:
            yield sides.on(
                mixed_qkvz=self.model.random(1, 2 * (keys * layer.head_k_dim + values * layer.head_v_dim)),
                mixed_ba=self.model.random(1, 2 * values),
                num_heads_qk=keys,
                num_heads_v=values,
                head_qk=layer.head_k_dim,
                head_v=layer.head_v_dim,
            )


HOOKS: list[type[Hook]] = [Split]
