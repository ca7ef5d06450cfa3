"""All between the QKV projection and attention in one launch: the heads' norms, RoPE and the KV store."""

import types
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, ClassVar

from torch import Tensor

from sglk_sglang._hook import Hook
from sglk_sglang._model import Model
from sglk_sglang._refusal import Refusal, expect
from sglk_sglang._seam import with_parts
from sglk_sglang._sglang import sglang
from sglk_sglang._trial import Sides, Trial, instance_of
from sglk_sglang.hooks import head_steps as steps

_FUSED_STORE = "srt.layers.attention.fused_set_kv_buffer"

# They divide by a layer's scales as they store, and multiply as they read. Others do neither.
_SCALING_BACKENDS = ("TritonAttnBackend", "AiterAttnBackend")


class LlamaLayer(Hook):
    title = "Llama's RoPE and KV store"
    family = "fused"
    target = "srt.models.llama.LlamaAttention.forward"
    has_norms: ClassVar[bool] = False

    def __init__(self, layer: Any, model: Model) -> None:
        super().__init__(layer, model)
        self.expect_exact_class()
        self.fused_store = sglang(_FUSED_STORE)
        pool, attention, backend = (
            model.runner.token_to_kv_pool,
            layer.attn,
            type(model.runner.attn_backend).__name__,
        )
        steps.expect_heads(layer.head_dim, model)
        steps.expect_plain_rope(layer.rotary_emb)
        steps.expect_plain_pool(pool, model)
        if self.has_norms:
            steps.expect_plain_norms(layer.q_norm, layer.k_norm)
        expect(layer.rotary_emb.rotary_dim % 16 == 0, f"it rotates {layer.rotary_emb.rotary_dim} columns")
        expect(
            attention.allow_fused_kv_store and attention.rope_output_dtype is None,
            "the model stores otherwise",
        )
        self.is_scaled = pool.dtype == model.fp8 and attention.k_scale is not None
        expect(
            not self.is_scaled or backend in _SCALING_BACKENDS, f"{backend} may ignore the KV cache's scales"
        )

    def key(self) -> object:
        return self.layer.q_size, self.layer.kv_size, self.is_scaled, steps.rope_key(self.layer.rotary_emb)

    def run(self, positions: Tensor, hidden_states: Any, forward_batch: Any) -> Any:
        layer, fused_store = self.layer, self.fused_store
        expect(
            len(positions) > 0 and positions.shape == forward_batch.out_cache_loc.shape,
            "tokens and slots differ",
        )
        may_store = fused_store.enable_fused_set_kv_buffer(forward_batch) and not fused_store.is_cp_active(
            forward_batch
        )
        expect(may_store, "ranks share the context")

        projected = layer.qkv_proj(hidden_states)
        q, k, v = projected[0].split([layer.q_size, layer.kv_size, layer.kv_size], -1)
        try:
            store = steps.paged_store_step(
                fused_store.create_fused_set_kv_buffer_arg(v, layer.attn, forward_batch)
            )
            norm = steps.norm_step(layer.q_norm, layer.k_norm) if self.has_norms else {}
            steps.run_steps(q, k, layer.head_dim, norm, steps.rope_step(layer.rotary_emb, positions), store)
        except Refusal:  # SGLang goes on from the projection in hand
            twin = with_parts(layer, qkv_proj=lambda _: projected)
            return type(layer).forward(twin, positions, hidden_states, forward_batch)
        return layer.o_proj(layer.attn(q, k, v, forward_batch, save_kv_cache=False))[0]

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        """The projections pass their input on, and the backend returns what it was given."""
        layer, batches = self.layer, sglang("srt.model_executor.forward_batch_info")
        pool, slots = steps.scratch_pool(self.model.runner.token_to_kv_pool, rows)
        mode = batches.ForwardMode.DECODE if rows == 1 else batches.ForwardMode.EXTEND
        # Where SGLang has a fused store of its own, that judges the single row, and its plain one the others.
        attention = with_parts(layer.attn, allow_fused_kv_store=rows == 1)
        projections = {"qkv_proj": lambda x: (x.clone(), None), "o_proj": lambda x: (x, None)}
        trial = sides.with_parts(attn=attention, **projections).on(
            positions=steps.random_positions(layer.rotary_emb, rows),
            hidden_states=self.model.random(rows, layer.q_size + 2 * layer.kv_size),
            forward_batch=instance_of(
                batches.ForwardBatch, forward_mode=mode, batch_size=1, out_cache_loc=slots
            ),
        )

        def attend(q: Tensor, k: Tensor, v: Tensor, attention: Any, batch: Any, save_kv_cache: bool) -> Any:
            if save_kv_cache:
                scales = (attention.k_scale, attention.v_scale) if self.is_scaled else ()
                pool.set_kv_buffer(attention, batch.out_cache_loc, k.clone(), v.clone(), *scales)
            return q.view(rows, -1), k, v

        contexts = sglang("srt.model_executor.forward_context")
        backend = types.SimpleNamespace(token_to_kv_pool=pool, forward=attend)
        with contexts.forward_context(contexts.ForwardContext(backend)):
            yield replace(trial, watched={**trial.watched, **steps.caches_of(pool)})


class Qwen2Layer(LlamaLayer):
    title = "Qwen2's RoPE and KV store"
    target = "srt.models.qwen2.Qwen2Attention.forward"


class Qwen3Layer(LlamaLayer):
    title = "Qwen3's norms, RoPE and KV store"
    target = "srt.models.qwen3.Qwen3Attention.forward"
    replaces_aiter = True
    has_norms = True


class Qwen3MoeLayer(LlamaLayer):
    title = "Qwen3-MoE's norms, RoPE and KV store"
    target = "srt.models.qwen3_moe.Qwen3MoeAttention.forward"
    has_norms = True


HOOKS: list[type[Hook]] = [LlamaLayer, Qwen2Layer, Qwen3Layer, Qwen3MoeLayer]
