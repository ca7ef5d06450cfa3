"""Batches of requests, and what attention over them must give."""

import math
from itertools import accumulate, pairwise

import torch

from support.checks import (
    BF16,
    assert_within,
)
from support.contracts.layer import poisoned
from support.layouts import Guarded

DECODE = "out q k_cache v_cache kv_indptr kv_indices scale k_scale v_scale logit_cap sinks"
EXTEND = """out q k v qo_indptr max_new k_cache v_cache kv_indptr kv_indices scale k_scale v_scale logit_cap
sinks window mask mask_indptr"""
FAR = 2**40  # a slot that no pool has
sglk = torch.ops.sglk


def offsets(lengths, dtype=torch.int32, first=0):
    return torch.tensor(list(accumulate(lengths, initial=first)), dtype=dtype)


def normal(*shape, dtype):
    """Random values, none of them subnormal."""
    x = torch.randn(shape)
    return x.where(x.abs() > 2**-10, 1).to(dtype)


def marks(tokens, heads, width, dtype):
    """Values with one column in each head. A result then rests on few keys, and the bound sees each."""
    column = (torch.arange(tokens)[:, None] + torch.randint(width, (heads,))) % width
    size = torch.empty(tokens, heads, 1).uniform_(1, 2) * (2 * torch.randint(2, (tokens, heads, 1)) - 1)
    return torch.zeros(tokens, heads, width).scatter_(2, column[..., None], size).to(dtype)


def tree(nodes):
    """Which nodes each node of a random tree sees: itself and its ancestors."""
    sees = torch.eye(nodes, dtype=torch.bool)
    for node in range(1, nodes):
        sees[node] |= sees[torch.randint(node, ())]
    return sees


class Batch:
    """The arguments of a call, on the CPU and by name. With `new` it is a call of extend_attention.

    Slots are scattered. Unlisted ones, slot 0 among them, hold NaN, and kv_indices has garbage at both ends.
    """

    def __init__(
        self, cached, new=None, heads=(4, 2), width=128, dtype=BF16, cache=None, dense=False, **options
    ):
        self.names = (DECODE if new is None else EXTEND).split()
        self.op = sglk.decode_attention if new is None else sglk.extend_attention
        tokens, rows = sum(cached), len(cached) if new is None else sum(new)
        values = (lambda *shape, dtype: normal(*shape, dtype=dtype)) if dense else marks
        self.slots = 1 + torch.randperm(tokens + 9)[:tokens]
        self.kv_indptr, self.kv_indices = (
            offsets(cached, first=3),
            torch.cat([torch.full((3,), FAR), self.slots, torch.full((5,), FAR)]),
        )
        caches = poisoned(2, tokens + 10, heads[1], width, dtype=dtype)
        caches[0, self.slots], caches[1, self.slots] = (
            make(tokens, heads[1], width, dtype=dtype) for make in (normal, values)
        )
        self.k_cache, self.v_cache = caches.to(cache or dtype)
        self.q, self.out = (
            normal(rows, heads[0], width, dtype=dtype),
            poisoned(rows, heads[0], width, dtype=dtype),
        )
        self.qo_indptr, self.max_new = (
            offsets([1] * rows if new is None else new, torch.int64),
            max(new or [1]),
        )
        self.k, self.v = (
            None if new is None else make(rows, heads[1], width, dtype=dtype) for make in (normal, values)
        )
        self.scale, self.k_scale, self.v_scale, self.logit_cap, self.sinks = width**-0.5, 1.0, 1.0, 0.0, None
        self.window, self.mask, self.mask_indptr = -1, None, None
        vars(self).update(options)

    def requests(self):
        """The slots and the rows of each request."""
        spans = zip(pairwise(self.kv_indptr.tolist()), pairwise(self.qo_indptr.tolist()))
        return [(self.kv_indices[slice(*keys)], slice(*rows)) for keys, rows in spans]

    def with_masks(self, make=tree, dtype=torch.uint8):
        """`make(n)` says which new keys each of n queries sees. The columns of cached keys hold noise."""
        sizes = [(rows.stop - rows.start, len(slots)) for slots, rows in self.requests()]
        masks = [torch.cat([torch.rand(n, p) < 0.5, make(n)], 1).flatten() for n, p in sizes]
        self.mask, self.mask_indptr = (
            torch.cat(masks).to(dtype),
            offsets([len(m) for m in masks], torch.int64),
        )
        return self

    def sees(self, request, cached, new):
        """For each query of a request, which of its cached and then of its new keys count."""
        if self.k is None:
            return torch.ones(1, cached, dtype=torch.bool)
        if self.mask is not None:
            rows = self.mask[self.mask_indptr[request] :][: new * (cached + new)].view(new, cached + new)
            return (rows != 0) | (torch.arange(cached + new) < cached)
        behind = cached + torch.arange(new)[:, None] - torch.arange(cached + new)
        return (behind >= 0) & (behind <= (self.window if self.window > 0 else math.inf))

    def expected(self, request, slots, rows, device):
        """The exact rows of one request, and how far a result may be from them."""
        q, scale = self.q[rows].to(device).double(), self.scale
        k, v = (
            c.view(torch.uint8)[slots].view(c.dtype).to(device).double() for c in (self.k_cache, self.v_cache)
        )
        k, v = k * self.k_scale, v * self.v_scale
        if self.k is not None:
            k, v = torch.cat([k, self.k[rows].to(k)]), torch.cat([v, self.v[rows].to(v)])
        hidden, group = ~self.sees(request, len(slots), len(q)).to(device), q.shape[1] // k.shape[1]
        want, bound = torch.zeros_like(q), torch.zeros_like(q)
        for head in range(q.shape[1] if len(k) else 0):
            query, keys, values = q[:, head], k[:, head // group], v[:, head // group]
            scores = scale * query @ keys.T
            scores = self.logit_cap * torch.tanh(scores / self.logit_cap) if self.logit_cap > 0 else scores
            sink = torch.full_like(
                scores[:, :1], -math.inf if self.sinks is None else self.sinks[head].item()
            )
            weights = torch.cat([scores.masked_fill(hidden, -math.inf), sink], 1).softmax(1).nan_to_num(0)
            reach = (abs(scale) * query.abs() @ keys.abs().T).masked_fill(hidden, 0).amax(
                1, True
            ) + self.logit_cap
            slack = (2 * torch.finfo(self.q.dtype).eps + 4e-6 * reach) * weights[
                :, :-1
            ] + 2**-24 * weights.amax(1, True) * ~hidden
            want[:, head], bound[:, head] = (
                weights[:, :-1] @ values,
                slack @ values.abs() + 2**-24 * (slack.sum(1, True) > 0),
            )
        return want.cpu(), bound.cpu()

    def arguments(self, device):
        return [
            a.to(device, copy=True) if torch.is_tensor(a) else a
            for a in (getattr(self, name) for name in self.names)
        ]

    def run(self, device):
        """The result. Nothing else may change."""
        placed = {
            name: Guarded(getattr(self, name), device)
            for name in self.names
            if torch.is_tensor(getattr(self, name))
        }
        self.op(*(placed[name].tensor if name in placed else getattr(self, name) for name in self.names))
        got = placed.pop("out").read()
        for tensor in placed.values():
            tensor.assert_unchanged()
        return got

    def assert_right(self, got, device, but=()):
        for request, (slots, rows) in enumerate(self.requests()):
            if request not in but:
                assert_within(
                    got[rows].cpu(), *self.expected(request, slots, rows, device), f"request {request}"
                )

    def check(self, device, but=()):
        got = self.run(device)
        self.assert_right(got, device, but)
        return got


def both(cached, new, **options):
    """A call of each operator."""
    return [Batch(cached, **options), Batch(cached, new, **options)]


def with_scores(batch, scores):
    """Gives the cached keys these scores, rounded to their dtype, against every query."""
    batch.q[:], batch.scale = 0, 1.0
    batch.q[..., 5] = 1
    keys = batch.k_cache.float()
    keys[batch.slots, :, 5] = scores[:, None]
    batch.k_cache = keys.to(batch.k_cache.dtype)
    return batch
