"""Mixture-of-experts routing in plain PyTorch."""

import torch
from torch import Tensor

import sgl_kernel


def softmax_gate(logits: Tensor, bias: Tensor | None = None, cap: float = 0.0) -> tuple[Tensor, Tensor]:
    """Return every expert's weight, and a score in the same order that never underflows."""
    scores = cap * torch.tanh(logits.double() / cap) if cap else logits.double()
    scores = scores if bias is None else scores + bias
    return scores.softmax(-1), scores


def sigmoid_gate(logits: Tensor, bias: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return every expert's weight, and the score by which it is chosen."""
    weights = logits.double().sigmoid()
    return weights, logits.double() if bias is None else weights + bias


def best_experts(scores: Tensor, k: int) -> Tensor:
    return scores.argsort(dim=-1, descending=True, stable=True)[:, :k]


def align(ids: Tensor, buckets: int, block_size: int, ignore_invalid: bool = False) -> tuple[Tensor, Tensor]:
    """Return the padded positions of each expert's pairs, in ascending order, and each block's expert."""
    ids = ids.flatten().long()
    kept = (ids >= (0 if ignore_invalid else -1)) & (ids < buckets - 1)
    positions, block_experts = [ids[:0]], [ids[:0]]
    for expert in ids[kept].unique().tolist():
        members = (ids == expert).nonzero().flatten()
        positions += [members, torch.full((-len(members) % block_size,), len(ids))]
        block_experts.append(torch.full((-(-len(members) // block_size),), expert))
    return torch.cat(positions).int(), torch.cat(block_experts).int()


def sorted_within_experts(positions: Tensor, block_experts: Tensor, block_size: int) -> Tensor:
    """Put each expert's positions in ascending order, as the operator need not."""
    by_position = positions.argsort()
    owners = block_experts.repeat_interleave(block_size)[by_position]
    return positions[by_position[owners.argsort(stable=True)]]


def _check_gates(device: torch.device, tokens: int, experts: int, k: int, dtype: torch.dtype) -> None:
    # Coarse values: scores either tie exactly or lie well apart.
    logits, bias = (
        (torch.randint(-40, 40, (tokens, experts)) / 8).to(dtype),
        torch.randint(3, (experts,)) * 2.0,
    )
    weights = torch.empty(tokens, k, device=device)
    ids = torch.empty(tokens, k, dtype=torch.int32, device=device)

    def compare(all_weights: Tensor, scores: Tensor) -> None:
        torch.testing.assert_close(ids.cpu().long(), best_experts(scores, k))
        chosen = all_weights.gather(1, best_experts(scores, k))
        torch.testing.assert_close(weights.cpu(), (chosen / chosen.sum(-1, keepdim=True)).float())

    sgl_kernel.topk_softmax(weights, ids, logits.to(device), renormalize=True)
    compare(*softmax_gate(logits))
    sgl_kernel.topk_sigmoid(
        weights, ids, logits.to(device), renormalize=True, correction_bias=bias.to(device)
    )
    compare(*sigmoid_gate(logits, bias))


def _check_alignment(device: torch.device, tokens: int, experts: int, block_size: int) -> None:
    ids, buckets = torch.randint(-1, experts, (tokens, 8), dtype=torch.int32), experts + 1
    slots = ids.numel() + buckets * (block_size - 1)
    positions, block_experts, total, cumsum = (
        torch.empty(size, dtype=torch.int32, device=device)
        for size in (slots, slots // block_size, 1, buckets + 1)
    )
    sgl_kernel.moe_align_block_size(
        ids.to(device),
        buckets,
        block_size,
        positions,
        block_experts,
        total,
        cumsum,
        pad_sorted_token_ids=True,
    )
    want_positions, want_experts = align(ids, buckets, block_size)
    torch.testing.assert_close(total.item(), len(want_positions))
    torch.testing.assert_close(block_experts[: len(want_experts)].cpu(), want_experts)
    got = sorted_within_experts(positions[: len(want_positions)].cpu(), want_experts, block_size)
    torch.testing.assert_close(got, want_positions)


def check(device: torch.device) -> None:
    _check_gates(device, 9, 128, 8, torch.bfloat16)
    _check_gates(device, 5, 383, 10, torch.float32)
    _check_alignment(device, 3, 256, 16)
    _check_alignment(device, 70, 60, 24)
