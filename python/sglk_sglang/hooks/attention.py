"""Between the QKV projection and attention: the heads' norms, RoPE, and the store to the KV cache."""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from sglk_sglang._hook import DONE, Hook, hook_into
from sglk_sglang._proof import HALVES, Proof
from sglk_sglang._server import server, sglang
from sglk_sglang.hooks.norm import is_plain_norm

HOOKS: list[Hook] = []
hook = hook_into(HOOKS, "fused")

QK = Proof(
    "fused.qk_store",
    lambda dtype: [
        (5, 5, 2, True, dtype, 128, dtype),
        (3, 2, 1, False, server.fp8 or dtype, 64, dtype),
        (2, 1, 1, True, dtype, 256, dtype),
    ],
    ["qk_norm_rope_store.{}.*"],
    HALVES,
)

Step = dict[str, Any]  # arguments of `qk_norm_rope_store`

_ROPE = "srt.layers.rotary_embedding.base.RotaryEmbedding"
_POOL = "srt.mem_cache.memory_pool.MHATokenToKVPool"
_FUSED_STORE = "srt.layers.attention.fused_set_kv_buffer"
_HEAD_SIZES = (64, 128, 256)


def _run(q: Tensor | None, k: Tensor, head_dim: int, *steps: Step) -> None:
    arguments = {name: value for step in steps for name, value in step.items()}
    heads = [None if x is None else x.view(len(k), -1, head_dim) for x in (q, k)]
    torch.ops.sglk.qk_norm_rope_store.default(*heads, **arguments)


def _takes(x: Tensor, head_dim: int) -> bool:
    return head_dim in _HEAD_SIZES and len(x) > 0 and QK.holds(x.dtype)


def _norm_step(q_norm: Any, k_norm: Any) -> Step | None:
    plain = sglang("srt.layers.layernorm.RMSNorm")
    if not all(type(norm) is plain and is_plain_norm(norm) for norm in (q_norm, k_norm)):
        return None
    if q_norm.variance_epsilon != k_norm.variance_epsilon:
        return None
    return {"q_weight": q_norm.weight.data, "k_weight": k_norm.weight.data, "eps": q_norm.variance_epsilon}


def _is_plain_rope(rope: Any) -> bool:
    """Subclasses that only fill the table otherwise, as for Llama 3 and YaRN, count too."""
    base = sglang(_ROPE)
    methods = ("forward", "forward_native", "forward_cuda", "forward_hip")
    return (
        isinstance(rope, base)
        and all(getattr(type(rope), name, None) is getattr(base, name, None) for name in methods)
        and rope._forward_method in (None, rope.forward_cuda)
    )


def _rope_step(rope: Any, positions: Tensor) -> Step | None:
    table = rope.cos_sin_cache
    if (
        positions.dim() != 1
        or positions.dtype != torch.int64
        or table.dtype != torch.float32
        or not table.is_cuda
    ):
        return None
    return {"positions": positions, "cos_sin_cache": table, "is_neox": rope.is_neox_style}


def _store_step(
    v: Tensor, slots: Tensor, k_cache: Tensor, v_cache: Tensor, k_scale: Any, v_scale: Any
) -> Step | None:
    if k_cache.shape[1:] != v.shape[1:]:
        return None
    if k_cache.dtype == v.dtype:
        k_scale = v_scale = None
    elif k_cache.dtype != server.fp8:
        return None
    if slots.dtype != torch.int64 or not all(
        scale is None or isinstance(scale, Tensor) for scale in (k_scale, v_scale)
    ):
        return None
    return {
        "v": v,
        "slots": slots,
        "k_cache": k_cache,
        "v_cache": v_cache,
        "k_scale": k_scale,
        "v_scale": v_scale,
    }


def _paged_store_step(given: Any) -> Step | None:
    """From what SGLang hands to its own fused RoPE, with caches of [pages, page_size, heads, head_dim]."""
    known = {"v", "k_scale", "v_scale", "key_cache", "value_cache", "slot_mapping", "swa_slot_mapping"}
    if not isinstance(given, dict) or given.keys() != known or given["swa_slot_mapping"] is not None:
        return None
    caches = given["key_cache"], given["value_cache"]
    if any(cache.dim() != 4 or cache.stride(0) != cache.shape[1] * cache.stride(1) for cache in caches):
        return None
    k_cache, v_cache = (cache.view(-1, *cache.shape[2:]) for cache in caches)
    return _store_step(
        given["v"], given["slot_mapping"], k_cache, v_cache, given["k_scale"], given["v_scale"]
    )


def _is_plain_pool(pool: Any) -> bool:
    return (
        type(pool) is sglang(_POOL)
        and pool.dtype in (*HALVES, server.fp8)
        and not (
            pool.is_quantized_kv_cache
            or pool.use_hnd
            or pool.kv_cache_layout == "vectorized_5d"
            or pool.requires_physical_write_loc
        )
    )


@hook("srt.layers.qk_norm.apply_qk_norm", QK)
def qk_norm(
    q: Tensor,
    k: Tensor,
    q_norm: Any,
    k_norm: Any,
    head_dim: int,
    alt_stream: Any = None,
    allow_inplace: bool = True,
) -> Any:
    norm = _norm_step(q_norm, k_norm)
    if not (norm and allow_inplace and _takes(k, head_dim)):
        return None
    _run(q, k, head_dim, norm)
    return q, k


@hook("srt.layers.qk_norm.apply_qk_norm_rope", QK)
def qk_norm_rope(
    q: Tensor,
    k: Tensor,
    q_norm: Any,
    k_norm: Any,
    rotary_emb: Any,
    positions: Tensor,
    head_dim: int,
    alt_stream: Any = None,
    use_jit: bool = False,
) -> Any:
    if not (_is_plain_rope(rotary_emb) and rotary_emb.head_size == head_dim and _takes(k, head_dim)):
        return None
    norm, rope = _norm_step(q_norm, k_norm), _rope_step(rotary_emb, positions)
    if not (norm and rope):
        return None
    _run(q, k, head_dim, norm, rope)
    return q, k


@hook("srt.layers.qk_norm.can_use_jit_qk_norm_rope", QK)
def needs_no_jit(q_norm: Any, k_norm: Any, rotary_emb: Any, head_dim: int, dtype: torch.dtype) -> Any:
    """SGLang would run hipcc here, for a kernel that the hook above replaces."""
    return False if head_dim in _HEAD_SIZES and not server.compiles and QK.holds(dtype) else None


@hook(f"{_ROPE}.forward_cuda", QK)
def rope_and_store(
    layer: Any,
    positions: Tensor,
    query: Tensor,
    key: Tensor,
    offsets: Tensor | None = None,
    fused_set_kv_buffer_arg: Any = None,
) -> Any:
    if fused_set_kv_buffer_arg is None or offsets is not None or not _takes(key, layer.head_size):
        return None
    rope, store = _rope_step(layer, positions), _paged_store_step(fused_set_kv_buffer_arg)
    if not (rope and store):
        return None
    _run(query, key, layer.head_size, rope, store)
    return query.view(len(key), -1), key.view(len(key), -1, layer.head_size)


@hook(f"{_POOL}.set_kv_buffer", QK, relies_on=[f"{_POOL}.set_kv_buffer", f"{_POOL}._store_kv_layer"])
def set_kv_buffer(
    pool: Any,
    layer: Any,
    loc_info: Any,
    cache_k: Tensor,
    cache_v: Tensor,
    k_scale: Any = None,
    v_scale: Any = None,
    layer_id_override: int | None = None,
    dcp_kv_mask: Tensor | None = None,
) -> Any:
    if (
        dcp_kv_mask is not None
        or not _is_plain_pool(pool)
        or cache_k.dim() != 3
        or not _takes(cache_k, pool.head_dim)
    ):
        return None
    index = (layer.layer_id if layer_id_override is None else layer_id_override) - pool.start_layer
    slots = sglang("srt.mem_cache.memory_pool.unwrap_write_loc")(loc_info)[0]
    k_cache, v_cache = (buffers[index].view(pool.dtype) for buffers in (pool.k_buffer, pool.v_buffer))
    store = _store_step(cache_v, slots, k_cache, v_cache, k_scale, v_scale)
    if not store:
        return None
    _run(None, cache_k, pool.head_dim, store)
    return DONE


def _can_store_for(attention: Any, pool: Any, dtype: torch.dtype) -> bool:
    """The backend owns the cache's encoding, and only some undo a scale."""
    if pool.dtype != server.fp8 or attention.k_scale is None:
        return pool.dtype in (dtype, server.fp8)
    backend = sglang("srt.model_executor.forward_context.get_attn_backend")()
    return type(backend).__name__ in ("TritonAttnBackend", "AiterAttnBackend")


def _attend(layer: Any, q: Tensor, k: Tensor, v: Tensor, forward_batch: Any) -> Any:
    return layer.o_proj(layer.attn(q, k, v, forward_batch, save_kv_cache=False))[0]


def _hook_attention(model: str, has_norms: bool, *helpers: str, **options: bool) -> None:
    """All three steps in one launch, for an attention layer that is exactly of this class."""
    path = f"srt.models.{model}"
    relied_on = [f"{path}.{name}" for name in ("forward", "forward_prepare_native", *helpers)]
    relied_on += [
        "srt.layers.radix_attention.RadixAttention.forward",
        f"{_FUSED_STORE}.create_fused_set_kv_buffer_arg",
    ]

    @hook(f"{path}.forward", QK, relies_on=relied_on, **options)
    def forward(layer: Any, positions: Tensor, hidden_states: Any, forward_batch: Any) -> Any:
        attention, fused_store = layer.attn, sglang(_FUSED_STORE)
        if not (
            type(layer) is sglang(path)
            and layer.head_dim in _HEAD_SIZES
            and QK.holds(layer.qkv_proj.params_dtype)
            and _is_plain_rope(layer.rotary_emb)
            and attention.allow_fused_kv_store
            and attention.rope_output_dtype is None
            and positions.shape == forward_batch.out_cache_loc.shape
            and len(positions) > 0
            and _is_plain_pool(fused_store.get_token_to_kv_pool())
            and fused_store.enable_fused_set_kv_buffer(forward_batch)
            and not fused_store.is_cp_active(forward_batch)
            and _can_store_for(attention, fused_store.get_token_to_kv_pool(), layer.qkv_proj.params_dtype)
        ):
            return None
        norm = _norm_step(layer.q_norm, layer.k_norm) if has_norms else {}
        rope = _rope_step(layer.rotary_emb, positions)
        if norm is None or rope is None:
            return None

        q, k, v = layer.qkv_proj(hidden_states)[0].split([layer.q_size, layer.kv_size, layer.kv_size], -1)
        store = _paged_store_step(fused_store.create_fused_set_kv_buffer_arg(v, attention, forward_batch))
        if not store or not QK.holds(k.dtype):
            return None
        _run(q, k, layer.head_dim, norm, rope, store)
        return partial(_attend, layer, q, k, v, forward_batch)


_hook_attention("llama.LlamaAttention", False)
_hook_attention("qwen3.Qwen3Attention", True, replaces_aiter=True)
_hook_attention("qwen3_moe.Qwen3MoeAttention", True, "forward_prepare", "apply_qk_norm_rope", "forward_core")
