"""DeepSeek's layers, which GLM and Kimi share, where SGLang takes AITER or 16-bit weights for granted."""

from collections.abc import Sequence
from typing import Any

import torch

from sglk_sglang._machine import uses_aiter
from sglk_sglang._sglang import Function, after_loading, is_a, log, wrap_on_import

_MOE_BLOCKS = ("DeepseekV2MoE", "Glm4MoeSparseMoeBlock", "Glm4MoeLiteSparseMoeBlock")
_MLA_PROJECTIONS = ("q_b_proj", "kv_b_proj", "o_proj")


def _has_tritons_experts(block: Any) -> bool:
    if uses_aiter() or not any(is_a(block, name) for name in _MOE_BLOCKS):
        return False
    backend = block.experts.runner_backend
    return (
        is_a(block.experts.dispatcher, "StandardDispatcher") and backend is not None and backend.is_triton()
    )


def _scale_routed_experts_once(blocks: Sequence[Any]) -> None:
    """On ROCm, Triton's runner multiplies by the factor, and then the block multiplies again."""
    twice = [
        block
        for block in blocks
        if block.experts.moe_runner_config.routed_scaling_factor == block.routed_scaling_factor != 1
    ]
    for block in twice:
        block.routed_scaling_factor = 1.0
    if twice:
        log.info("sglk applies routed_scaling_factor once, where SGLang would apply it twice")


def _add_shared_experts_once(blocks: Sequence[Any]) -> None:
    """Every expert-parallel rank computes a fused shared expert. GLM does not divide by their number."""
    repeated = [
        block
        for block in blocks
        if is_a(block, "Glm4MoeSparseMoeBlock")
        and block.num_fused_shared_experts
        and block.experts.moe_ep_size > 1
    ]
    for block in repeated:
        block.topk.topk_config.fused_shared_experts_scaling_factor = 1 / block.experts.moe_ep_size
    if repeated:
        log.info("sglk adds shared experts once, where SGLang would add them on each rank")


def _give_a_weight(projection: Any) -> None:
    """SGLang asks some for the dtype of their `weight`, which a 4-bit layer does not have."""
    if projection is not None and not hasattr(projection, "weight"):
        projection.weight = torch.empty(0, dtype=torch.int32)


def _build_glm_mlp(original: Function, mlp: Any, *args: Any, **kwargs: Any) -> None:
    original(mlp, *args, **kwargs)
    _give_a_weight(mlp.gate_up_proj)


def _mend(model: Any) -> None:
    blocks = list(filter(_has_tritons_experts, model.modules()))
    _scale_routed_experts_once(blocks)
    _add_shared_experts_once(blocks)
    for module in model.modules():
        if is_a(module, "DeepseekV2AttentionMLA"):
            for name in _MLA_PROJECTIONS:
                _give_a_weight(getattr(module, name, None))


def arrange() -> None:
    after_loading(_mend, "DeepSeek and GLM may answer wrongly without AITER")
    wrap_on_import("srt.models.glm4_moe.Glm4MoeMLP.__init__", _build_glm_mlp, None)
