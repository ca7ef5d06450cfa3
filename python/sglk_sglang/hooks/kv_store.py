"""The store to the KV cache, alone or with RoPE."""

import types
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from sglk_sglang._hook import Hook
from sglk_sglang._model import Model
from sglk_sglang._refusal import expect
from sglk_sglang._sglang import is_a, sglang
from sglk_sglang._trial import Sides, Trial
from sglk_sglang.hooks import head_steps as steps


def _scales() -> dict[str, Tensor]:
    return {"k_scale": torch.tensor(0.05, device="cuda"), "v_scale": torch.tensor(0.02, device="cuda")}


class Store(Hook):
    title = "KV store"
    family = "fused"
    target = f"{steps.POOL}.set_kv_buffer"

    @classmethod
    def layers(cls, model: Model) -> list[Any]:
        """A hybrid model's pool holds others."""
        pool = model.runner.token_to_kv_pool
        parts = {id(each): each for each in (pool, *vars(pool).values())}
        return [each for each in parts.values() if is_a(each, "MHATokenToKVPool") and each.layer_num > 0]

    def __init__(self, layer: Any, model: Model) -> None:
        super().__init__(layer, model)
        steps.expect_heads(layer.head_dim, model, range(8, 513, 8))
        steps.expect_plain_pool(layer, model)
        self.unwrap = sglang("srt.mem_cache.memory_pool.unwrap_write_loc")

    def key(self) -> object:
        return self.layer.head_num, self.layer.head_dim, self.layer.dtype

    def run(
        self,
        layer: Any,
        loc_info: Any,
        cache_k: Tensor,
        cache_v: Tensor,
        k_scale: Any = None,
        v_scale: Any = None,
        layer_id_override: int | None = None,
    ) -> None:
        pool = self.layer
        expect(cache_k.dtype == self.model.dtype and cache_k.dim() == 3, "the keys are not the model's heads")
        index = (layer.layer_id if layer_id_override is None else layer_id_override) - pool.start_layer
        k_cache, v_cache = (buffers[index].view(pool.dtype) for buffers in (pool.k_buffer, pool.v_buffer))
        store = steps.store_step(cache_v, self.unwrap(loc_info)[0], k_cache, v_cache, k_scale, v_scale)
        steps.run_steps(None, cache_k, pool.head_dim, store)

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        pool, slots = steps.scratch_pool(self.layer, rows)
        k, v = self.model.random(2, rows, pool.head_num, pool.head_dim)
        layer = types.SimpleNamespace(layer_id=pool.start_layer)
        for scales in {}, _scales():
            trial = sides.with_parts(**vars(pool)).on(
                layer=layer, loc_info=slots, cache_k=k, cache_v=v, **scales
            )
            # SGLang divides them by their scales in place, so a backend that needs them again passes copies.
            yield replace(
                trial, watched={**trial.watched, **steps.caches_of(pool)}, scratch=("cache_k", "cache_v")
            )


class RopeAndStore(Hook):
    title = "RoPE with the KV store"
    family = "fused"
    target = f"{steps.ROPE}.forward_cuda"

    @classmethod
    def layers(cls, model: Model) -> list[Any]:
        """A model that gives its RoPE to the attention layer has that layer store through it."""
        ropes = (getattr(attention, "rotary_emb", None) for attention in model.modules_of("RadixAttention"))
        return [rope for rope in dict.fromkeys(ropes) if rope is not None]

    def __init__(self, layer: Any, model: Model) -> None:
        super().__init__(layer, model)
        steps.expect_plain_rope(layer)
        steps.expect_heads(layer.head_size, model)
        self.cache_dtype = model.runner.token_to_kv_pool.dtype
        expect(self.cache_dtype in (model.dtype, model.fp8), f"the KV cache is {self.cache_dtype}")

    def key(self) -> object:
        return steps.rope_key(self.layer)

    def run(self, positions: Tensor, query: Tensor, key: Tensor, fused_set_kv_buffer_arg: Any = None) -> Any:
        expect(fused_set_kv_buffer_arg is not None, "nothing is to be stored")
        expect(key.dtype == self.model.dtype, "the keys are not of the model's dtype")
        size, store = self.layer.head_size, steps.paged_store_step(fused_set_kv_buffer_arg)
        steps.run_steps(query, key, size, steps.rope_step(self.layer, positions), store)
        return query.view(len(key), -1), key.view(len(key), -1, size)

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        if rows > 1:  # `Store` judges the kernel for many
            return
        rows = 3
        size, is_scaled = self.layer.head_size, self.cache_dtype != self.model.dtype
        query, key, v = self.model.random(3, rows, size)
        caches = torch.zeros(2, rows + 1, 1, 1, size, device="cuda").to(self.cache_dtype)
        store = {
            "v": v.view(rows, 1, size),
            "key_cache": caches[0],
            "value_cache": caches[1],
            "swa_slot_mapping": None,
        }
        store |= {"slot_mapping": 1 + torch.randperm(rows, device="cuda")}
        store |= _scales() if is_scaled else dict.fromkeys(_scales())
        positions = steps.random_positions(self.layer, rows)
        yield sides.on(positions=positions, query=query, key=key, fused_set_kv_buffer_arg=store)


HOOKS: list[type[Hook]] = [Store, RopeAndStore]
