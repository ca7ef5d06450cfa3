"""The grouped gate in float64."""

import math
from dataclasses import dataclass
from itertools import combinations, islice

import torch

from support.checks import (
    F32,
    assert_same_bits,
    assert_within,
    i32,
)
from support.contracts.layer import (
    poisoned,
)
from support.layouts import Guarded


@dataclass
class Gate:
    experts: int
    groups: int
    kept: int
    k: int
    renormalize: bool = True
    scale: float = 2.5
    shared: int = 0
    shared_weight: float = 0.4

    def inputs(self, tokens, dtype=F32):
        return (2 * torch.randn(tokens, self.experts)).to(dtype), 0.2 * torch.randn(self.experts)

    def arguments(self, device, logits, bias, valid=None, skew=0):
        shape = len(logits), self.k + self.shared
        self.placed = [
            Guarded(t, device, skew=skew)
            for t in (poisoned(*shape), torch.full(shape, -7, dtype=torch.int32), logits, bias)
        ]
        options = self.groups, self.kept, self.renormalize, self.scale, self.shared, self.shared_weight
        return [*(p.tensor for p in self.placed), *options, None if valid is None else i32(valid).to(device)]

    def read(self):
        for source in self.placed[2:]:
            source.assert_unchanged()
        return self.placed[0].read(), self.placed[1].read()

    def run(self, device, logits, bias, **options):
        torch.ops.sglk.grouped_topk_sigmoid(*self.arguments(device, logits, bias, **options))
        return self.read()

    def ranking(self, logits, bias):
        """The experts' scores, the groups' scores, and the groups kept when ties go to the lowest."""
        score = torch.sigmoid(logits.double()) + bias.double()
        members = score.unflatten(1, (self.groups, self.experts // self.groups))
        group_score = members.topk(min(2, members.shape[2])).values.sum(-1)
        return score, group_score, group_score.sort(descending=True, stable=True).indices[:, : self.kept]

    def candidates(self, kept):
        mask = torch.zeros(len(kept), self.groups, dtype=torch.bool).scatter_(1, kept, True)
        return mask.repeat_interleave(self.experts // self.groups, 1)

    def is_best(self, ids, score, kept):
        """For each row: `ids` are in the groups `kept`, and score as the best of those do, in order."""
        allowed = self.candidates(kept)
        got, best = score.gather(1, ids), score.masked_fill(~allowed, -math.inf).topk(self.k).values
        close = (got == best) | ((got - best).abs() <= 2 * score_tolerance(best))
        return (close & allowed.gather(1, ids)).all(1)

    def assert_valid_ids(self, ids):
        routed = ids[:, : self.k].sort().values
        assert ((routed >= 0) & (routed < self.experts)).all(), "an id out of range"
        assert (routed[:, 1:] != routed[:, :-1]).all(), "an expert chosen twice"
        assert (ids[:, self.k :] == self.experts + torch.arange(self.shared)).all(), "shared experts' ids"

    def verify(self, weights, ids, logits, bias):
        self.assert_valid_ids(ids)
        ids, (score, group_score, kept) = ids[:, : self.k].long(), self.ranking(logits, bias)
        for row in (~self.is_best(ids, score, kept)).nonzero().flatten().tolist():
            # Groups within the tolerance of the last one kept may change places with it.
            sums, edge = group_score[row], group_score[row, kept[row, -1]]
            near = (sums == edge) | ((sums - edge).abs() <= 4 * score_tolerance(edge))
            sure = ((sums > edge) & ~near).nonzero().flatten().tolist()
            others = islice(combinations(near.nonzero().flatten().tolist(), self.kept - len(sure)), 100)
            passes = (
                self.is_best(ids[row, None], score[row, None], torch.tensor([[*sure, *more]]))
                for more in others
            )
            assert any(passes), f"row {row} chose {ids[row].tolist()}"
        want = torch.sigmoid(logits.double()).gather(1, ids)
        want = self.scale * (want / (want.sum(1, keepdim=True) + 1e-20) if self.renormalize else want)
        assert_within(weights[:, : self.k], want, 3e-5 * want.abs() + 1e-16, "topk_weights")
        assert (weights[:, self.k :] == self.shared_weight).all(), "shared experts' weights"

    def check(self, device, logits, bias, **options):
        weights, ids = self.run(device, logits, bias, **options)
        self.verify(weights, ids, logits, bias)
        return ids

    def check_exactly(self, device, logits, bias):
        """For inputs whose scores are equal by construction or far apart."""
        ids, (score, _, kept) = self.check(device, logits, bias), self.ranking(logits, bias)
        want = (
            score.clamp(min=-1e300)
            .masked_fill(~self.candidates(kept), -math.inf)
            .sort(descending=True, stable=True)
            .indices
        )
        assert_same_bits(ids[:, : self.k], want[:, : self.k].int(), "topk_ids")


def score_tolerance(score):
    return 1e-6 + 2.0**-23 * score.abs().nan_to_num(0, 0)


MODELS = {
    "deepseek": (256, 8, 4, 8),
    "kimi": (384, 1, 1, 8),
    "glm": (160, 1, 1, 8),
    "moonlight": (64, 1, 1, 6),
}
