"""A layer of experts with packed weights."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sglk._cases.linear import SILU, Plain, dequantized, gated
from sglk._tuning.clock import rotation
from sglk._tuning.problem import Launches, Workload
from sglk_sglang._agreement import expect_agreement
from sglk_sglang._model import Model
from sglk_sglang._refusal import expect
from sglk_sglang._sglang import sglang
from sglk_sglang._trial import Comparison
from sglk_sglang.packing.layouts import Stacks
from sglk_sglang.packing.slices import pack, pack_plain

_JUDGED_TOKENS = 2  # the last ones
_MOST_TUNED_TOKENS, _PREFILL_TOKENS = 256, 512


def _activation_of(config: Any) -> tuple[float, float, float]:
    expect(
        config.activation == "silu" and config.is_gated,
        f"its activation is {config.activation}, not gated SiLU",
    )
    others = ("gemm1_beta", "swiglu_limit", "no_combine", "no_combine_rows", "apply_router_weight_on_input")
    for name in others + ("gemm1_clamp_limit",) * (config.gemm1_alpha is None):
        expect(not getattr(config, name, None), f"it has `{name}`")
    if config.gemm1_alpha is None:
        return SILU
    return config.gemm1_alpha, config.gemm1_clamp_limit or math.inf, 1.0


def _expect_plain_dispatch(layer: Any, model: Model) -> None:
    dispatcher, arguments = type(layer.dispatcher).__name__, model.arguments
    expect(dispatcher == "StandardDispatcher", f"it has a {dispatcher}, and not the standard one")
    expect(layer.runner_backend.is_triton(), f"its runner is {layer.runner_backend.value}, and not Triton's")
    expect(not (arguments.enable_lora or arguments.lora_paths), "LoRA is on, and may reach into experts")
    expect(not arguments.enable_eplb, "--enable-eplb moves experts")


class PackedExperts:
    def __init__(self, layer: Any, stacks: Stacks, model: Model) -> None:
        """Raises `Refusal` if the operator does not compute what the layer does."""
        config = layer.moe_runner_config
        _expect_plain_dispatch(layer, model)
        self.layer, self._model, self._stacks = layer, model, stacks
        self._activation = _activation_of(config)
        self._is_interleaved = config.gemm1_alpha is not None and config.gate_up_interleaved
        # With AITER on, the gate has applied it.
        self._factor = (
            1.0 if model.uses_aiter or config.routed_scaling_factor is None else config.routed_scaling_factor
        )
        self._combine_input = sglang("srt.layers.moe.token_dispatcher.standard.StandardCombineInput")

        up_bias, down_bias = (getattr(layer, f"{name}_weight_bias", None) for name in ("w13", "w2"))
        self._biases = [
            None if up_bias is None else self._gate_first(up_bias.data).to(model.dtype),
            None if down_bias is None else down_bias.data.to(model.dtype),
        ]
        samples = [pack_plain(read(slice(0, 1))) for read in (self._read_gate_up, stacks.read_down)]
        self.key = stacks.count, *(each.shape for each in samples), self._activation, layer.top_k

    def _gate_first(self, part: Tensor) -> Tensor:
        return torch.cat([part[:, 0::2], part[:, 1::2]], 1) if self._is_interleaved else part

    def _read_gate_up(self, experts: slice) -> Plain:
        codes, scales, zeros = self._stacks.read_gate_up(experts)
        return (
            self._gate_first(codes),
            self._gate_first(scales),
            zeros if zeros is None else self._gate_first(zeros),
        )

    def pack(self) -> None:
        self._weights = [
            pack(read, self._stacks.count, 1) for read in (self._read_gate_up, self._stacks.read_down)
        ]

    def unpack(self) -> None:
        del self._weights

    def take_over(self) -> None:
        del self._stacks
        for name, parameter in self.layer.named_parameters(recurse=False):
            if name.startswith(("w13_", "w2_")):
                parameter.data = parameter.new_empty(0)
        self.layer.quant_method.apply = self.apply
        self.layer.quant_method.process_weights_after_loading = lambda _: None

    def apply(self, layer: Any, dispatch_output: Any) -> Any:
        routing = dispatch_output.topk_output
        out = self._run(dispatch_output.hidden_states, routing.topk_ids, routing.topk_weights)
        return self._combine_input(hidden_states=out)

    def _run(self, x: Tensor, ids: Tensor, weights: Tensor) -> Tensor:
        x = x.contiguous()
        out, routing = torch.empty_like(x), (ids.int().contiguous(), weights.float().contiguous())
        torch.ops.sglk.experts.default(
            out, x, *self._weights, *self._biases, *routing, *self._activation, self._factor
        )
        return out

    def _random_inputs(self, tokens: int) -> tuple[Tensor, Tensor, Tensor]:
        """Under expert parallelism, the other ranks' experts are absent."""
        scores = self._model.random(tokens, self.layer.num_experts, dtype=torch.float32)
        scores[-1, 0] += 10  # so that one of this rank's is judged
        weights, ids = scores.topk(self.layer.top_k)
        return self._model.random(tokens, self.layer.hidden_size), ids.int(), weights.sigmoid()

    def _by_formula(self, x: Tensor, expert: int) -> Tensor:
        def product(input: Tensor, plain: Plain, bias: Tensor | None) -> Tensor:
            return dequantized(*plain)[0] @ input + (0 if bias is None else bias[expert])

        own = slice(expert, expert + 1)
        inner = gated(product(x.float(), self._read_gate_up(own), self._biases[0]), *self._activation)
        return product(inner, self._stacks.read_down(own), self._biases[1])

    def trials(self, rows: int) -> Iterator[Comparison]:
        x, ids, weights = self._random_inputs(rows)

        def by_formula() -> Tensor:
            total = torch.zeros_like(x[-_JUDGED_TOKENS:], dtype=torch.float32)
            for token in range(-len(total), 0):
                for expert, weight in zip(ids[token].tolist(), weights[token]):
                    if expert < self._stacks.count:
                        total[token] += self._factor * weight * self._by_formula(x[token], expert)
            return total.to(x.dtype)

        yield Comparison(
            by_formula,
            lambda: self._run(x, ids, weights)[-_JUDGED_TOKENS:],
            compare=partial(expect_agreement, judge="the formula"),
        )

    def workloads(self, alike: Sequence["PackedExperts"]) -> Iterator[tuple[int, Workload]]:
        def draw(tokens: int) -> Launches:
            share = min(tokens * self.layer.top_k / self.layer.num_experts, 1)
            layers = rotation(len(alike), int(share * sum(each.nbytes for each in self._weights)))
            inputs = self._random_inputs(tokens)
            return Launches([partial(alike[index]._run, *inputs) for index in layers])

        for tokens in (
            *self._model.batch_sizes(_MOST_TUNED_TOKENS, self._model.draft_tokens),
            _PREFILL_TOKENS,
        ):
            yield tokens, Workload(partial(draw, tokens))
