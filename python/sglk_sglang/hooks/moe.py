"""The grouped gate, and the sum over experts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from sglk_sglang._agreement import expect_agreement
from sglk_sglang._hook import Hook
from sglk_sglang._machine import environment
from sglk_sglang._model import Model
from sglk_sglang._refusal import attempt, expect
from sglk_sglang._seam import with_parts
from sglk_sglang._sglang import sglang
from sglk_sglang._trial import Sides, Trial

_TOPK = "srt.layers.moe.topk"


def _expect_same_experts(ours: Any, theirs: Any) -> None:
    """In any order."""
    by_id = [
        (weights.gather(1, ids.long().argsort()), ids.sort().values) for weights, ids, *_ in (ours, theirs)
    ]
    expect_agreement(by_id[0], by_id[1])


class GroupedGate(Hook):
    title = "grouped gate"
    family = "moe"
    target = f"{_TOPK}.biased_grouped_topk"
    replaces_aiter = True

    @classmethod
    def layers(cls, model: Model) -> list[Any]:
        gates = model.modules_of("TopK")
        return [
            each
            for each in gates
            if each.topk_config.use_grouped_topk and each.topk_config.correction_bias is not None
        ]

    def key(self) -> object:
        config = self.layer.topk_config
        return len(config.correction_bias), config.top_k, config.num_expert_group, config.topk_group

    def run(
        self,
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
        real_rows: Tensor | None = None,  # ours alone
    ) -> Any:
        expect(
            num_expert_group and topk_group and routed_scaling_factor != 0, "it has no groups, or no factor"
        )
        factor = routed_scaling_factor or 1.0
        is_scaled = apply_routed_scaling_factor_on_output or self.model.uses_aiter  # as by AITER's gate
        scale, shared_weight = (factor, 1.0) if is_scaled else (1.0, 1 / factor)
        expect(num_fused_shared_experts <= 1, "it has several shared experts")
        shape = len(gating_output), topk
        weights, ids = (gating_output.new_empty(shape, dtype=dtype) for dtype in (torch.float32, torch.int32))
        attempt(
            torch.ops.sglk.grouped_topk_sigmoid.default,
            *(
                weights,
                ids,
                gating_output,
                correction_bias.float(),
                num_expert_group,
                topk_group,
                renormalize,
            ),
            *(scale, num_fused_shared_experts, shared_weight, real_rows),
        )
        return weights, ids

    def settings(self, config: Any) -> dict[str, Any]:
        """As `select_experts` passes them. With AITER, SGLang appends the shared expert itself."""
        appended = config.num_shared_topk_slots if self.model.uses_aiter else 0
        same = (
            "renormalize",
            "num_expert_group",
            "topk_group",
            "routed_scaling_factor",
            "apply_routed_scaling_factor_on_output",
        )
        counts = {
            "topk": config.top_k - appended,
            "num_fused_shared_experts": config.num_shared_topk_slots - appended,
        }
        return {name: getattr(config, name) for name in same} | counts

    def inputs(self, rows: int) -> tuple[Tensor, Tensor, Tensor]:
        """Hidden states, logits and a bias. In float32, two scores are hardly ever within rounding."""
        experts = len(self.layer.topk_config.correction_bias)
        logits, bias = (
            self.model.random(*shape, dtype=torch.float32) for shape in ((rows, experts), (experts,))
        )
        return self.model.random(rows, 8), logits, bias / 10

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        tensors = dict(zip(("hidden_states", "gating_output", "correction_bias"), self.inputs(rows)))
        yield replace(
            sides.on(**tensors, **self.settings(self.layer.topk_config)), compare=_expect_same_experts
        )


class PaddedGate(GroupedGate):
    """Where a graph pads its batch, the gate zeroes those rows too, which saves two launches."""

    title = "grouped gate with padding"
    target = f"{_TOPK}.select_experts"
    assumes = (target, f"{_TOPK}._post_process_topk_ids")

    @classmethod
    def layers(cls, model: Model) -> list[Any]:
        gates = super().layers(model)
        return (
            gates
            if gates and sglang("srt.model_executor.forward_batch_info.enable_num_token_non_padded")()
            else []
        )

    def __init__(self, layer: Any, model: Model) -> None:
        super().__init__(layer, model)
        self.topk = sglang(_TOPK)
        expect(not model.uses_aiter, "AITER is on")
        for kind in "UNIFORM", "ROUND_ROBIN":
            expect(not environment(f"SGLANG_SIMULATE_{kind}_EXPERTS"), "routing is simulated")

    def run(  # type: ignore[override]
        self,
        hidden_states: Tensor,
        router_logits: Tensor,
        topk_config: Any,
        layer_id: int | None = None,
        num_token_non_padded: Tensor | None = None,
        expert_location_dispatch_info: Any = None,
    ) -> Any:
        config, topk, info = topk_config, self.topk, expert_location_dispatch_info
        expect(num_token_non_padded is not None, "the batch has no padding")
        expect(config.use_grouped_topk and config.correction_bias is not None, "it is another kind of gate")
        expect(
            not topk.has_per_rank_fused_shared_slots(config.num_shared_topk_slots),
            "ranks have shared experts",
        )
        expect(info is None or info.ep_dispatch_algorithm != "fake", "routing is simulated")
        weights, ids = super().run(
            hidden_states,
            router_logits,
            config.correction_bias,
            **self.settings(config),
            real_rows=num_token_non_padded,
        )
        ids, weights, recorded = topk._post_process_topk_ids(
            ids, weights, config, router_logits, layer_id, expert_location_dispatch_info=info
        )
        if recorded is not None:
            topk.get_global_expert_distribution_recorder().on_select_experts(topk_ids=recorded)
        return topk.StandardTopKOutput(weights, ids, router_logits)

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        hidden_states, logits, bias = self.inputs(rows)
        trial = sides.on(
            hidden_states=hidden_states,
            router_logits=logits,
            topk_config=with_parts(self.layer.topk_config, correction_bias=bias),
            layer_id=self.layer.layer_id,
            num_token_non_padded=torch.tensor([1 + rows // 2], dtype=torch.int32, device="cuda"),
        )
        yield replace(trial, compare=_expect_same_experts)


class ExpertSum(Hook):
    title = "sum over experts"
    family = "moe"
    target = "srt.layers.moe.moe_runner.triton_utils.fused_moe.moe_combine_topk"
    replaces_aiter = True

    @classmethod
    def layers(cls, model: Model) -> list[Any]:
        """Packed experts add up by themselves."""
        return [each for each in model.modules_of("FusedMoE") if "apply" not in vars(each.quant_method)]

    def key(self) -> object:
        return self.layer.top_k, self.layer.hidden_size

    def run(
        self,
        intermediate_cache3: Tensor,
        out_hidden_states: Tensor,
        routed_scaling_factor: float | None,
        out_slice: Tensor | None = None,
    ) -> Tensor:
        expect(out_hidden_states.dtype == self.model.dtype, "the sum is not of the model's dtype")
        is_unscaled = (
            routed_scaling_factor is None or self.model.uses_aiter
        )  # AITER's gate applied the factor
        factor = 1.0 if is_unscaled else routed_scaling_factor
        attempt(torch.ops.sgl_kernel.moe_sum_reduce.default, intermediate_cache3, out_hidden_states, factor)
        return out_hidden_states

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        parts, out = (
            self.model.random(rows, self.layer.top_k, self.layer.hidden_size),
            self.model.random(rows, self.layer.hidden_size),
        )
        for factor in None, 2.5:
            yield sides.on(intermediate_cache3=parts, out_hidden_states=out, routed_scaling_factor=factor)


HOOKS: list[type[Hook]] = [GroupedGate, PaddedGate, ExpertSum]
