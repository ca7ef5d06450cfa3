"""For speculation: the three tree operators, which SGLang would build with hipcc, and renormalizing."""

import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

import sgl_kernel
from sglk_sglang._hook import Hook
from sglk_sglang._model import Model
from sglk_sglang._refusal import attempt, expect
from sglk_sglang._sglang import Function
from sglk_sglang._trial import FormulaTrial, Sides, Trial

_TREE = "kernels.ops.speculative.tree"


class _ForDrafts(Hook):
    @classmethod
    def layers(cls, model: Model) -> list[Any]:
        return [model.runner] if model.speculates and not model.runner.is_draft_worker else []


def _attempting(wrapper: Function) -> Any:
    """Ours have the signatures of SGLang's."""
    return staticmethod(functools.wraps(wrapper)(lambda **arguments: attempt(wrapper, **arguments)))


class _TreeOperator(_ForDrafts):
    family = "speculative"
    is_exact = True
    case: str

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        if rows == 1:
            yield FormulaTrial(f"speculative.{self.case}")


class BuildTree(_TreeOperator):
    title = "building a draft tree"
    target = f"{_TREE}.build_tree_kernel_efficient"
    assumes = (target,)
    case, run = "build_tree", _attempting(sgl_kernel.build_tree_kernel_efficient)


class VerifyTree(_TreeOperator):
    title = "verifying a draft tree"
    target = f"{_TREE}.verify_tree_greedy"
    assumes = (target,)
    case, run = "verify_tree", _attempting(sgl_kernel.verify_tree_greedy)


class ReconstructTree(_TreeOperator):
    title = "a draft tree from its mask"
    target = f"{_TREE}.reconstruct_indices_from_tree_mask"
    assumes = (target,)
    case, run = "reconstruct_tree", _attempting(sgl_kernel.reconstruct_indices_from_tree_mask)


class _Renormalizing(_ForDrafts):
    family = "sampling"

    def probabilities(self) -> Tensor:
        return (3 * self.model.random(2, 300, dtype=torch.float32)).softmax(1)


class TopK(_Renormalizing):
    title = "renormalizing to top-k"
    target = "kernels.ops.sampling.renorm.top_k_renorm_prob"

    def run(self, probs: Tensor, top_k: Tensor | int) -> Any:
        expect(probs.dtype == torch.float32, f"the probabilities are {probs.dtype}")
        return attempt(sgl_kernel.top_k_renorm_prob, probs, top_k)

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        if rows == 1:
            yield sides.on(
                probs=self.probabilities(), top_k=torch.tensor([3, 40], dtype=torch.int32, device="cuda")
            )


class TopP(_Renormalizing):
    title = "renormalizing to top-p"
    target = "kernels.ops.sampling.renorm.top_p_renorm_prob"

    def run(self, probs: Tensor, top_p: Tensor | float) -> Any:
        expect(probs.dtype == torch.float32, f"the probabilities are {probs.dtype}")
        return attempt(sgl_kernel.top_p_renorm_prob, probs, top_p)

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        if rows == 1:
            yield sides.on(probs=self.probabilities(), top_p=torch.tensor([0.6, 0.9], device="cuda"))


HOOKS: list[type[Hook]] = [BuildTree, VerifyTree, ReconstructTree, TopK, TopP]
