"""The three steps of `qk_norm_rope_store`, from SGLang's layers. Several hooks combine them."""

from collections.abc import Container
from typing import Any

import torch
from torch import Tensor

from sglk_sglang._hook import HALVES
from sglk_sglang._model import Model
from sglk_sglang._refusal import attempt, expect
from sglk_sglang._seam import Seam, with_parts
from sglk_sglang._sglang import sglang
from sglk_sglang.hooks.norm import expect_plain_norm

Step = dict[str, Any]  # the operator's arguments for it

ROPE = "srt.layers.rotary_embedding.base.RotaryEmbedding"
POOL = "srt.mem_cache.memory_pool.MHATokenToKVPool"


def run_steps(q: Tensor | None, k: Tensor, head_dim: int, *steps: Step) -> None:
    expect(len(k) > 0, "the batch is empty")
    heads = [x if x is None or x.dim() == 3 else x.unflatten(-1, (-1, head_dim)) for x in (q, k)]
    arguments = {name: value for step in steps for name, value in step.items()}
    attempt(torch.ops.sglk.qk_norm_rope_store.default, *heads, **arguments)


def expect_heads(head_dim: int, model: Model, sizes: Container[int] = (64, 128, 256)) -> None:
    expect(model.dtype in HALVES, f"the model is {model.dtype}")
    expect(head_dim in sizes, f"its heads are of {head_dim}")


def expect_plain_norms(q_norm: Any, k_norm: Any) -> None:
    for norm in q_norm, k_norm:
        expect_plain_norm(norm)
    expect(q_norm.variance_epsilon == k_norm.variance_epsilon, "the two norms differ in epsilon")


def norm_step(q_norm: Any, k_norm: Any) -> Step:
    return {"q_weight": q_norm.weight.data, "k_weight": k_norm.weight.data, "eps": q_norm.variance_epsilon}


def expect_plain_rope(rope: Any) -> None:
    """Subclasses that only fill the table otherwise, as for Llama 3 and YaRN, count too."""
    base, methods = sglang(ROPE), ("forward", "forward_native", "forward_cuda", "forward_hip")
    expect(
        isinstance(rope, base)
        and all(getattr(type(rope), name, None) is getattr(base, name, None) for name in methods)
        and Seam(f"{ROPE}.forward_cuda", rope).original() == rope.forward_cuda,
        f"{type(rope).__name__} has a formula of its own",
    )


def rope_step(rope: Any, positions: Tensor) -> Step:
    return {"positions": positions, "cos_sin_cache": rope.cos_sin_cache, "is_neox": rope.is_neox_style}


def rope_key(rope: Any) -> tuple[Any, ...]:
    return type(rope), rope.head_size, rope.rotary_dim, rope.is_neox_style


def random_positions(rope: Any, rows: int) -> Tensor:
    return torch.randint(len(rope.cos_sin_cache), (rows,), device="cuda")


def expect_plain_pool(pool: Any, model: Model) -> None:
    expect(type(pool) is sglang(POOL), f"the KV cache is a {type(pool).__name__}")
    expect(pool.dtype in (model.dtype, model.fp8), f"the KV cache is {pool.dtype}")
    for option in "is_quantized_kv_cache", "use_hnd", "requires_physical_write_loc":
        expect(not getattr(pool, option), f"the KV cache has `{option}`")
    expect(pool.k_buffer[0].dim() == 3, "the KV cache has another layout")
    expect(pool.v_head_dim == pool.head_dim, "keys and values differ in size")


def store_step(
    v: Tensor, slots: Tensor, k_cache: Tensor, v_cache: Tensor, k_scale: Any, v_scale: Any
) -> Step:
    if k_cache.dtype == v.dtype:
        k_scale = v_scale = None
    expect(
        all(each is None or isinstance(each, Tensor) for each in (k_scale, v_scale)), "a scale is a number"
    )
    return {
        "v": v,
        "slots": slots,
        "k_cache": k_cache,
        "v_cache": v_cache,
        "k_scale": k_scale,
        "v_scale": v_scale,
    }


def paged_store_step(given: Any) -> Step:
    """From what SGLang hands to its own fused RoPE, with caches of [pages, page_size, heads, head_dim]."""
    known = {"v", "k_scale", "v_scale", "key_cache", "value_cache", "slot_mapping", "swa_slot_mapping"}
    expect(
        isinstance(given, dict) and given.keys() == known,
        "the store is described in a way that we do not know",
    )
    expect(given["swa_slot_mapping"] is None, "the slots are of a sliding window")
    caches = given["key_cache"], given["value_cache"]
    is_flat = all(
        cache.dim() == 4 and cache.stride(0) == cache.shape[1] * cache.stride(1) for cache in caches
    )
    expect(is_flat, "the KV cache has another layout")
    k_cache, v_cache = (cache.view(-1, *cache.shape[2:]) for cache in caches)
    return store_step(given["v"], given["slot_mapping"], k_cache, v_cache, given["k_scale"], given["v_scale"])


def scratch_pool(pool: Any, rows: int) -> tuple[Any, Tensor]:
    """For trials: a small, empty copy of a pool, whose layers are all one, and a slot for each row."""
    size = (rows // pool.page_size + 2) * pool.page_size
    buffers = {
        name: [getattr(pool, name)[0].new_zeros(size, pool.head_num, pool.head_dim)] * len(pool.k_buffer)
        for name in ("k_buffer", "v_buffer")
    }
    twin = with_parts(pool, size=size - pool.page_size, **buffers)
    for cached in "layer_router", "set_kv_buffer":  # both lead to the real one
        vars(twin).pop(cached, None)
    return twin, 1 + torch.randperm(size - 1, device="cuda")[:rows]


def caches_of(pool: Any) -> dict[str, Tensor]:
    return {
        "the keys' cache": pool.k_buffer[0].view(pool.dtype),
        "the values' cache": pool.v_buffer[0].view(pool.dtype),
    }
