from typing import Any

import torch
from torch import Tensor

from sglk._cases._case import BF16, F16, F32, I32, SIZE, Call, Case, Code, Family, ladder, size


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


def _route(weights: Tensor, ids: Tensor, all_weights: Tensor, scores: Tensor) -> None:
    """`topk` is the faster, and is what gets timed. Only a sort settles ties, so checks use that."""
    k = ids.shape[1]
    best = scores.topk(k).indices if scores.is_cuda else best_experts(scores, k)
    chosen = all_weights.gather(1, best)
    weights.copy_(chosen / chosen.sum(-1, keepdim=True))
    ids.copy_(best)


def _softmax_formula(weights: Tensor, ids: Tensor, logits: Tensor, *_: object) -> None:
    scores = logits.float().softmax(-1)
    _route(weights, ids, scores, scores)


def _sigmoid_formula(weights: Tensor, ids: Tensor, logits: Tensor, _renormalize: bool, bias: Tensor) -> None:
    scores = logits.float().sigmoid()
    _route(weights, ids, scores, scores + bias)


def gate(op: str, tokens: int, experts: int, k: int, dtype: torch.dtype = BF16) -> Call:
    logits = torch.randn(tokens, experts, dtype=dtype)
    weights, ids = torch.empty(tokens, k), torch.empty(tokens, k, dtype=I32)
    tail = (0.0, None) if op == "topk_softmax" else (torch.randn(experts),)
    return Call(op, (weights, ids, logits, True, *tail), size(logits, weights, ids))


def _grouped_formula(
    weights: Tensor,
    ids: Tensor,
    logits: Tensor,
    bias: Tensor,
    groups: int,
    kept_groups: int,
    _renormalize: bool,
    _scale: float,
    shared: int,
    shared_weight: float,
    _num_valid: None,
) -> None:
    probabilities, k = logits.float().sigmoid(), ids.shape[1] - shared
    scores = (probabilities + bias).unflatten(1, (groups, -1))
    kept = scores.topk(2).values.sum(-1).topk(kept_groups).indices
    dropped = torch.full_like(scores[..., 0], -torch.inf).scatter(1, kept, 0)
    _route(weights[:, :k], ids[:, :k], probabilities, (scores + dropped[..., None]).flatten(1))
    weights[:, k:] = shared_weight
    ids[:, k:] = len(bias) + torch.arange(shared, device=ids.device)


def grouped_gate(tokens: int, experts: int, groups: int, shared: int, dtype: torch.dtype = F32) -> Call:
    """Eight routed experts from half of the groups."""
    logits, bias = torch.randn(tokens, experts, dtype=dtype), 0.1 * torch.randn(experts)
    weights, ids = torch.empty(tokens, 8 + shared), torch.empty(tokens, 8 + shared, dtype=I32)
    args = (weights, ids, logits, bias, groups, max(1, groups // 2), True, 1.0, shared, 0.4, None)
    return Call("sglk::grouped_topk_sigmoid", args, size(weights, ids, logits, bias))


def _sum_formula(input: Tensor, out: Tensor, factor: float = 1.0) -> None:
    out.copy_(input.sum(1, dtype=F32) * factor)


def expert_sum(op: str, tokens: int, k: int, width: int, dtype: torch.dtype = BF16) -> Call:
    input, out = torch.randn(tokens, k, width, dtype=dtype), torch.empty(tokens, width, dtype=dtype)
    return Call(op, (input, out) if op == "moe_sum" else (input, out, 2.5), size(input, out))


def _align_formula(
    ids: Tensor, buckets: int, block: int, positions: Tensor, experts: Tensor, total: Tensor, *_: object
) -> None:
    want_positions, want_experts = align(ids, buckets, block)
    positions.fill_(ids.numel())[: len(want_positions)] = want_positions
    experts[: len(want_experts)] = want_experts
    total.fill_(len(want_positions))


def _sort_within_experts(*args: Any) -> None:
    block, positions, experts, total = args[2:6]
    used = positions[: int(total)]
    used.copy_(sorted_within_experts(used, experts[: len(used) // block], block))


def moe_align(tokens: int, k: int, experts: int, block: int) -> Call:
    ids = torch.randn(tokens, experts).topk(k).indices.to(I32)
    pairs = ids.numel()
    slots = pairs * block if pairs <= experts else pairs + (experts + 1) * (block - 1)
    outputs = [torch.zeros(count, dtype=I32) for count in (slots, -(-slots // block), 1, experts + 2)]
    return Call("moe_align_block_size", (ids, experts + 1, block, *outputs, True), size(ids, *outputs))


FAMILY = Family(
    "MoE",
    [
        Case(
            moe_align,
            {"moe_align_block_size": _align_formula},
            small=[(3, 8, 256, 16), (70, 8, 60, 24)],
            workloads=[
                (1, 8, 256, 16),
                (64, 8, 256, 16),
                (16, 2, 8, 16),
                (8192, 8, 256, 64),
                (32768, 8, 128, 128),
            ],
            sweeps=[((SIZE, 8, 256, 64), ladder(1, 327680)), ((8192, 8, SIZE, 64), ladder(8, 2560))],
            canonical=_sort_within_experts,
            reads_on_host=True,
            constants=["align_pairs_per_launch"],
            counted=[(1, 8, 256, 16), (8192, 8, 256, 64)],
        ),
        Case(
            gate,
            {"topk_softmax": _softmax_formula, "topk_sigmoid": _sigmoid_formula},
            small=[
                (op, *shape)
                for op in ("topk_softmax", "topk_sigmoid")
                for shape in ((9, 128, 8), (5, 383, 10, F32), (70, 8, 2))
            ],
            workloads=[
                ("topk_softmax", 1, 128, 8),
                ("topk_softmax", 8192, 128, 8),
                ("topk_softmax", 64, 512, 10),
                ("topk_softmax", 8192, 512, 10),
                ("topk_softmax", 64, 60, 4),
                ("topk_sigmoid", 64, 256, 8),
                ("topk_sigmoid", 8192, 256, 8),
                ("topk_sigmoid", 8192, 384, 8),
                ("topk_sigmoid", 4000, 16, 1),
                ("topk_softmax", 20000, 8, 2),
                ("topk_softmax", 20000, 32, 4),
            ],
            sweeps=[
                (("topk_softmax", SIZE, 128, 8, F16), ladder(1, 81920)),
                (("topk_softmax", 64, SIZE, 8), ladder(8, 5120)),
                (("topk_sigmoid", 8192, SIZE, 8, F16), ladder(8, 3840)),
                (("topk_sigmoid", SIZE, 16, 1), ladder(1, 81920)),
                (("topk_softmax", SIZE, 8, 2), ladder(1, 81920)),
                (("topk_softmax", 20000, SIZE, 2), ladder(2, 128)),
                (("topk_softmax", 20000, 16, SIZE), ladder(1, 16)),
                (("topk_softmax", SIZE, 32, 4), ladder(1, 81920)),
            ],
            constants=["gate_rows_per_cu"],
            counted=[
                ("topk_sigmoid", 64, 256, 8),
                ("topk_softmax", 64, 512, 10),
                ("topk_softmax", 8192, 128, 8),
                ("topk_sigmoid", 8192, 256, 8),
                ("topk_softmax", 20000, 8, 2),
            ],
        ),
        Case(
            grouped_gate,
            {"sglk::grouped_topk_sigmoid": _grouped_formula},
            small=[
                (5, *shape, dtype)
                for dtype in (F32, BF16, F16)
                for shape in ((256, 8, 1), (72, 4, 0), (160, 1, 0), (384, 1, 0), (512, 16, 2), (1000, 1, 0))
            ],
            workloads=[(1, 256, 8, 1), (128, 384, 1, 0), (8192, 256, 8, 1), (4096, 160, 1, 0)],
            sweeps=[((SIZE, 256, 8, 1, F16), ladder(1, 81920)), ((4096, SIZE, 1, 0), ladder(8, 1024))],
            counted=[(1, 256, 8, 1), (2048, 256, 8, 1)],
        ),
        Case(
            expert_sum,
            {"moe_sum_reduce": _sum_formula, "moe_sum": _sum_formula},
            small=[
                ("moe_sum", 3, 2, 256),
                *(
                    ("moe_sum_reduce", 3, 9, width, dtype)
                    for dtype in (BF16, F16, F32)
                    for width in (256, 77)
                ),
            ],
            workloads=[
                ("moe_sum_reduce", *shape) for shape in ((16, 9, 7168), (128, 8, 2048), (4096, 9, 7168))
            ],
            sweeps=[
                (("moe_sum_reduce", SIZE, 9, 7168, F16), ladder(1, 40960)),
                (("moe_sum_reduce", 2048, 8, SIZE), ladder(64, 71680)),
                (("moe_sum_reduce", 2048, SIZE, 2048), ladder(1, 90)),
            ],
            counted=[("moe_sum_reduce", 1, 9, 7168), ("moe_sum_reduce", 128, 8, 2048)],
        ),
    ],
    kernels={
        "sum_experts.*.aligned": Code.STREAMING,
        "sum_experts.*": Code.DPP_ONLY,
        "count_shares.*.aligned": Code.VECTOR_LOADS,
        "align_short.*.aligned.*": Code.VECTOR_LOADS,
        "count_shares.*": Code.DPP_ONLY,
        "align_short.*": Code.DPP_ONLY,
        "align_*": Code.ANY,
        "place_*": Code.ANY,
        "*_global": Code.ANY,
        "choose_*": Code.ANY,
    },
)
