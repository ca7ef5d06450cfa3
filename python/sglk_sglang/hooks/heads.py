"""The heads' norms and RoPE, in models whose attention layer as a whole we do not know."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from torch import Tensor

from sglk_sglang._hook import HALVES, Hook
from sglk_sglang._model import Model
from sglk_sglang._refusal import expect
from sglk_sglang._sglang import has, replace_function, sglang
from sglk_sglang._trial import Sides, Trial
from sglk_sglang.hooks import head_steps as steps


def callers_of(target: str, model: Model, *parts: str) -> list[Any]:
    """The layers that have those parts, and whose module imports the function."""
    name = target.rpartition(".")[2]
    return [
        layer
        for layer in model.modules
        if all(hasattr(layer, part) for part in parts) and name in vars(sys.modules[type(layer).__module__])
    ]


class HeadNorms(Hook):
    title = "norms of heads"
    family = "fused"
    target = "srt.layers.qk_norm.apply_qk_norm"

    @classmethod
    def layers(cls, model: Model) -> list[Any]:
        return callers_of(cls.target, model, "q_norm", "k_norm", "head_dim")

    def __init__(self, layer: Any, model: Model) -> None:
        super().__init__(layer, model)
        steps.expect_heads(layer.head_dim, model)
        steps.expect_plain_norms(layer.q_norm, layer.k_norm)

    def key(self) -> object:
        return self.layer.head_dim

    def norm_step(self, k: Tensor, q_norm: Any, k_norm: Any, head_dim: int) -> steps.Step:
        expect(
            (k.dtype, head_dim) == (self.model.dtype, self.layer.head_dim), "the heads are not those checked"
        )
        steps.expect_plain_norms(q_norm, k_norm)
        return steps.norm_step(q_norm, k_norm)

    def run(
        self, q: Tensor, k: Tensor, q_norm: Any, k_norm: Any, head_dim: int, alt_stream: Any = None
    ) -> Any:
        """In place, as SGLang's is where it has hipcc."""
        steps.run_steps(q, k, head_dim, self.norm_step(k, q_norm, k_norm, head_dim))
        return q, k

    def arguments(self, rows: int) -> dict[str, Any]:
        layer = self.layer
        q, k = (self.model.random(rows, heads * layer.head_dim) for heads in (4, 2))
        return {"q": q, "k": k, "q_norm": layer.q_norm, "k_norm": layer.k_norm, "head_dim": layer.head_dim}

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        yield replace(sides.on(**self.arguments(rows)), scratch=("q", "k"))


class HeadNormsAndRope(HeadNorms):
    title = "norms and RoPE of heads"
    target = "srt.layers.qk_norm.apply_qk_norm_rope"

    @classmethod
    def before_loading(cls, model: Model) -> None:
        """A layer that is being made would have hipcc build the kernel that this hook replaces."""
        path = "srt.layers.qk_norm.can_use_jit_qk_norm_rope"
        if has(path) and model.dtype in HALVES and not model.arguments.enable_torch_compile:
            replace_function(sglang(path), lambda *_, **__: False)

    def __init__(self, layer: Any, model: Model) -> None:
        super().__init__(layer, model)
        steps.expect_plain_rope(layer.rotary_emb)

    def key(self) -> object:
        return super().key(), steps.rope_key(self.layer.rotary_emb)

    def run(  # type: ignore[override]
        self,
        q: Tensor,
        k: Tensor,
        q_norm: Any,
        k_norm: Any,
        rotary_emb: Any,
        positions: Tensor,
        head_dim: int,
        alt_stream: Any = None,
    ) -> Any:
        expect(
            steps.rope_key(rotary_emb) == steps.rope_key(self.layer.rotary_emb),
            "the RoPE is not the one checked",
        )
        norm = self.norm_step(k, q_norm, k_norm, head_dim)
        steps.run_steps(q, k, head_dim, norm, steps.rope_step(rotary_emb, positions))
        return q, k

    def arguments(self, rows: int) -> dict[str, Any]:
        rope = self.layer.rotary_emb
        return super().arguments(rows) | {"rotary_emb": rope, "positions": steps.random_positions(rope, rows)}


HOOKS: list[type[Hook]] = [HeadNorms, HeadNormsAndRope]
