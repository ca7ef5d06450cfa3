"""Black-box checks of the top-k operators."""

import math

import pytest
import torch

from conformance.elementwise_support import Placed, assert_no_pending_error, i32

K = 2048
POISON = -77
# fast_topk, fast_topk_transform_fused, fast_topk_transform_ragged_fused, deepseek_v4_topk_transform_512
OPERATORS = ["plain", "paged", "ragged", "v4"]


def assert_selection(picked, window):
    """`picked` (k positions, -1 for padding) is a right answer for the scores `window`."""
    k, n = len(picked), len(window)
    if n <= k:
        assert picked.tolist() == list(range(n)) + [-1] * (k - n), "a short row must be 0..n-1, then -1"
        return
    assert picked.min() >= 0 and picked.max() < n, "position outside the row"
    chosen = torch.zeros(n, dtype=torch.bool)
    chosen[picked] = True
    assert chosen.sum() == k, "repeated position"
    inside, outside = window[chosen & ~window.isnan()], window[~chosen & ~window.isnan()]
    if len(inside) and len(outside):
        wrong = int((inside < outside.max()).sum())
        assert wrong == 0, f"{wrong} of {k} chosen scores are below one that was left out"


def assert_rows(picked, scores, lengths, starts=None):
    for row, n in enumerate(lengths):
        start = starts[row] if starts else 0
        assert_selection(picked[row].long(), scores[row, start : start + max(n, 0)])


def unmap(values, table):
    """Where each value stands in `table`, whose entries are distinct; -1 stays -1."""
    ordered, order = table.sort()
    at = torch.searchsorted(ordered, values.to(table.dtype)).clamp(max=len(table) - 1)
    assert ((ordered[at] == values) | (values == -1)).all(), "value that is not in the row's table"
    return torch.where(values == -1, -1, order[at])


def place_scores(scores, lengths, starts, device):
    """Odd row stride, unaligned base, and winning scores everywhere outside the windows."""
    padded = torch.full((len(scores), scores.shape[1] + 3 - scores.shape[1] % 2), math.inf)
    for row, n in enumerate(lengths):
        start = starts[row] if starts else 0
        window = slice(start, start + max(n, 0))
        padded[row, window] = scores[row, window]
    placed = Placed(padded, device, skew=1)
    return placed, placed.t[:, : scores.shape[1]]


def make_table(rows, columns, device):
    table = Placed(torch.randperm(rows * (columns + 5)).int().view(rows, columns + 5), device)
    return table, table.t[:, :columns]


def check(ops, device, kind, scores, lengths, starts=None, *, cu=None, k=512, page=64, raw=True):
    rows, width = scores.shape
    source, score = place_scores(scores, lengths, starts, device)
    lens = Placed(i32(lengths), device)
    row_starts = i32(starts).to(device) if starts else None
    out = Placed(torch.full((rows, k if kind == "v4" else K), POISON, dtype=torch.int32), device)
    if kind == "plain":
        ops.fast_topk(score, out.t, lens.t, row_starts)
        picked = out.read()
    elif kind == "ragged":
        offsets = i32([1000 * row + 7 for row in range(rows)])
        ops.fast_topk_transform_ragged_fused(score, lens.t, out.t, offsets.to(device), row_starts)
        got = out.read()
        assert ((got == -1) | (got >= offsets[:, None])).all()
        picked = torch.where(got == -1, -1, got - offsets[:, None])
    elif kind == "paged":
        cu = cu or list(range(rows + 1))
        table, view = make_table(len(cu) - 1, width, device)
        ops.fast_topk_transform_fused(score, lens.t, out.t, view, i32(cu).to(device), row_starts)
        table.assert_unchanged()
        picked = out.read().long()
        for sequence in range(len(cu) - 1):
            owned = slice(cu[sequence], cu[sequence + 1])
            picked[owned] = unmap(picked[owned], table.source[sequence])
        lengths = lengths[: cu[-1]] + [0] * (rows - cu[-1])
    else:
        table, view = make_table(rows, -(-width // page), device)
        positions = Placed(out.source, device)
        ops.deepseek_v4_topk_transform_512(score, lens.t, view, out.t, page, positions.t if raw else None)
        table.assert_unchanged()
        picked = out.read().long()
        for row in range(rows):
            slots = (table.source[row, :, None].long() * page + torch.arange(page)).flatten()
            picked[row] = unmap(picked[row], slots)
        if raw:
            assert torch.equal(positions.read().long(), picked), "raw_indices and page_indices disagree"
    source.assert_unchanged()
    lens.assert_unchanged()
    assert_rows(picked, scores, lengths, starts)


@pytest.mark.parametrize("kind", OPERATORS)
def test_short_and_long_rows(ops, device, kind):
    k = 512 if kind == "v4" else K
    lengths = [0, 1, k - 1, k, k + 1, 3001, 9000]
    check(ops, device, kind, torch.randn(len(lengths), 9000), lengths)


@pytest.mark.parametrize("kind", ["plain", "paged", "ragged"])
def test_row_starts(ops, device, kind):
    check(ops, device, kind, torch.randn(4, 7000), [2500, 100, 4001, 2049], [0, 6000, 2999, 1])


@pytest.mark.parametrize("kind", ["plain", "v4"])
def test_awkward_scores(ops, device, kind):
    n = 4000
    forced = torch.randn(n)
    forced[:16], forced[-128:], forced[500:2500] = math.inf, math.inf, -math.inf
    rows = [
        torch.zeros(n),
        torch.randint(-2, 3, (n,)).float(),
        -torch.rand(n) - 1,
        1 + torch.randperm(n) * 2.0**-23,
        torch.randn(n) * 1e30,
        torch.randn(n) * 1e-30,
        forced,
        torch.full((n,), -math.inf),
    ]
    check(ops, device, kind, torch.stack(rows), [n] * len(rows))


def test_nan_scores_still_give_valid_positions(ops, device):
    scores = torch.randn(2, 3500)
    scores[0, ::7], scores[1] = math.nan, math.nan
    for kind in ("paged", "v4"):
        check(ops, device, kind, scores, [3500, 3500])


@pytest.mark.parametrize(
    "kind", ["plain", *(pytest.param(kind, marks=pytest.mark.beyond) for kind in OPERATORS[1:])]
)
def test_negative_lengths(ops, device, kind):
    check(ops, device, kind, torch.randn(3, K), [-4, 5, -1])


def test_paged_rows_share_their_sequence_table(ops, device):
    lengths, cu = [2047, 2048, 2049, 30, 2600, 2601], [0, 3, 3, 4, 6]
    check(ops, device, "paged", torch.randn(6, 2601), lengths, cu=cu)
    check(ops, device, "paged", torch.randn(6, 4700), lengths, [0, 0, 0, 2049, 2079, 2079], cu=cu)


def test_v4_k_and_page_size(ops, device):
    for k, page, raw in [(1024, 64, True), (512, 1, False), (1, 256, True), (100, 2, False)]:
        check(ops, device, "v4", torch.randn(3, 2500), [k, k + 1, 2500], k=k, page=page, raw=raw)


def test_bad_arguments_are_refused(ops, device):
    def ints(*shape):
        return torch.zeros(shape, dtype=torch.int32, device=device)

    score = torch.zeros(2, 4096, device=device)
    for op, arguments in [
        (ops.fast_topk, (score, ints(2, 1024), ints(2), None)),
        (ops.fast_topk, (score.half(), ints(2, K), ints(2), None)),
        (ops.fast_topk, (score, ints(2, K), ints(3), None)),
        (ops.fast_topk, (score, ints(2, K), ints(2).long(), None)),
        (ops.fast_topk_transform_fused, (score, ints(2), ints(2, K), ints(1, 4096), ints(3), None)),
        (ops.fast_topk_transform_ragged_fused, (score, ints(2), ints(2, K), ints(1), None)),
        (ops.deepseek_v4_topk_transform_512, (score, ints(2), ints(2, 64), ints(2, 512), 48, None)),
        (ops.deepseek_v4_topk_transform_512, (score, ints(2), ints(2, 64), ints(2, 0), 64, None)),
        (ops.deepseek_v4_topk_transform_512, (score, ints(2), ints(2, 64), ints(2, 512), 64, ints(2, 256))),
    ]:
        with pytest.raises(RuntimeError):
            op(*arguments)


@pytest.mark.beyond
@pytest.mark.parametrize("kind", OPERATORS)
def test_many_scores_close_to_the_threshold(ops, device, kind):
    n = 24000
    check(ops, device, kind, torch.stack([1 + 0.1 * torch.rand(n), 1 + torch.arange(n) * 2.0**-23]), [n, n])


@pytest.mark.beyond
def test_paged_rows_of_no_sequence(ops, device):
    check(ops, device, "paged", torch.randn(4, K), [5, 6, 1, 1], cu=[0, 2])


@pytest.mark.beyond
def test_no_rows(ops, device):
    for kind in OPERATORS:
        check(ops, device, kind, torch.randn(0, K), [])
        assert_no_pending_error(device)


@pytest.mark.big
def test_long_context_decode(ops, device):
    for kind in OPERATORS:
        check(ops, device, kind, torch.randn(32, 131072), [131072, *torch.randint(131072, (31,)).tolist()])
    check(ops, device, "v4", torch.randn(8, 262144), [262144] * 8, k=1024)


@pytest.mark.big
def test_prefill_of_many_sequences(ops, device):
    sequences = 1100
    lengths = torch.randint(1, 4000, (2 * sequences,)).tolist()
    starts = torch.randint(1000, (2 * sequences,)).tolist()
    cu = list(range(0, 2 * sequences + 1, 2))
    check(ops, device, "paged", torch.randn(2 * sequences, 5000), lengths, starts, cu=cu)
