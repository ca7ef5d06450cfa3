"""The plain PyTorch formula of each operator that has one, taking that operator's arguments."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from sglk._selftest import activation, dsv4, grammar, rope


def _activation(name: str, out: Tensor, input: Tensor) -> None:
    out.copy_(activation.REFERENCES[name](input))


def _rope(
    positions: Tensor, query: Tensor, key: Tensor, head_size: int, table: Tensor, is_neox: bool
) -> None:
    for tensor in (query, key):
        heads = tensor.unflatten(-1, (-1, head_size))
        heads.copy_(rope.rotated(positions, heads, table, is_neox))


def _best(score: Tensor, lengths: Tensor, out: Tensor) -> Tensor:
    outside = torch.arange(score.shape[1], device=score.device) >= lengths[:, None]
    return score.masked_fill(outside, -torch.inf).topk(out.shape[1], sorted=False).indices


def _topk(score: Tensor, out: Tensor, lengths: Tensor, _starts: None) -> None:
    out.copy_(_best(score, lengths, out))


def _topk_paged(score: Tensor, lengths: Tensor, out: Tensor, table: Tensor, *_: object) -> None:
    out.copy_(table.gather(1, _best(score, lengths, out)))


def _topk_ragged(score: Tensor, lengths: Tensor, out: Tensor, offsets: Tensor, _starts: None) -> None:
    out.copy_(_best(score, lengths, out) + offsets[:, None])


def _topk_dsv4(
    score: Tensor, lengths: Tensor, table: Tensor, out: Tensor, page_size: int, _raw: None
) -> None:
    best = _best(score, lengths, out)
    out.copy_(table.gather(1, best // page_size) * page_size + best % page_size)


def _query(q_input: Tensor, q_output: Tensor, freqs: Tensor, positions: Tensor, eps: float) -> None:
    q_output.copy_(dsv4.query(q_input, freqs, positions, eps))


def _indexer(
    q_input: Tensor,
    codes: Tensor,
    weight: Tensor,
    out: Tensor,
    factor: float,
    freqs: Tensor,
    positions: Tensor,
) -> None:
    values, scale = dsv4.indexer(q_input, freqs, positions, codes.dtype)
    codes.copy_(values)
    out.copy_(weight.unsqueeze(-1) * factor * scale)


def _route(weights: Tensor, ids: Tensor, scores: Tensor, ranks: Tensor) -> None:
    best = ranks.topk(ids.shape[1]).indices
    chosen = scores.gather(1, best)
    weights.copy_(chosen / chosen.sum(-1, keepdim=True))
    ids.copy_(best)


def _softmax_gate(weights: Tensor, ids: Tensor, logits: Tensor, *_: object) -> None:
    scores = logits.float().softmax(-1)
    _route(weights, ids, scores, scores)


def _sigmoid_gate(weights: Tensor, ids: Tensor, logits: Tensor, _renormalize: bool, bias: Tensor) -> None:
    scores = logits.float().sigmoid()
    _route(weights, ids, scores, scores + bias)


def _mask(logits: Tensor, bitmask: Tensor, _indices: None) -> None:
    logits.copy_(grammar.masked(logits, bitmask))


FORMULAS: dict[str, Callable[..., None]] = {
    **{name: partial(_activation, name) for name in activation.REFERENCES},
    "rotary_embedding": _rope,
    "fast_topk": _topk,
    "fast_topk_transform_fused": _topk_paged,
    "fast_topk_transform_ragged_fused": _topk_ragged,
    "deepseek_v4_topk_transform_512": _topk_dsv4,
    "dsv4_fused_q_norm_rope": _query,
    "dsv4_fused_q_indexer_rope_hadamard_quant": _indexer,
    "topk_softmax": _softmax_gate,
    "topk_sigmoid": _sigmoid_gate,
    "apply_token_bitmask_inplace_cuda": _mask,
}


def compiled_formula(op: str) -> Callable[..., None] | None:
    """Specialised for the first shapes that it sees."""
    torch.compiler.reset()
    return torch.compile(FORMULAS[op], fullgraph=True, dynamic=False) if op in FORMULAS else None
