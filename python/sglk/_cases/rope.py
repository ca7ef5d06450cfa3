import torch
from torch import Tensor

from sglk._cases._case import BF16, F16, I32, I64, SIZE, Call, Case, Code, Family, ladder, size

_HEAD_SIZES = [32, 34, 36, 40, 48, 62, 64, 72, 80, 96, 120, 124, 126, 128, 192, 256]


def rotated(positions: Tensor, heads: Tensor, cos_sin_cache: Tensor, is_neox: bool) -> Tensor:
    """`heads` is `[..., heads, head_size]`. Every step rounds to its dtype, which the kernel must match."""
    width = cos_sin_cache.shape[1]
    cos, sin = cos_sin_cache[positions].unsqueeze(-2).chunk(2, -1)
    turned = heads[..., :width]
    a, b = turned.chunk(2, -1) if is_neox else (turned[..., 0::2], turned[..., 1::2])
    pairs = torch.stack([a * cos - b * sin, b * cos + a * sin], -2 if is_neox else -1)
    return torch.cat([pairs.flatten(-2), heads[..., width:]], -1)


def table_and_positions(tokens: int, width: int) -> tuple[Tensor, Tensor]:
    """A float32 table of cosines and then sines. The simulator gets a short one."""
    angles = torch.randn(32768 if torch.get_default_device().type == "cuda" else 64, width // 2)
    return torch.cat([angles.cos(), angles.sin()], -1), torch.randint(len(angles), (tokens,))


def _formula(positions: Tensor, query: Tensor, key: Tensor, head: int, table: Tensor, is_neox: bool) -> None:
    for tensor in (query, key):
        heads = tensor.unflatten(-1, (-1, head))
        heads.copy_(rotated(positions, heads, table, is_neox))


def rope(
    tokens: int,
    q_heads: int,
    k_heads: int,
    head: int,
    neox: bool,
    dtype: torch.dtype = BF16,
    table_dtype: torch.dtype | None = None,
) -> Call:
    table, positions = table_and_positions(tokens, head)
    query, key = (torch.randn(tokens, heads * head, dtype=dtype) for heads in (q_heads, k_heads))
    args = (positions, query, key, head, table.to(table_dtype or dtype), neox)
    return Call("rotary_embedding", args, 2 * size(query, key) + tokens * head * 2)


def _copy_formula(
    query_out: Tensor, key_out: Tensor, positions: Tensor, query: Tensor, key: Tensor, table: Tensor
) -> None:
    for out, heads in (query_out, query), (key_out, key):
        out.copy_(rotated(positions, heads, table, False))


def rope_copy(tokens: int, q_heads: int, k_heads: int, head: int, dtype: torch.dtype = BF16) -> Call:
    table, positions = table_and_positions(tokens, head)
    inputs = [torch.randn(tokens, heads, head, dtype=dtype) for heads in (q_heads, k_heads)]
    args = (*map(torch.empty_like, inputs), positions, *inputs, table)
    return Call("sglk::rotate_interleaved", args, 2 * size(*inputs) + tokens * head * 4)


def _position_formula(positions: Tensor, lengths: Tensor) -> None:
    positions.copy_((lengths - 1).clamp(min=0))


def last_positions(sequences: int, dtype: torch.dtype = I64) -> Call:
    positions, lengths = torch.empty(sequences, dtype=I64), torch.randint(4, (sequences,), dtype=dtype)
    return Call("sglk::clamp_position", (positions, lengths), size(positions, lengths))


FAMILY = Family(
    "RoPE",
    [
        Case(
            rope,
            {"rotary_embedding": _formula},
            small=[(5, 4, 1, 128, True), (5, 3, 2, 64, False, F16), (5, 4, 1, 20, True, F16)],
            workloads=[
                (1, 32, 8, 128, True),
                (64, 32, 8, 128, True),
                (8192, 32, 8, 128, True),
                (8192, 128, 1, 64, False),
            ],
            sweeps=[
                ((SIZE, 32, 8, 128, True, F16), ladder(1, 81920)),
                ((8192, SIZE, 1, 64, False), ladder(1, 1280)),
                ((8192, 32, 8, SIZE, True), _HEAD_SIZES),
                ((8192, 32, 8, SIZE, False), _HEAD_SIZES),
            ],
            counted=[(1, 32, 8, 128, True), (256, 32, 8, 128, True), (64, 128, 1, 64, False)],
        ),
        Case(
            rope_copy,
            {"sglk::rotate_interleaved": _copy_formula},
            small=[(5, 4, 1, 64), (3, 2, 3, 24, F16)],
            workloads=[(32, 128, 1, 64), (8192, 16, 1, 64)],
        ),
        Case(
            last_positions,
            {"sglk::clamp_position": _position_formula},
            small=[(9, I64), (200, I32)],
            workloads=[(32,)],
        ),
    ],
    kernels={
        "clamp_position.*": Code.DPP_ONLY,
        "rope_copy": Code.STREAMING,
        "rope.*.aligned": Code.STREAMING,
        "rope.*": Code.DPP_ONLY,
    },
)
