"""Rotary embedding in plain PyTorch."""

import torch
from torch import Tensor

import sgl_kernel


def rotated(positions: Tensor, heads: Tensor, cos_sin_cache: Tensor, is_neox: bool) -> Tensor:
    """`heads` is `[..., heads, head_size]`. Every step rounds to its dtype, which the kernel must match."""
    width = cos_sin_cache.shape[1]
    cos, sin = cos_sin_cache[positions].unsqueeze(-2).chunk(2, -1)
    turned = heads[..., :width]
    a, b = turned.chunk(2, -1) if is_neox else (turned[..., 0::2], turned[..., 1::2])
    pairs = torch.stack([a * cos - b * sin, b * cos + a * sin], -2 if is_neox else -1)
    return torch.cat([pairs.flatten(-2), heads[..., width:]], -1)


def check(device: torch.device) -> None:
    positions = torch.randint(50, (5,))
    for is_neox, dtype, width in (
        (True, torch.bfloat16, 128),
        (False, torch.float16, 64),
        (True, torch.float16, 20),
    ):
        cache, query, key = (
            torch.randn(shape).to(dtype) for shape in ((50, width), (5, 4, 128), (5, 1, 128))
        )
        results = query.to(device, copy=True), key.to(device, copy=True)
        sgl_kernel.rotary_embedding(positions.to(device), *results, 128, cache.to(device), is_neox)
        for got, before in zip(results, (query, key)):
            torch.testing.assert_close(got.cpu(), rotated(positions, before, cache, is_neox), rtol=0, atol=0)
