"""The selection is exact for every distribution of scores, however a call is spread over the GPU."""

import contextlib
import ctypes
import math
import os

import pytest
import torch

import sgl_kernel
from sglk._cases.topk import K
from support import simulator
from support.contracts.topk import assert_rows
from support.devices import posing_as
from support.layouts import Guarded

KIB = 1024
TILE = 16384


def among_normal(n, share, *values):
    special = torch.tensor(values)[torch.randint(len(values), (n,))]
    return special.where(torch.rand(n) < share, torch.randn(n))


DISTRIBUTIONS = {
    "normal": torch.randn,
    "equal": torch.ones,
    "neighbouring floats": lambda n: 1 + torch.randint(300, (n,)) * 2.0**-23,
    "few values": lambda n: torch.randint(-2, 3, (n,)).float(),
    "many ties": lambda n: torch.randint(n // 20, (n,)).float(),
    "ascending": lambda n: torch.arange(n).float(),
    "descending": lambda n: -torch.arange(n).float(),
    "heavy tail": lambda n: (15 * torch.randn(n)).exp(),
    "subnormal": lambda n: torch.randint(-999, 999, (n,)) * 2.0**-149,
    "any bits": lambda n: torch.randint(-(2**31), 2**31, (n,), dtype=torch.int32).view(torch.float32),
    "both zeros": lambda n: among_normal(n, 0.99, 0.0, -0.0),
    "largest floats": lambda n: among_normal(n, 0.01, 3.4e38, -3.4e38),
    "mostly forced": lambda n: among_normal(n, 0.9, math.inf),
    "mostly masked": lambda n: among_normal(n, 0.99, -math.inf, math.nan),
    "only nan": lambda n: torch.full((n,), math.nan),
}


def select(scores, lengths, k, device, skew=0):
    """The positions, with a winning score in every place that is not part of a row."""
    rows, width = scores.shape
    outside = torch.arange(width) >= torch.tensor(lengths)[:, None]
    source = Guarded(scores.masked_fill(outside, math.inf), device, skew=skew).tensor
    lengths = torch.tensor(lengths, dtype=torch.int32, device=device)
    if k == K:
        return sgl_kernel.fast_topk_v2(source, lengths, K).cpu()
    out = Guarded(torch.zeros(rows, k, dtype=torch.int32), device)
    table = torch.zeros(rows, 1, dtype=torch.int32, device=device)
    sgl_kernel.deepseek_v4_topk_transform_512(source, lengths, table, out.tensor, 2**40)
    return out.read()


def check(scores, k, device, lengths=None, skew=0):
    lengths = lengths or [scores.shape[1]] * len(scores)
    assert_rows(select(scores, lengths, k, device, skew), scores, lengths)


@pytest.mark.parametrize("k", [K, 301])
@pytest.mark.parametrize(
    "width, units, budget, variant",
    [
        (5001, 1, None, "t256_short"),
        (9001, 15, None, "t512_short"),
        (TILE + 999, 15, None, "t1024_short"),
        (3 * TILE + 77, 15, None, "t512_long"),
        (2 * TILE + 5, 45, None, "t512_long"),
        (2 * TILE + 77, 1, 128 * KIB, "t256_long"),
    ],
)
def test_every_distribution(device, width, units, budget, variant, k):
    scores = torch.stack([make(width) for make in DISTRIBUTIONS.values()])
    with posing_as(device, compute_units=units, topk_lds_bytes=budget):
        check(scores, k, device, skew=1)
    if device.type == "cpu":
        assert simulator.last_launch().kernel.decode().endswith(variant)


@pytest.mark.parametrize("skew", range(4))
def test_tiny_rows_at_every_alignment(device, skew):
    lengths = list(range(2, 11))
    check(torch.randn(len(lengths), 12), 1, device, lengths, skew)


@pytest.mark.parametrize("units", [1, 6])
@pytest.mark.parametrize("width", [TILE // 2, TILE, 2 * TILE, 3 * TILE])
def test_the_ends_of_rows_that_just_fill_a_tile(device, width, units):
    scores = torch.randn(3, width)
    scores[:, :5] += 10
    scores[:, -8:] += 10
    with posing_as(device, compute_units=units):
        for skew in (0, 3):
            check(scores, 100, device, [width, width - 2, width - 3], skew)


@pytest.mark.parametrize("k", [K, 9])
@pytest.mark.parametrize("parts, length", [(2, 5 * TILE), (5, 2 * TILE), (32, TILE + 1)])
def test_splits_of_any_size_in_any_order(device, seed, parts, length, k):
    with posing_as(device, compute_units=parts):
        check(torch.randn(1, 5 * TILE), k, device, [length])


@contextlib.contextmanager
def scrubbed_heap():
    """Has malloc overwrite what it returns.

    Old heap memory may hold `kEmpty` (topk/split.h). A mailbox that starts with it loses a message, and the
    row then falls back to one workgroup.
    """
    mallopt, perturb = ctypes.CDLL(None).mallopt, -6
    mallopt(perturb, 0x55)
    try:
        yield
    finally:
        mallopt(perturb, 0)


def select_whole_and_split(scores, k, device):
    """The two order their output differently, which shows if a split row fell back to one workgroup."""
    results = []
    for units in (1, 16):
        with posing_as(device, compute_units=units), scrubbed_heap():
            results.append(select(scores[None], [len(scores)], k, device))
        assert_rows(results[-1], scores[None], [len(scores)])
    return results


@pytest.mark.simulator
@pytest.mark.parametrize("name", ["normal", "equal", "ascending"])
def test_a_team_does_the_work_wherever_the_best_scores_lie(device, seed, name):
    assert not torch.equal(*select_whole_and_split(DISTRIBUTIONS[name](4 * TILE), K, device))


def test_the_leader_goes_on_alone_if_one_member_has_too_many_of_the_best(device):
    # With 16 parts, the same run of every second tile goes to the same part.
    scores = torch.randn(20, 2 * TILE)
    scores[:, 4:20] += 100
    assert torch.equal(*select_whole_and_split(scores.flatten(), 512, device))


@pytest.mark.simulator
def test_splits_that_cannot_all_run_at_once_give_up_waiting(device):
    rows, length = 500, TILE + 1
    scores = torch.randn(1, 3 * TILE)
    with posing_as(device, compute_units=1):
        alone = select(scores, [length], K, device)
    assert_rows(alone, scores, [length])

    simulator.set_seed(1)
    lengths = torch.full((rows,), length, dtype=torch.int32, device=device)
    with posing_as(device, compute_units=2 * rows):
        got = sgl_kernel.fast_topk_v2(scores.to(device).expand(rows, -1), lengths, K).cpu()
    assert (got.sort()[0] == alone.sort()[0]).all()
    assert (got == alone).all(1).any(), "no leader went on alone, so this tests nothing"


def test_a_large_lds_budget(device):
    width = 6 * TILE
    scores = torch.stack([DISTRIBUTIONS[name](width) for name in ("normal", "ascending", "few values")])
    gfx950 = device.type == "cuda" or os.environ["SGLK_SIMULATE"] == "gfx950"
    with posing_as(device, compute_units=3, topk_lds_bytes=128 * KIB if gfx950 else 60 * KIB):
        check(scores, K, device)


def test_too_small_an_lds_budget_is_refused(device):
    with posing_as(device, topk_lds_bytes=16 * KIB), pytest.raises(RuntimeError, match="16384 bytes of LDS"):
        check(torch.randn(1, 3 * TILE), K, device)


@pytest.mark.simulator
def test_lds_follows_the_targets_budget(device):
    used = []
    for width in (3000, 2 * TILE, 3 * TILE):
        check(torch.randn(1, width), K, device)
        launch = simulator.last_launch()
        used.append(launch.static_lds_bytes + launch.dynamic_lds_bytes)
    if os.environ["SGLK_SIMULATE"] == "gfx950":
        assert 64 * KIB < max(used) <= 128 * KIB
    else:
        assert 32 * KIB < max(used) <= 48 * KIB


@pytest.mark.simulator
@pytest.mark.parametrize("rows, grid", [(2, [2, 10, 1]), (5, [5, 4, 1]), (11, [11, 1, 1])])
def test_few_rows_are_spread_over_the_compute_units(device, rows, grid):
    with posing_as(device, compute_units=20):
        check(torch.randn(rows, 3 * TILE), K, device, [10] * rows)
    assert list(simulator.last_launch().grid) == grid


@pytest.mark.big
@pytest.mark.parametrize("k", [K, 512])
@pytest.mark.parametrize("width", [163840, 1500001])
def test_every_distribution_in_long_rows(device, width, k):
    scores = torch.stack([make(width) for make in DISTRIBUTIONS.values()])
    check(scores, k, device)
    for row in scores:
        check(row[None], k, device)
