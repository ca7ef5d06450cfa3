"""The formulas work in the dtype of the frequencies."""

import torch
from torch import Tensor

from sglk._cases._case import BF16, I32, SIZE, Call, Case, Code, Family, ladder, size
from sglk._cases.rope import table_and_positions
from sglk._fp8 import FNUZ, FP8_LIMITS, OCP, device_fp8


def _normalized(x: Tensor, eps: float) -> Tensor:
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
    return _rotated(_normalized(q_input.to(freqs_cis.dtype), eps), freqs_cis, positions)


def key(kv: Tensor, kv_weight: Tensor, freqs_cis: Tensor, positions: Tensor, eps: float) -> Tensor:
    """Before quantization."""
    weighted = _normalized(kv.to(freqs_cis.dtype), eps) * kv_weight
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


def _query_formula(q_input: Tensor, q_output: Tensor, freqs: Tensor, positions: Tensor, eps: float) -> None:
    q_output.copy_(query(q_input, freqs, positions, eps))


def _indexer_formula(
    q_input: Tensor, codes: Tensor, weight: Tensor, out: Tensor, factor: float, freqs: Tensor, at: Tensor
) -> None:
    values, scale = indexer(q_input, freqs, at, codes.dtype)
    codes.copy_(values)
    out.copy_(weight.unsqueeze(-1).float() * factor * scale)


def _frequencies(tokens: int) -> tuple[Tensor, Tensor]:
    table, positions = table_and_positions(tokens, 64)
    return table, positions.int()


def dsv4_q(tokens: int, heads: int = 64, width: int = 192) -> Call:
    q = torch.randn(tokens, heads, width, dtype=BF16)
    return Call("dsv4_fused_q_norm_rope", (q, torch.empty_like(q), *_frequencies(tokens), 1e-6), 2 * size(q))


def dsv4_k(tokens: int, pages: int = 256) -> Call:
    pages = max(pages, tokens // 32)
    kv, cache = torch.randn(tokens, 512, dtype=BF16), torch.zeros(pages, 37440, dtype=torch.uint8)
    slots = torch.randperm(pages * 64)[:tokens].to(I32)
    args = (kv, torch.randn(512, dtype=BF16), *_frequencies(tokens), slots, cache, 1e-6, 64)
    return Call("dsv4_fused_k_norm_rope_flashmla", args, size(kv) + tokens * (584 + 256))


class _KeyCase(Case):
    """The cache holds bytes of three kinds, so this compares the values that they stand for."""

    def results(self, call: Call) -> list[Tensor]:
        slots, cache, _, page_size = call.copy_to("cpu").args[4:]
        codes, scales, rotated = read_cache(cache, slots, page_size, device_fp8(call.args[0].device))
        return [(codes * scales).to(OCP), rotated]

    def expected(self, call: Call) -> list[Tensor]:
        args = call.copy_to("cpu").args
        values = key(args[0], args[1], args[2], args[3], args[6])
        return [values[:, :448].unflatten(1, (7, 64)).to(OCP), values[:, 448:].to(BF16)]


def dsv4_indexer(tokens: int, heads: int = 64, fp8: torch.dtype = OCP) -> Call:
    q, weight = torch.randn(tokens, heads, 128, dtype=BF16), torch.randn(tokens, heads, dtype=BF16)
    codes, scaled = torch.empty(q.shape, dtype=fp8), torch.empty(tokens, heads, 1)
    args = (q, codes, weight, scaled, 0.5, *_frequencies(tokens))
    return Call("dsv4_fused_q_indexer_rope_hadamard_quant", args, size(q, codes, weight, scaled))


_WORKLOADS, _SWEEPS = [(8,), (8192,)], [((SIZE,), ladder(1, 81920))]

FAMILY = Family(
    "DeepSeek-V4 fusions",
    [
        Case(
            dsv4_q,
            {"dsv4_fused_q_norm_rope": _query_formula},
            [(5, 3, 512)],
            _WORKLOADS,
            _SWEEPS,
            counted=[(8,), (512,)],
        ),
        _KeyCase(
            dsv4_k,
            {},
            [(5, 2)],
            _WORKLOADS,
            _SWEEPS,
            ["dsv4_few_threads_per_cu"],
            counted=[(8,), (2048,)],
        ),
        Case(
            dsv4_indexer,
            {"dsv4_fused_q_indexer_rope_hadamard_quant": _indexer_formula},
            [(5, 3, OCP), (5, 3, FNUZ)],
            _WORKLOADS,
            _SWEEPS,
            constants=["dsv4_few_threads_per_cu"],
            counted=[(8,), (128,)],
        ),
    ],
    kernels={
        "dsv4_query.*": Code.STREAMING,
        "dsv4_key.columns16": Code.STREAMING,
        "dsv4_indexer.*.columns32": Code.STREAMING,
        "dsv4_*": Code.DPP_ONLY,
    },
)
