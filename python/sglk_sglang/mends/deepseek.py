"""DeepSeek's layers, which GLM and Kimi share, where SGLang takes AITER or 16-bit weights for granted."""

from typing import Any

import torch

from sglk_sglang._machine import uses_aiter
from sglk_sglang._sglang import Function, is_a, log, wrap_on_import

_MOE_BLOCKS = ("DeepseekV2MoE", "Glm4MoeSparseMoeBlock", "Glm4MoeLiteSparseMoeBlock")
_MLA_PROJECTIONS = ("q_b_proj", "kv_b_proj", "o_proj")


def _scales_twice(block: Any) -> bool:
    """Without AITER, Triton's runner applies the factor as on CUDA, and then the block does as on a CPU."""
    if uses_aiter() or not any(is_a(block, name) for name in _MOE_BLOCKS):
        return False
    experts = block.experts
    return (
        is_a(experts.dispatcher, "StandardDispatcher")
        and experts.runner_backend is not None
        and experts.runner_backend.is_triton()
        and experts.moe_runner_config.routed_scaling_factor == block.routed_scaling_factor != 1
    )


def _scale_experts_once(model: Any) -> None:
    if blocks := list(filter(_scales_twice, model.modules())):
        log.info("sglk applies routed_scaling_factor once, where SGLang would apply it twice")
    for block in blocks:
        block.routed_scaling_factor = 1.0


def _give_a_weight(projection: Any) -> None:
    """SGLang asks some for the dtype of their `weight`, which a 4-bit layer does not have."""
    if projection is not None and not hasattr(projection, "weight"):
        projection.weight = torch.empty(0, dtype=torch.int32)


def _build_glm_mlp(original: Function, mlp: Any, *args: Any, **kwargs: Any) -> None:
    original(mlp, *args, **kwargs)
    _give_a_weight(mlp.gate_up_proj)


def _load_model(original: Function, runner: Any, *args: Any, **kwargs: Any) -> Any:
    result = original(runner, *args, **kwargs)
    _scale_experts_once(runner.model)
    for module in runner.model.modules():
        if is_a(module, "DeepseekV2AttentionMLA"):
            for name in _MLA_PROJECTIONS:
                _give_a_weight(getattr(module, name, None))
    return result


def arrange() -> None:
    wrap_on_import(
        "srt.model_executor.model_runner.ModelRunner.load_model",
        _load_model,
        "DeepSeek and GLM may answer wrongly without AITER",
    )
    wrap_on_import("srt.models.glm4_moe.Glm4MoeMLP.__init__", _build_glm_mlp, None)
