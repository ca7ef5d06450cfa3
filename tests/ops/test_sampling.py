"""Sampling against a float64 reference that sorts, on rows that reach every path of the kernels."""

import math
import random

import pytest
import torch

import sgl_kernel
from sglk import ops as sglk_ops
from sglk._cases.sampling import KINDS_OF_ROW, logits_of
from support.checks import BF16, F16, F32, assert_same_bits
from support.contracts.sampling import kept
from support.devices import capture, posing_as
from support.layouts import Guarded

TOLERANCE = 2e-6


def few_values(vocabulary):
    return torch.randint(3, (vocabulary,)) / 4 + 10


def cluster_and_outliers(vocabulary):
    """One bin of the histogram holds nearly everything."""
    row = 1e-4 * torch.randn(vocabulary)
    row[torch.randint(vocabulary, (2,))] = torch.tensor([4.0, -20.0])
    return row


def crowded_bins(vocabulary):
    """Neighbouring bins of the histogram each hold more than the list does."""
    row = vocabulary / 4e5 * torch.rand(vocabulary)
    row[0] = -12
    return row


def likely_tokens_together(vocabulary):
    row = torch.randn(vocabulary)
    row[:100] += 12 * torch.rand(min(100, vocabulary))
    return row


def one_run_allowed(vocabulary):
    row = torch.full((vocabulary,), -math.inf)
    row[vocabulary // 2 :][:2500] = torch.randn(vocabulary)[vocabulary // 2 :][:2500]
    return row


ROWS = {
    **{kind: lambda vocabulary, kind=kind: logits_of(kind, 1, vocabulary)[0] for kind in KINDS_OF_ROW},
    **{
        make.__name__: make
        for make in (few_values, cluster_and_outliers, crowded_bins, likely_tokens_together, one_run_allowed)
    },
    "rising": lambda vocabulary: torch.linspace(-3, 3, vocabulary),
    "tiny": lambda vocabulary: 1e-38 * torch.randn(vocabulary),
    "huge": lambda vocabulary: 3e38 * (2 * torch.rand(vocabulary) - 1),
    "infinite": lambda vocabulary: torch.randn(vocabulary).masked_fill(
        torch.rand(vocabulary) < 0.4, math.inf
    ),
}


def weights_of(row, temperature=None):
    """Of logits, or of probabilities if there is no temperature."""
    row = row.double()
    if row.max() == math.inf:
        return (row == math.inf).double()
    return row if temperature is None else ((row - row.max()) / temperature).exp().nan_to_num(0)


def assert_drawn(token, row, weights, uniform, top_k, top_p, min_p):
    """The token is right for some settings within the tolerances."""
    if not weights.any():
        assert token == 0
        return
    order = row.argsort(descending=True, stable=True)
    ordered = weights[order]
    least, most = (
        max(
            1,
            int(
                kept_in_order(
                    ordered, top_k, top_p + sign * TOLERANCE * (top_p < 1), min_p * (1 - sign * 1e-5)
                ).sum()
            ),
        )
        for sign in (-1, 1)
    )
    rank = int((order == token).nonzero())
    assert rank < most and weights[token] > 0, f"token {token} of rank {rank} is not among the {most} kept"
    counts = torch.arange(max(least, rank + 1), most + 1) - 1
    total, before = ordered.cumsum(0)[counts], (ordered * (order < token)).cumsum(0)[counts]
    fits = (before / total <= uniform + TOLERANCE) & (
        (before + weights[token]) / total >= uniform - TOLERANCE
    )
    assert fits.any(), f"token {token} starts at {float(before[0] / total[0])}, for a draw of {uniform}"


def kept_in_order(ordered, top_k, top_p, min_p):
    passes = (
        (ordered > 0) & (ordered >= min_p * ordered[0]) & (torch.arange(len(ordered)) < (top_k or math.inf))
    )
    return passes & (ordered.cumsum(0) - ordered <= top_p * ordered.sum()) if top_p < 1 else passes


def random_settings(rng, rows, vocabulary):
    choices = {
        "temperature": [1.0, 1.0, 0.3, 0.7, 5.0],
        "uniform": [0.0, 1 - 2**-24, *(rng.random() for _ in range(12))],
        "top_k": [0, 0, 0, 2, 50, 600, rng.randint(1, vocabulary)],
        "top_p": [1.0, 0.1, 0.9, 0.99, 1 - 1e-6, rng.random()],
        "min_p": [0.0, 0.0, 0.0, 1e-4, 0.05, rng.random()],
    }
    return {name: torch.tensor(rng.choices(values, k=rows)) for name, values in choices.items()}


def check_sampling(device, rng, kind, rows, vocabulary):
    source = rng.choice([F32, F32, BF16, F16, "probs", "probs"])
    values, settings = (
        torch.stack([ROWS[kind](vocabulary) for _ in range(rows)]),
        random_settings(rng, rows, vocabulary),
    )
    if source == "probs":
        del settings["temperature"]
        values = (
            torch.stack([weights_of(row, 1) for row in values]) * rng.choice([1, 1e-5, 1e-30, 3e38])
        ).float()
    else:
        values = values.to(source)
    placed = Guarded(values, device, (vocabulary + rng.choice([0, 1, 8]), 1), skew=rng.choice([0, 0, 1]))
    sample = sglk_ops.sample_from_probs if source == "probs" else sglk_ops.sample_from_logits
    tokens = sample(placed.tensor, **{name: each.to(device) for name, each in settings.items()}).tolist()
    for i, (token, row) in enumerate(zip(tokens, values)):
        own = {name: each[i].item() for name, each in settings.items()}
        assert_drawn(token, row, weights_of(row, own.pop("temperature", None)), **own)


def check_renormalizing(device, rng, kind, rows, vocabulary):
    probs = torch.stack([weights_of(ROWS[kind](vocabulary), 1) for _ in range(rows)]).float()
    settings = random_settings(rng, rows, vocabulary)
    by_k = sgl_kernel.top_k_renorm_prob(probs.to(device), settings["top_k"].to(device)).cpu()
    by_p = sgl_kernel.top_p_renorm_prob(probs.to(device), settings["top_p"].to(device)).cpu()
    for row, k, p, *results in zip(
        probs.double(), settings["top_k"].tolist(), settings["top_p"].tolist(), by_k, by_p
    ):
        ordered = row.sort(descending=True).values
        shares = ordered.cumsum(0) / ordered.sum()
        reached = [min(int((shares < p + error).sum()), vocabulary - 1) for error in (-TOLERANCE, TOLERANCE)]
        last_kept = row[results[1] > 0].min() if p < 1 and row.any() else 0
        assert p >= 1 or ordered[reached[1]] <= last_kept <= ordered[reached[0]]
        for result, cut_off in zip(results, (ordered[min(k, vocabulary) - 1], last_kept)):
            want = row * (row >= cut_off)
            torch.testing.assert_close(
                result.double(), (want / want.sum()).nan_to_num(0), rtol=1e-5, atol=1e-37
            )


@pytest.mark.parametrize("check", [check_sampling, check_renormalizing])
@pytest.mark.parametrize("kind", ROWS)
def test_random_settings(device, check, kind):
    rng = random.Random(kind)
    check(device, rng, kind, 3, rng.randint(1, 700))
    with posing_as(device, compute_units=rng.choice([1, 304])):
        check(device, rng, kind, 6, rng.randint(6000, 18000))


@pytest.mark.parametrize("kind", ["peaked", "flat", "few_values"])
def test_a_vocabulary_whose_segments_are_several_chunks(device, kind):
    check_sampling(device, random.Random(kind), kind, 2, 270001)


@pytest.mark.parametrize("kind", ["peaked", "uniform", "cluster_and_outliers"])
def test_a_vocabulary_that_takes_a_second_round(device, kind):
    row, uniform, top_p = ROWS[kind](2**19 + 1), torch.tensor([0.6]), torch.tensor([0.9])
    (token,) = sglk_ops.sample_from_logits(
        row[None].to(device), uniform=uniform.to(device), top_p=top_p.to(device)
    )
    assert_drawn(int(token), row, weights_of(row, 1), float(uniform), len(row), float(top_p), 0)


@pytest.mark.big
@pytest.mark.parametrize("check", [check_sampling, check_renormalizing])
@pytest.mark.parametrize("kind", ROWS)
def test_random_settings_at_real_sizes(device, check, kind):
    rng = random.Random(kind)
    for rows, vocabulary in (24, 50257), (24, 151936), (2, 1 << 20):
        check(device, rng, kind, rows, vocabulary)


def test_a_token_depends_on_neither_the_parts_nor_the_alignment(device, seed):
    row = logits_of("flat", 1, 20001)[0]
    shares = kept(weights_of(row, 1), top_p=0.9)
    on_boundaries = (shares.cumsum(0) / shares.sum())[torch.randint(len(row), (4,))].float().to(device)
    results = []
    for compute_units, skew in (1, 0), (304, 1):
        with posing_as(device, compute_units):
            logits = Guarded(row.repeat(4, 1), device, skew=skew).tensor
            results.append(sglk_ops.sample_from_logits(logits, top_p=0.9, uniform=on_boundaries))
    assert_same_bits(*results)


def test_more_rows_than_share_the_scratch_memory(device):
    probs, top_k = torch.rand(1030, 5), torch.randint(1, 3, (1030,))
    tokens = sglk_ops.sample_from_probs(probs.to(device), top_k.to(device), uniform=0.0).cpu()
    best = probs.topk(2).indices
    assert torch.equal(tokens.long(), torch.where(top_k == 1, best[:, 0], best.amin(1)))


def test_the_wrappers_draw_from_a_generator(device, compile_whole):
    logits = torch.zeros(8, 500, device=device)
    first, second = (
        sglk_ops.sample_from_logits(logits, 0.7, 100, generator=torch.Generator(device).manual_seed(1))
        for _ in range(2)
    )
    assert torch.equal(first, second) and first.max() < 100 and len(first.unique()) > 1
    assert compile_whole(sglk_ops.sample_from_logits)(logits, 0.7, 100, 0.105).max() <= 52


@pytest.mark.big
@pytest.mark.parametrize("kind, top_k, top_p", [("peaked", 50, 0.99), ("flat", 0, 0.8), ("flat", 0, 1.0)])
def test_a_million_draws_fit_the_filtered_distribution(device, kind, top_k, top_p):
    row, draws = logits_of(kind, 1, 32000), 1 << 20
    tokens = sglk_ops.sample_from_logits(row.to(device).expand(draws, -1), 1.5, top_k, top_p).cpu()
    shares = kept(weights_of(row[0], 1.5), top_k, top_p)
    want, got = shares / shares.sum() * draws, tokens.bincount(minlength=32000)
    assert not got[want == 0].any()
    cells = want > 10
    chi_square, freedom = ((got - want) ** 2 / want)[cells].sum(), int(cells.sum())
    assert abs(chi_square - freedom) < 5 * math.sqrt(2 * freedom)


@pytest.mark.gpu
def test_a_thousand_replays_give_the_same_tokens(device):
    logits = torch.stack([make(151936) for make in ROWS.values() for _ in range(3)]).to(device)
    settings = {
        name: each.to(device) for name, each in random_settings(random.Random(0), *logits.shape).items()
    }
    first = sglk_ops.sample_from_logits(logits, **settings)
    changes = torch.zeros_like(first)
    replay = capture(device, lambda: changes.add_(sglk_ops.sample_from_logits(logits, **settings) != first))
    for _ in range(1000):
        replay()
    assert not changes.any()


def forms_of(number, device):
    """As users pass a whole number, for three rows."""
    dtypes = [torch.int64, torch.int32, torch.int16, torch.uint8]
    tensors = [
        torch.full(shape, number, dtype=dtype, device=device)
        for dtype in dtypes
        for shape in [(), (1,), (3,), (3, 1)]
    ]
    return [float(number), torch.tensor(number), torch.tensor([number]).numpy()[0], *tensors]


def test_a_setting_may_be_any_kind_of_number_or_tensor(device):
    logits = torch.randn(3, 200, device=device)
    probs, draw = logits.softmax(-1), torch.rand(3, device=device)
    calls = {
        "temperature": (2, lambda x: sglk_ops.sample_from_logits(logits, x, uniform=draw)),
        "top_k": (5, lambda x: sglk_ops.sample_from_logits(logits, top_k=x, uniform=draw)),
        "top_p": (0, lambda x: sglk_ops.sample_from_probs(probs, top_p=x, uniform=draw)),
        "min_p": (1, lambda x: sglk_ops.sample_from_probs(probs, min_p=x, uniform=draw)),
        "uniform": (0, lambda x: sglk_ops.sample_from_probs(probs, uniform=x)),
        "renormalized top_k": (5, lambda x: sgl_kernel.top_k_renorm_probs(probs, x)),
        "renormalized top_p": (1, lambda x: sgl_kernel.top_p_renorm_probs(probs, x)),
    }
    for name, (number, call) in calls.items():
        want = call(number)
        assert [form for form in forms_of(number, device) if not torch.equal(call(form), want)] == [], name
