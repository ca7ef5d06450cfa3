"""The token mask in plain PyTorch."""

import torch
from torch import Tensor

import sgl_kernel


def masked(logits: Tensor, bitmask: Tensor) -> Tensor:
    """`bitmask` covers the whole vocabulary."""
    bits = (bitmask.unsqueeze(-1) >> torch.arange(32, device=bitmask.device)) & 1
    return logits.masked_fill(bits.flatten(-2)[..., : logits.shape[-1]] == 0, -torch.inf)


def random_bitmask(rows: int, vocabulary: int) -> Tensor:
    """Words that allow all, none or some of their tokens."""
    words = torch.randint(-(2**31), 2**31, (rows, -(-vocabulary // 32))).int()
    return torch.where(torch.rand(words.shape) < 0.5, words, words >> 31)


def check(device: torch.device) -> None:
    for dtype, vocabulary in ((torch.float32, 4099), (torch.bfloat16, 2048)):
        logits, bitmask = torch.randn(3, vocabulary).to(dtype), random_bitmask(3, vocabulary)
        got = logits.to(device, copy=True)
        sgl_kernel.apply_token_bitmask_inplace_cuda(got, bitmask.to(device))
        torch.testing.assert_close(got.cpu(), masked(logits, bitmask), rtol=0, atol=0)
