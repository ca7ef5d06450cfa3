import torch
from torch import Tensor

from sglk._cases._case import BF16, F16, F32, I32, SIZE, Call, Case, Code, Family, ladder, size


def masked(logits: Tensor, bitmask: Tensor) -> Tensor:
    """`bitmask` covers the whole vocabulary."""
    bits = (bitmask.unsqueeze(-1) >> torch.arange(32, device=bitmask.device)) & 1
    return logits.masked_fill(bits.flatten(-2)[..., : logits.shape[-1]] == 0, -torch.inf)


def _formula(logits: Tensor, words: Tensor, _indices: None) -> None:
    logits.copy_(masked(logits, words))


def bitmask(rows: int, vocabulary: int, dtype: torch.dtype, allowed: float) -> Call:
    logits = torch.randn(rows, vocabulary, dtype=dtype)
    bits = (torch.rand(rows, -(-vocabulary // 32), 32) < allowed).long()
    words = (bits << torch.arange(32)).sum(-1).to(I32)
    least_bytes = size(words) + int(size(logits) * (1 - allowed))
    return Call("apply_token_bitmask_inplace_cuda", (logits, words, None), least_bytes)


FAMILY = Family(
    "Grammar mask",
    [
        Case(
            bitmask,
            {"apply_token_bitmask_inplace_cuda": _formula},
            small=[(3, 4099, F32, 0.05), (3, 2048, BF16, 0.9), (3, 4099, F16, 0.99)],
            workloads=[
                (1, 128256, F32, 0.01),
                (256, 151936, F32, 0.01),
                (256, 151936, BF16, 0.5),
                (40, 129280, BF16, 0.99),
                (6, 151936, F32, 0.99),
            ],
            sweeps=[
                ((SIZE, 151936, F32, 0.99), ladder(1, 256)),
                ((SIZE, 151936, F32, 0.01), ladder(1, 2560)),
                ((SIZE, 129280, BF16, 0.99), ladder(1, 2560)),
                ((256, SIZE, F16, 0.5), ladder(16384, 1519360)),
            ],
            constants=["mask_few_packs_per_cu"],
            counted=[(1, 128256, F32, 0.01), (64, 151936, BF16, 0.5), (40, 129280, BF16, 0.99)],
        )
    ],
    kernels={"mask_*": Code.STREAMING},
)
