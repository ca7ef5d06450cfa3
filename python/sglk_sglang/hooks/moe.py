"""The grouped gate, and the sum over experts."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from sgl_kernel._operators import ops
from sglk_sglang._hook import DONE, Hook, hook_into
from sglk_sglang._proof import Proof
from sglk_sglang._server import is_switched_on, server

HOOKS: list[Hook] = []
hook = hook_into(HOOKS, "moe")

GATE = Proof(
    "moe.grouped_gate",
    lambda dtype: [(3, 256, 8, 1, dtype), (3, 384, 1, 0, dtype), (3, 128, 1, 0, dtype)],
    ["choose_from_groups.*"],
    needs_float32=True,
)
SUM = Proof("moe.expert_sum", lambda dtype: [("moe_sum_reduce", 3, 9, 256, dtype)], ["sum_experts.{}.*"])

_TOPK = "srt.layers.moe.topk"


@dataclass
class _Padding:
    """During `select_experts`: the number of real rows, and the outputs whose other rows are zeroed."""

    real_rows: Tensor | None = None
    zeroed: tuple[Tensor, ...] = ()

    def is_zeroed(self, tensor: Tensor, real_rows: Tensor | None) -> bool:
        return real_rows is self.real_rows and any(tensor is each for each in self.zeroed)


_padding = _Padding()


# The registry does not follow aliases, and this alias is the name that gets called.
@hook(f"{_TOPK}.biased_grouped_topk", GATE, replaces_aiter=True)
def grouped_gate(
    hidden_states: Tensor,
    gating_output: Tensor,
    correction_bias: Tensor,
    topk: int,
    renormalize: bool,
    num_expert_group: int | None = None,
    topk_group: int | None = None,
    num_fused_shared_experts: int = 0,
    routed_scaling_factor: float | None = None,
    apply_routed_scaling_factor_on_output: bool | None = False,
    dp_pad_rows: Any = None,
) -> Any:
    if correction_bias.dim() != 1 or not num_expert_group or not topk_group or num_fused_shared_experts > 1:
        return None
    if dp_pad_rows is not None or routed_scaling_factor == 0 or not GATE.holds(gating_output.dtype):
        return None
    factor = routed_scaling_factor or 1.0
    scale, shared_weight = (
        (factor, 1.0) if apply_routed_scaling_factor_on_output or server.uses_aiter else (1.0, 1 / factor)
    )
    weights, ids = (
        gating_output.new_empty((len(gating_output), topk), dtype=dtype)
        for dtype in (torch.float32, torch.int32)
    )
    torch.ops.sglk.grouped_topk_sigmoid.default(
        weights,
        ids,
        gating_output,
        correction_bias.float(),
        num_expert_group,
        topk_group,
        renormalize,
        scale,
        num_fused_shared_experts,
        shared_weight,
        _padding.real_rows,
    )
    _padding.zeroed = () if _padding.real_rows is None else (weights, ids)
    return weights, ids


@hook(
    f"{_TOPK}.select_experts",
    GATE,
    relies_on=[f"{_TOPK}.select_experts", f"{_TOPK}._post_process_topk_ids"],
    replaces_aiter=True,
    is_scope=True,
)
@contextlib.contextmanager
def select_experts(
    hidden_states: Tensor,
    router_logits: Tensor,
    topk_config: Any,
    *,
    layer_id: int | None = None,
    num_token_non_padded: Tensor | None = None,
    expert_location_dispatch_info: Any = None,
    dynamic_expert_bias: Tensor | None = None,
    router_logits_partials: Tensor | None = None,
) -> Iterator[None]:
    """Tells the gate about padding, which saves two launches."""
    is_count = num_token_non_padded is not None and num_token_non_padded.dtype == torch.int32
    if is_count and not any(
        is_switched_on(f"SGLANG_SIMULATE_{kind}_EXPERTS") for kind in ("UNIFORM", "ROUND_ROBIN")
    ):
        _padding.real_rows = num_token_non_padded
    try:
        yield
    finally:
        _padding.real_rows, _padding.zeroed = None, ()


@hook(f"{_TOPK}._mask_topk_ids_padded_region", GATE, replaces_aiter=True)
def mask_ids(topk_ids: Tensor, num_token_non_padded: Tensor | None = None, fill_value: int = -1) -> Any:
    return DONE if fill_value == 0 and _padding.is_zeroed(topk_ids, num_token_non_padded) else None


@hook(f"{_TOPK}._zero_topk_weights_padded_region", GATE, replaces_aiter=True)
def zero_weights(topk_weights: Tensor, num_token_non_padded: Tensor | None = None) -> Any:
    return DONE if _padding.is_zeroed(topk_weights, num_token_non_padded) else None


@hook("srt.layers.moe.moe_runner.triton_utils.fused_moe.moe_combine_topk", SUM, replaces_aiter=True)
def combine(
    intermediate_cache3: Tensor,
    out_hidden_states: Tensor,
    routed_scaling_factor: float | None,
    no_combine: bool = False,
    use_fused_moe_sum_all_reduce: bool = False,
    out_slice: Tensor | None = None,
    _use_intermediate: bool = True,
) -> Any:
    if (
        no_combine
        or use_fused_moe_sum_all_reduce
        or not _use_intermediate
        or not SUM.holds(out_hidden_states.dtype)
    ):
        return None
    is_unscaled = routed_scaling_factor is None or server.uses_aiter  # AITER's gate has applied the factor
    ops.moe_sum_reduce.default(
        intermediate_cache3, out_hidden_states, 1.0 if is_unscaled else routed_scaling_factor
    )
    return out_hidden_states
