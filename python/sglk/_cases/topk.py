from typing import Any

import torch
from torch import Tensor

from sglk._cases._case import I32, SIZE, Call, Case, Code, Family, ladder, size

K = 2048


def slots_of(positions: Tensor, page_table: Tensor, page_size: int) -> Tensor:
    """The cache slots of `[rows, k]` positions. Padding stays -1."""
    pages = page_table.gather(1, positions.long().clamp(min=0) // page_size)
    return (pages * page_size + positions % page_size).where(positions >= 0, -1)


def _best(score: Tensor, lengths: Tensor, out: Tensor) -> Tensor:
    outside = torch.arange(score.shape[1], device=score.device) >= lengths[:, None]
    positions = score.masked_fill(outside, -torch.inf).topk(out.shape[1], sorted=False).indices
    return positions.where(positions < lengths[:, None], -1)


def _plain(score: Tensor, out: Tensor, lengths: Tensor, _starts: None) -> None:
    out.copy_(_best(score, lengths, out))


def _paged(score: Tensor, lengths: Tensor, out: Tensor, table: Tensor, *_: object) -> None:
    out.copy_(slots_of(_best(score, lengths, out), table, 1))


def _ragged(score: Tensor, lengths: Tensor, out: Tensor, offsets: Tensor, _starts: None) -> None:
    best = _best(score, lengths, out)
    out.copy_((best + offsets[:, None]).where(best >= 0, -1))


def _dsv4(score: Tensor, lengths: Tensor, table: Tensor, out: Tensor, page_size: int, _raw: None) -> None:
    out.copy_(slots_of(_best(score, lengths, out), table, page_size))


def _sort_outputs(*args: Any) -> None:
    for out in args:
        if isinstance(out, Tensor) and out.dtype == I32 and out.shape[1:] in ((K,), (512,)):
            out.copy_(out.sort().values)


def topk(kind: str, rows: int, width: int, first_length: int | None = None) -> Call:
    score, lengths = torch.randn(rows, width), torch.full((rows,), width, dtype=I32)
    lengths[0] = first_length or width
    out = torch.empty(rows, 512 if kind == "dsv4" else K, dtype=I32)
    least_bytes, numbers = size(score, out), torch.arange(rows + 1, dtype=I32)
    if kind == "plain":
        return Call("fast_topk", (score, out, lengths, None), least_bytes)
    if kind == "ragged":
        return Call(
            "fast_topk_transform_ragged_fused", (score, lengths, out, numbers[:-1], None), least_bytes
        )
    if kind == "paged":
        table = torch.randint(1 << 24, (rows, width), dtype=I32)
        return Call("fast_topk_transform_fused", (score, lengths, out, table, numbers, None), least_bytes)
    table = torch.randint(1 << 16, (rows, -(-width // 64)), dtype=I32)
    return Call("deepseek_v4_topk_transform_512", (score, lengths, table, out, 64, None), least_bytes)


FAMILY = Family(
    "Top-k",
    [
        Case(
            topk,
            {
                "fast_topk": _plain,
                "fast_topk_transform_fused": _paged,
                "fast_topk_transform_ragged_fused": _ragged,
                "deepseek_v4_topk_transform_512": _dsv4,
            },
            # Several workgroups share the longest row.
            small=[("plain", 2, 20480, 100), *((kind, 2, 5000, 100) for kind in ("paged", "ragged", "dsv4"))],
            workloads=[
                ("plain", 1, 131072),
                ("plain", 32, 32768),
                ("plain", 2048, 16384),
                ("paged", 8, 65536),
                ("paged", 128, 8192),
                ("ragged", 4096, 8192),
                ("dsv4", 8, 65536),
                ("dsv4", 1024, 8192),
                ("plain", 1024, 65536),
                ("dsv4", 1024, 65536),
            ],
            sweeps=[
                (("plain", 1, SIZE), ladder(2048, 1310720)),
                (("plain", SIZE, 32768), ladder(1, 20480)),
                (("paged", 128, SIZE), ladder(2048, 262144)),
                (("ragged", 4096, SIZE), ladder(2048, 81920)),
                (("dsv4", SIZE, 8192), ladder(1, 10240)),
            ],
            canonical=_sort_outputs,
            constants=["topk_max_parts", "topk_blocks_per_cu"],
            counted=[("plain", 1, 8192), ("plain", 1, 131072), ("dsv4", 8, 65536), ("plain", 320, 49152)],
        )
    ],
    kernels={"select_top_k.*": Code.VECTOR_LOADS},
)
