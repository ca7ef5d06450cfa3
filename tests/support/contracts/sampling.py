"""Sampling by a sort, in float64. Settings and draws lie between boundaries, so one token is right."""

import math

import torch

INF, NAN = math.inf, math.nan


def logits_of(rows, vocabulary, spread):
    return (torch.randn(rows, vocabulary) * spread).bfloat16().float()


def kept(weights, top_k=0, top_p=1.0, min_p=0.0):
    ordered, order = weights.sort(descending=True, stable=True)
    passes = (ordered > 0) & (ordered >= min_p * ordered[0])
    if top_p < 1:
        passes &= ordered.cumsum(0) - ordered <= top_p * weights.sum()
    if top_k >= 1:
        passes[top_k:] = False
    return torch.zeros_like(weights).scatter(0, order, ordered * passes)


def between_tokens(weights, top_p):
    """A value near top_p in the middle of one token's share."""
    shares = (weights / weights.sum()).sort(descending=True).values
    shares = shares[shares > 2e-5]
    return (shares.cumsum(0) - shares / 2)[min(int((shares.cumsum(0) < top_p).sum()), len(shares) - 1)].item()


def draws(weights, count):
    """Tokens, the lightest that can be told apart among them, and a uniform value that selects each."""
    shares = weights / weights.sum()
    wide = (shares > 2e-5).nonzero()[:, 0]
    tokens = torch.cat(
        [wide[shares[wide].argmin()][None], wide[[0, -1]], wide[torch.randint(len(wide), (count,))]]
    )[:count]
    return tokens, (shares.cumsum(0) - shares / 2)[tokens].float()


def sample(
    device,
    values,
    uniform,
    top_k=None,
    top_p=None,
    min_p=None,
    temperature=None,
    probs=False,
    dtype=torch.int32,
):
    def column(setting, kind=torch.float32):
        return (
            None
            if setting is None
            else torch.as_tensor(setting, dtype=kind).expand(len(values)).contiguous().to(device)
        )

    tokens = torch.full((len(values) + 2,), -7, dtype=dtype, device=device)
    values = values.to(device)
    before = values.clone()
    settings = column(uniform), column(top_k, torch.int32), column(top_p), column(min_p)
    if probs:
        torch.ops.sglk.sample_from_probs(tokens[1:-1], values, *settings)
    else:
        torch.ops.sglk.sample_from_logits(tokens[1:-1], values, column(temperature), *settings)
    torch.testing.assert_close(values, before, rtol=0, atol=0, equal_nan=True)
    assert tokens[[0, -1]].tolist() == [-7, -7]
    return tokens[1:-1].tolist()


def check_row(device, row, top_k, top_p, min_p, probs, count=5, temperature=0.75):
    weights = ((row.double() - row.max()) / temperature).exp()
    if probs:
        row = (weights / weights.sum()).float()
        weights = row.double()
    top_p = top_p and between_tokens(weights, top_p)
    tokens, uniform = draws(kept(weights, top_k or 0, top_p or 1.0, min_p or 0.0), count)
    assert (
        sample(device, row.repeat(count, 1), uniform, top_k, top_p, min_p, temperature, probs)
        == tokens.tolist()
    )


def renormalized(probs, cutoffs):
    weights = probs.double() * (probs >= cutoffs[:, None])
    return (weights / weights.sum(1, keepdim=True)).float()
