"""docs/operators/sampling.md"""

import pytest
import torch

from support.contracts.sampling import (
    INF,
    NAN,
    between_tokens,
    check_row,
    draws,
    kept,
    logits_of,
    renormalized,
    sample,
)

FILTERS = [
    (None, None, None),
    (20, None, None),
    (None, 0.9, None),
    (None, None, 0.0513),
    (50, 0.8, 0.0107),
    (3000, 0.99, None),
]


@pytest.mark.parametrize("probs", [False, True])
@pytest.mark.parametrize("filters", FILTERS)
@pytest.mark.parametrize("vocabulary,spread", [(7, 1), (1001, 4), (9000, 1)])
def test_draws(device, vocabulary, spread, filters, probs):
    check_row(device, logits_of(1, vocabulary, spread)[0], *filters, probs)


@pytest.mark.big
@pytest.mark.parametrize("probs", [False, True])
@pytest.mark.parametrize("filters", FILTERS)
@pytest.mark.parametrize(
    "vocabulary,spread,rows", [(50257, 2, 1), (151936, 6, 16), (262144, 2, 300), (1 << 22, 5, 3)]
)
def test_real_vocabularies(device, vocabulary, spread, rows, filters, probs):
    check_row(device, logits_of(1, vocabulary, spread)[0], *filters, probs, rows)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_logits_in_a_padded_buffer(device, dtype):
    buffer = torch.full((4, 1031), INF, dtype=dtype, device=device)
    row = logits_of(1, 1025, 3)[0].to(dtype)
    buffer[:, 3:1028] = row.to(device)
    tokens, uniform = draws(kept(row.double().exp(), 40), 4)
    assert sample(device, buffer[:, 3:1028], uniform, 40, dtype=torch.int64) == tokens.tolist()


def test_every_row_has_its_own_settings(device):
    logits = logits_of(5, 3000, 3)
    top_k, min_p, temperature = [1, 1 << 30, 7, -1, 0], [0, 0, 0, 0.21, 0], [1, 0.5, 2, 1, 1.25]
    weights = (logits.double() / torch.tensor(temperature)[:, None]).exp()
    top_p = [1, between_tokens(weights[1], 0.7), 1, 1.5, 1]
    picks = [draws(kept(*row), 1) for row in zip(weights, top_k, top_p, min_p)]
    got = sample(device, logits, torch.cat([u for _, u in picks]), top_k, top_p, min_p, temperature)
    assert got == [int(token) for token, _ in picks]


@pytest.mark.parametrize(
    "settings", [{"top_k": 1}, {"temperature": 0.0}, {"top_p": 0.0}, {"temperature": 1e-30, "top_k": 1}]
)
def test_greedy_takes_the_first_of_the_largest(device, settings):
    logits = logits_of(3, 5000, 2)
    logits[:, [4999, 2047, 2048]] = 30
    assert sample(device, logits, [0.0, 0.5, 0.999], **settings) == [2047] * 3


def test_ties_go_to_the_lower_ids(device):
    flat = torch.zeros(3, 6000)
    assert sample(device, flat, [0.0, 0.55, 0.9999], top_k=10) == [0, 5, 9]
    assert sample(device, flat, [0.0, 1000.5 / 3001, 0.99999], top_p=3000.5 / 6000) == [0, 1000, 3000]


def test_filters_use_the_unfiltered_weights(device):
    probs = torch.tensor([[0.1, 0.3, 0.15, 0.25, 0.2]])
    assert sample(device, probs, 0.999, top_k=3, top_p=0.6, probs=True) == [4]


def test_probabilities_need_not_sum_to_one(device):
    probs = torch.tensor([[10.0, 0, 30, 60]]).repeat(3, 1)
    assert sample(device, probs, [0.0, 0.3, 0.4], top_p=0.8, probs=True) == [2, 2, 3]


@pytest.mark.parametrize("settings", [{}, {"top_k": 50}, {"top_p": 0.999}])
def test_masked_tokens_are_never_drawn(device, settings):
    logits = torch.full((6, 4100), -INF)
    logits[:, 5:900] = NAN
    logits[:, [1000, 4000]] = -3e38
    assert (
        sample(device, logits, [0.0, -1.0, NAN, 1 - 2.0**-24, 1.0, 7.0], **settings)
        == [1000] * 3 + [4000] * 3
    )


def test_infinite_logits_share_the_weight(device):
    logits = logits_of(2, 300, 3)
    logits[:, [17, 200]] = INF
    assert sample(device, logits, [0.4, 0.6]) == [17, 200]


def test_a_row_with_no_weight_gives_token_zero(device):
    assert sample(device, torch.tensor([[-INF] * 70, [NAN] * 70]), 0.5, top_p=0.9) == [0, 0]
    assert sample(device, torch.tensor([[0.0] * 70, [-1.0] * 70]), 0.5, probs=True) == [0, 0]


def test_one_token_and_no_rows(device):
    assert sample(device, torch.zeros(2, 1), 0.9, 5, 0.5, 0.5) == [0, 0]
    assert sample(device, torch.zeros(0, 100), 0.5) == []


@pytest.mark.parametrize("vocabulary,rows", [(9000, 9), pytest.param(151936, 400, marks=pytest.mark.big)])
def test_a_row_does_not_depend_on_its_batch(device, vocabulary, rows):
    """The draws lie on boundaries between tokens, where any change of rounding shows."""
    row = logits_of(1, vocabulary, 1)
    uniform = row[0].double().softmax(0).cumsum(0)[torch.randint(vocabulary, (rows,))].float()
    together = sample(device, row.repeat(rows, 1), uniform)
    assert together == [sample(device, row, u)[0] for u in uniform]


def test_bad_arguments_raise(device):
    tokens, logits = torch.zeros(2, dtype=torch.int32, device=device), torch.zeros(2, 9, device=device)
    uniform, draw = torch.zeros(2, device=device), torch.ops.sglk.sample_from_logits
    for arguments in [
        (tokens[:1], logits, None, uniform),
        (tokens, logits, None, uniform[:1]),
        (tokens, logits[:, :0], None, uniform),
    ]:
        with pytest.raises(RuntimeError):
            draw(*arguments, None, None, None)
    with pytest.raises(RuntimeError, match="top_k"):
        draw(tokens, logits, None, uniform, uniform, None, None)


SIZES = [(3, 111), (2, 7000), pytest.param(130, 151936, marks=pytest.mark.big)]


@pytest.mark.parametrize("rows,vocabulary", SIZES)
@pytest.mark.parametrize("per_row", [False, True])
def test_top_k_renorm(ops, device, rows, vocabulary, per_row):
    probs = logits_of(rows, vocabulary, 2).softmax(1)
    top_k = torch.randint(1, vocabulary, (rows,), dtype=torch.int32) if per_row else torch.full((rows,), 20)
    cutoffs = probs.sort(descending=True).values[torch.arange(rows), top_k.long() - 1]
    out = torch.full_like(probs, NAN, device=device)
    ops.top_k_renorm_probs(probs.to(device), out, top_k.to(device) if per_row else None, 20)
    torch.testing.assert_close(out.cpu(), renormalized(probs, cutoffs), rtol=1e-5, atol=0)


@pytest.mark.parametrize("rows,vocabulary", SIZES)
@pytest.mark.parametrize("in_place", [False, True])
def test_top_p_renorm(ops, device, rows, vocabulary, in_place):
    probs = logits_of(rows, vocabulary, 3).softmax(1)
    top_p = torch.tensor([between_tokens(row.double(), 0.3 + 0.6 * i / rows) for i, row in enumerate(probs)])
    ordered = probs.sort(descending=True).values
    last = (ordered.double().cumsum(1) < top_p[:, None] * probs.double().sum(1, keepdim=True)).sum(1)
    given = probs.to(device, copy=True)
    out = given if in_place else torch.full_like(given, NAN)
    ops.top_p_renorm_probs(given, out, top_p.to(device), 0.0)
    torch.testing.assert_close(
        out.cpu(), renormalized(probs, ordered[torch.arange(rows), last]), rtol=1e-5, atol=0
    )


def test_renorm_with_no_filter_and_no_weight(ops, device):
    probs = torch.tensor([[1.0, 3, 0, 1e-20], [0, 0, 0, 0]], device=device)
    for operator, setting in (ops.top_k_renorm_probs, 1 << 30), (ops.top_p_renorm_probs, 1.0):
        out = torch.full_like(probs, NAN)
        operator(probs, out, None, setting)
        torch.testing.assert_close(out.cpu(), probs.cpu() / 4, rtol=1e-5, atol=0)
