"""DeepSeek-V4's fused operators in plain PyTorch. The formulas work in the dtype of the frequencies."""

import os

import torch
from torch import Tensor

import sgl_kernel

FP8_LIMITS = {torch.float8_e4m3fn: 448.0, torch.float8_e4m3fnuz: 224.0}


def device_fp8(device: torch.device) -> torch.dtype:
    """The format in which SGLang reads a uint8 tensor on this device."""
    if device.type == "cpu":
        name = os.environ["SGLK_SIMULATE"]
    else:
        name = getattr(torch.cuda.get_device_properties(device), "gcnArchName", "")
    return torch.float8_e4m3fnuz if "gfx94" in name.lower() else torch.float8_e4m3fn


def _normalised(x: Tensor, eps: float) -> Tensor:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps)


def _rotated(heads: Tensor, freqs_cis: Tensor, positions: Tensor) -> Tensor:
    cos, sin = freqs_cis[positions].view(-1, 1, 32, 2).unbind(-1)
    a, b = heads[..., -64::2], heads[..., -63::2]
    pairs = torch.stack([a * cos - b * sin, a * sin + b * cos], -1)
    return torch.cat([heads[..., :-64], pairs.flatten(-2)], -1)


def _hadamard(x: Tensor) -> Tensor:
    for _ in range(7):
        even, odd = x[..., 0::2], x[..., 1::2]
        x = torch.cat([even + odd, even - odd], -1)
    return x * 128**-0.5  # type: ignore[no-any-return]


def query(q_input: Tensor, freqs_cis: Tensor, positions: Tensor, eps: float) -> Tensor:
    return _rotated(_normalised(q_input.to(freqs_cis.dtype), eps), freqs_cis, positions)


def key(kv: Tensor, kv_weight: Tensor, freqs_cis: Tensor, positions: Tensor, eps: float) -> Tensor:
    """Before quantisation."""
    weighted = _normalised(kv.to(freqs_cis.dtype), eps) * kv_weight
    return _rotated(weighted.unsqueeze(1), freqs_cis, positions).squeeze(1)


def indexer(q_input: Tensor, freqs_cis: Tensor, positions: Tensor, fp8: torch.dtype) -> tuple[Tensor, Tensor]:
    """The values that are rounded to FP8, and each head's scale."""
    y = _hadamard(_rotated(q_input.to(freqs_cis.dtype), freqs_cis, positions))
    scale = y.abs().amax(-1, keepdim=True).clamp(min=1e-4) / FP8_LIMITS[fp8]
    return y / scale, scale


def read_cache(
    kvcache: Tensor, slots: Tensor, page_size: int, fp8: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    """The FP8 values `[T, 7, 64]`, their scales `[T, 7, 1]` and the rotated columns of some slots."""
    pages, offsets = slots // page_size, slots % page_size
    values = kvcache[:, : 576 * page_size].unflatten(1, (page_size, 576))[pages, offsets]
    exponents = kvcache[:, 576 * page_size : 584 * page_size].unflatten(1, (page_size, 8))[pages, offsets, :7]
    codes = values[:, :448].view(fp8).float().unflatten(1, (7, 64))
    return codes, torch.exp2(exponents.double() - 127).unsqueeze(-1), values[:, 448:].view(torch.bfloat16)


def assert_rounded_to_fp8(got: Tensor, exact: Tensor) -> None:
    """Within half a step: a sixteenth of the value, or of the smallest normal number."""
    torch.testing.assert_close(got.double(), exact.double(), rtol=2**-4, atol=2**-10 + 2e-3)


def check(device: torch.device) -> None:
    freqs_cis, positions = torch.randn(50, 64), torch.randint(50, (5,), dtype=torch.int32)
    table, exact_table = (freqs_cis.to(device), positions.to(device)), (freqs_cis.double(), positions)

    heads = torch.randn(5, 3, 512).bfloat16()
    got = sgl_kernel.dsv4_fused_q_norm_rope(heads.to(device), *table)
    torch.testing.assert_close(got.cpu(), query(heads, *exact_table, 1e-6).bfloat16())

    kv, weight, slots = (
        torch.randn(5, 512).bfloat16(),
        torch.randn(512).bfloat16(),
        torch.randperm(8)[:5].int(),
    )
    cache = torch.zeros(2, 2880, dtype=torch.uint8, device=device)
    sgl_kernel.dsv4_fused_k_norm_rope_flashmla(
        kv.to(device), weight.to(device), *table, slots.to(device), cache, 1e-6, 4
    )
    codes, scales, rotated = read_cache(cache.cpu(), slots, 4, device_fp8(device))
    want = key(kv, weight, *exact_table, 1e-6)
    assert_rounded_to_fp8(codes, want[:, :448].view(5, 7, 64) / scales)
    torch.testing.assert_close(rotated, want[:, 448:].bfloat16())

    heads = torch.randn(5, 3, 128).bfloat16()
    for fp8 in FP8_LIMITS:
        codes, scales = torch.empty(5, 3, 128, dtype=fp8, device=device), torch.empty(5, 3, 1, device=device)
        ones = torch.ones(5, 3, dtype=torch.bfloat16, device=device)
        sgl_kernel.dsv4_fused_q_indexer_rope_hadamard_quant(
            heads.to(device), codes, ones, scales, 1.0, *table
        )
        want, want_scales = indexer(heads, *exact_table, fp8)
        assert_rounded_to_fp8(codes.cpu().float(), want)
        torch.testing.assert_close(scales.cpu(), want_scales.float(), rtol=1e-5, atol=0)
