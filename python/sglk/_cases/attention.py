import math
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sglk._cases._case import BF16, F16, I32, I64, SIZE, Call, Case, Code, Family, ladder, size
from sglk._fp8 import OCP, device_fp8


class Layer(NamedTuple):
    query_heads: int
    key_heads: int
    width: int
    logit_cap: float = 0.0
    has_sinks: bool = False
    window: int = -1


LAYERS = {
    "llama": Layer(32, 8, 128),
    "qwen2": Layer(28, 4, 128),
    "qwen3moe": Layer(32, 4, 128),
    "qwen3-tp4": Layer(16, 1, 128),
    "qwen3next": Layer(16, 2, 256),
    "gemma2": Layer(16, 8, 256, logit_cap=50.0),
    "gemma4": Layer(32, 4, 512),
    "gptoss": Layer(64, 8, 64, has_sinks=True),
    "gptoss-window": Layer(64, 8, 64, has_sinks=True, window=127),
    **{f"d{width}": Layer(4, 1, width, logit_cap=30.0, has_sinks=True) for width in (64, 128, 256, 512)},
}


def lengths_of(text: str | int) -> list[int]:
    """From 512, "700,1", "16x4096" or "ragged-8x1024", which has a tenth of that mean to nearly twice it."""
    count, _, mean = str(text).removeprefix("ragged-").partition("x")
    if not mean:
        return [int(each) for each in count.split(",")]
    if not str(text).startswith("ragged-"):
        return [int(mean)] * int(count)
    return [
        round(int(mean) * (0.1 + 1.8 * (i * 37 % int(count) + 0.5) / int(count))) for i in range(int(count))
    ]


def offsets_of(lengths: list[int], dtype: torch.dtype) -> Tensor:
    return torch.tensor([0, *accumulate(lengths)], dtype=dtype)


def attend(
    q: Tensor, k: Tensor, v: Tensor, sees: Tensor, scale: float, logit_cap: float, sinks: Tensor | None
) -> Tensor:
    """One request's `[tokens, heads, width]`, in float32."""
    k, v = (each.repeat_interleave(q.shape[1] // each.shape[1], 1) for each in (k, v))
    scores = scale * torch.einsum("qhd,khd->hqk", q.float(), k)
    scores = logit_cap * (scores / logit_cap).tanh() if logit_cap > 0 else scores
    sink = (
        scores.new_full((len(scores), len(q), 1), -math.inf)
        if sinks is None
        else sinks[:, None, None].expand(-1, len(q), 1)
    )
    weights = torch.cat([scores.masked_fill(~sees, -math.inf), sink], -1).softmax(-1)[..., :-1].nan_to_num()
    return torch.einsum("hqk,khd->qhd", weights, v)


def _listed(cache: Tensor, slots: Tensor, scale: float) -> Tensor:
    return cache.view(torch.uint8)[slots].view(cache.dtype).float() * scale


def _decode_formula(
    out: Tensor,
    q: Tensor,
    k_cache: Tensor,
    v_cache: Tensor,
    kv_indptr: Tensor,
    kv_indices: Tensor,
    *options: Any,
) -> None:
    scale, k_scale, v_scale, logit_cap, sinks = options
    for row, (first, end) in enumerate(pairwise(kv_indptr[: len(q) + 1].tolist())):
        k, v = (
            _listed(k_cache, kv_indices[first:end], k_scale),
            _listed(v_cache, kv_indices[first:end], v_scale),
        )
        out[row] = attend(q[row, None], k, v, q.new_ones(len(k), dtype=torch.bool), scale, logit_cap, sinks)[
            0
        ]


def _extend_formula(
    out: Tensor, q: Tensor, k: Tensor, v: Tensor, qo_indptr: Tensor, _max_new: int, *rest: Any
) -> None:
    (
        k_cache,
        v_cache,
        kv_indptr,
        kv_indices,
        scale,
        k_scale,
        v_scale,
        logit_cap,
        sinks,
        window,
        mask,
        mask_indptr,
    ) = rest
    for request, (rows, listed) in enumerate(zip(pairwise(qo_indptr.tolist()), pairwise(kv_indptr.tolist()))):
        own, slots = slice(*rows), kv_indices[slice(*listed)]
        keys = torch.cat([_listed(k_cache, slots, k_scale), k[own].float()])
        values = torch.cat([_listed(v_cache, slots, v_scale), v[own].float()])
        places = torch.arange(len(keys), device=q.device)
        behind = places[len(slots) :, None] - places
        if mask is None:
            sees = (behind >= 0) & (behind <= (window if window > 0 else math.inf))
        else:
            sees = (mask[mask_indptr[request] :][: behind.numel()].view_as(behind) != 0) | (
                places < len(slots)
            )
        out[own] = attend(q[own], keys, values, sees, scale, logit_cap, sinks)


def _cached(
    layer: Layer, lengths: list[int], dtype: torch.dtype, is_fp8: bool
) -> tuple[tuple[Any, ...], int]:
    """The arguments from `k_cache` to `sinks`, and the bytes to be read. They fill half the pool."""
    keys, scales = sum(lengths), (0.05, 0.03) if is_fp8 else (1.0, 1.0)
    caches = [
        torch.randn(2 * keys + 1, layer.key_heads, layer.width, dtype=dtype).div_(scale) for scale in scales
    ]
    caches = [
        each.to(OCP if each.is_meta else device_fp8(each.device)) if is_fp8 else each for each in caches
    ]
    slots, sinks = (
        1 + torch.randperm(2 * keys)[:keys],
        torch.randn(layer.query_heads, dtype=dtype) if layer.has_sinks else None,
    )
    options = (layer.width**-0.5, *scales, layer.logit_cap, sinks)
    return (*caches, offsets_of(lengths, I32), slots, *options), size(
        slots, *(each[:keys] for each in caches)
    )


def decode(model: str, cached: str | int, dtype: torch.dtype = BF16, requests: int = 1) -> Call:
    layer, lengths = LAYERS[model.removesuffix("-fp8")], lengths_of(cached) * requests
    out, q = torch.randn(2, len(lengths), layer.query_heads, layer.width, dtype=dtype)
    arguments, least = _cached(layer, lengths, dtype, model.endswith("-fp8"))
    flops = 4 * sum(lengths) * layer.query_heads * layer.width
    return Call("sglk::decode_attention", (out.clone(), q, *arguments), least + size(out, q), flops=flops)


def _tree(nodes: int) -> Tensor:
    """Which nodes each sees, where a node has four children."""
    sees = torch.eye(nodes, dtype=torch.uint8)
    for node in range(1, nodes):
        sees[node] |= sees[(node - 1) // 4]
    return sees


def extend(
    model: str, cached: str | int, new: str | int, rule: str = "causal", dtype: torch.dtype = BF16
) -> Call:
    layer, prefixes, counts = LAYERS[model.removesuffix("-fp8")], lengths_of(cached), lengths_of(new)
    heads = (layer.query_heads, layer.query_heads, layer.key_heads, layer.key_heads)
    rows = [torch.randn(sum(counts), each, layer.width, dtype=dtype) for each in heads]
    arguments, least = _cached(layer, prefixes, dtype, model.endswith("-fp8"))
    masks: tuple[Tensor | None, ...] = (None, None)
    if rule == "tree":
        parts = [
            torch.cat([torch.ones(n, p, dtype=torch.uint8), _tree(n)], 1).flatten()
            for p, n in zip(prefixes, counts)
        ]
        masks = torch.cat(parts), offsets_of([len(part) for part in parts], I64)
    reach = layer.window + 1 if layer.window > 0 else max(prefixes) + max(counts)
    pairs = sum(min(p + i + 1, reach) for p, n in zip(prefixes, counts) for i in range(n))
    args = (*rows, offsets_of(counts, I64), max(counts), *arguments, layer.window, *masks)
    return Call(
        "sglk::extend_attention", args, least + size(*rows), flops=4 * pairs * layer.query_heads * layer.width
    )


_Case = partial(Case, is_a_sum=True, reads_on_host=True)

FAMILY = Family(
    "Attention",
    [
        _Case(
            decode,
            {"sglk::decode_attention": _decode_formula},
            small=[
                (f"d{width}{cache}", "150,0,7", dtype)
                for width in (64, 128, 256, 512)
                for cache, dtype in (("", BF16), ("-fp8", F16))
            ],
            workloads=[
                *(
                    ("llama", cached)
                    for cached in (512, 4096, 16384, 65536, "16x4096", "32x512", "ragged-128x1024")
                ),
                ("llama", "700,32768,300,1500,900,1,1,1"),  # the last three pad a graph
                ("llama-fp8", 32768),
                ("llama-fp8", "ragged-32x4096"),
                ("qwen2", 8192),
                ("qwen3moe", "ragged-4x8192"),
                ("qwen3-tp4", "ragged-64x2048"),
                ("qwen3next", 32768),
                ("gemma2", "ragged-16x2048"),
                ("gemma4", 16384),
                ("gptoss", "ragged-4x16384"),
                ("gptoss-window", "32x127"),
            ],
            sweeps=[(("llama", SIZE), ladder(1, 262144)), (("llama", 1000, BF16, SIZE), ladder(1, 512))],
            counted=[("d128", 16384), ("d128-fp8", 16384)],
            constants=["attention_merge_threads_per_cu"],
        ),
        _Case(
            extend,
            {"sglk::extend_attention": _extend_formula},
            small=[
                ("d128", "70,0", "3,4"),
                ("d256-fp8", "5,70", "8,2", "tree", F16),
                *(
                    (f"d{width}", "9,70", "40,17", "causal", dtype)
                    for width in (64, 128)
                    for dtype in (BF16, F16)
                ),
            ],
            workloads=[
                ("llama", 16384, 4),
                ("llama", 4096, 32, "tree"),
                ("llama", "ragged-8x4096", "8x8", "tree"),
                ("llama-fp8", "ragged-16x4096", "16x4"),
                ("qwen3next", 32768, 4),
                ("llama", 32768, 64),
                ("llama", 16384, 256),
                ("llama", 8192, 2048),
                ("llama", "8x256", "ragged-8x1024"),
                ("gptoss-window", 127, 4096),
            ],
            sweeps=[(("llama", 8192, SIZE), ladder(1, 2048))],
            counted=[("d128", 1024, 64)],
        ),
    ],
    kernels={"attend.*": Code.VECTOR_LOADS, "merge_parts": Code.VECTOR_LOADS | Code.VECTOR_STORES},
    needs_matrix_unit=True,
)
