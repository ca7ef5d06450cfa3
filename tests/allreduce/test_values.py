"""What the sums are, with ranks in one process."""

import contextlib
import random
from functools import partial

import pytest
import torch

from sglk._cases import allreduce as reference
from sglk._cases.allreduce import RUN, assert_is_sum, reduce_registered, reduce_unregistered, reduced
from sglk._ranks.one_device import local_ranks
from support.layouts import Guarded

HALVES = [torch.float16, torch.bfloat16]
FLOATS = [torch.float32, *HALVES]
QUANTISED = [1, 2, 3]
ONE_STAGE, TWO_STAGES = 2048, 24_576  # elements


def quick(level):
    return partial(reference.reduce_quick, level=level)


def bits(values):
    return values.contiguous().view(torch.uint8)


@pytest.fixture
def connect(device):
    """Ranks with four channels, so that small messages reach every path."""
    with contextlib.ExitStack() as stack:
        yield lambda size: stack.enter_context(local_ranks(device, size, compute_units=1, timeout_s=20))


@pytest.mark.parametrize("size", [2, 4, 6, 8])
def test_any_size_and_alignment_writes_only_its_output(connect, device, size, seed):
    rng, ranks = random.Random(seed), connect(size)
    cases = [(reduce_unregistered, 0, dtype) for dtype in FLOATS]
    cases += [(quick(level), level, rng.choice(HALVES)) for level in range(4) if ranks.quick]
    for reduce, level, dtype in cases:
        packs = int(2 ** rng.uniform(0, 13))
        inputs = list(torch.randn(size, packs * 16 // dtype.itemsize).to(dtype))
        placed = [Guarded(values, device, skew=rng.randrange(8)) for values in inputs]
        outs = [Guarded(torch.zeros_like(values), device, skew=rng.randrange(8)) for values in inputs]
        pairs = [(inp.tensor, out.tensor) for inp, out in zip(placed, outs)]
        ranks.run(lambda rank, reduce=reduce, pairs=pairs: reduce(ranks, rank, *pairs[rank]))
        assert_is_sum([out.read() for out in outs], inputs, level)
        assert all(torch.equal(inp.read(), values) for inp, values in zip(placed, inputs))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("size", [2, 8])
def test_a_sum_has_the_same_bits_at_every_size_and_position(connect, size, dtype):
    ranks, limits = connect(size), torch.finfo(dtype)
    special = torch.tensor([0, -0.0, torch.inf, -torch.inf, torch.nan, limits.max, limits.tiny / 4])
    terms = torch.randn(size, 264) * 2.0 ** torch.randint(-12, 12, (size, 264))  # where order matters
    terms[:, :64] = special[torch.randint(len(special), (size, 64))]
    terms[:, 64:71] = special
    terms = terms.to(dtype)

    (small, *_) = outs = reduced(ranks, reduce_unregistered, list(terms))
    assert_is_sum(outs, list(terms))
    assert small[65].signbit()
    for reduce in (reduce_unregistered, reduce_registered):
        for out in reduced(ranks, reduce, list(terms.repeat(1, 70))):
            assert torch.equal(bits(out), bits(small.repeat(70)))


def test_permuted_tensors_are_summed_as_flat_memory(connect):
    inputs = [torch.randn(3, 8, 5).permute(2, 0, 1) for _ in range(2)]
    assert torch.equal(reduced(connect(2), reduce_unregistered, inputs)[1], inputs[0] + inputs[1])


@pytest.mark.parametrize("count", [ONE_STAGE, TWO_STAGES])
def test_out_may_be_the_input_itself(connect, device, count):
    ranks, inputs = connect(4), list(torch.randn(4, count))
    for reduce in (reduce_registered, reduce_unregistered):
        placed = [
            buffer.view(torch.float32)[:count].copy_(values) for buffer, values in zip(ranks.buffers, inputs)
        ]
        ranks.run(lambda rank, reduce=reduce, placed=placed: reduce(ranks, rank, placed[rank], placed[rank]))
        assert_is_sum(placed, inputs)


@pytest.mark.parametrize("level, limit", [(1, 0.0085), (2, 0.033), (3, 0.134)])
@pytest.mark.parametrize(
    "dtype, scale",
    [(torch.bfloat16, scale) for scale in (1e-30, 1, 1e5, 1e30)]
    + [(torch.float16, scale) for scale in (3e-4, 1e3)],
)
def test_quantization_error_is_the_same_at_every_scale(connect, dtype, scale, level, limit):
    inputs = list((torch.randn(8, 16_384) * scale).to(dtype))
    outs = reduced(connect(8), quick(level), inputs)
    assert_is_sum(outs, inputs, level)
    total = torch.stack(inputs).double().sum(0)
    assert limit / 2 < (outs[0].double() - total).norm() / total.norm() < limit


@pytest.mark.parametrize("level", QUANTISED)
def test_the_error_bound_holds_for_outliers_and_opposite_extremes(connect, level, seed):
    shape = (4, 128, RUN)
    signs = torch.randint(2, shape) * 2.0 - 1
    outliers = torch.randn(shape) * 10.0 ** torch.randint(-3, 3, shape)
    runs = torch.cat([signs, signs[:1].expand(shape), outliers], 1) * 10.0 ** torch.randint(-25, 25, (384, 1))
    inputs = list(runs.flatten(1).bfloat16())
    assert_is_sum(reduced(connect(4), quick(level), inputs), inputs, level)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("size", [2, 4, 8])
def test_zeros_and_ones_are_exact_at_every_level(connect, size, dtype):
    ranks, values = connect(size), torch.tensor([0, 1], dtype=dtype).repeat_interleave(10_008)
    for level in range(4):
        assert torch.equal(bits(reduced(ranks, quick(level), [values] * size)[0]), bits(values * size))


@pytest.mark.parametrize("count", [ONE_STAGE, TWO_STAGES])
def test_only_the_quick_float16_sum_saturates(connect, count):
    ranks, signs = connect(2), torch.tensor([1, -1], dtype=torch.float16).repeat(count // 2)
    for level in range(4):
        assert torch.equal(reduced(ranks, quick(level), [60_000 * signs] * 2)[0], 65_504 * signs)
    assert torch.equal(reduced(ranks, reduce_unregistered, [60_000 * signs] * 2)[0], torch.inf * signs)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("level", range(4))
def test_a_non_finite_input_spoils_its_own_run_at_most(connect, dtype, level):
    inputs = torch.randn(4, TWO_STAGES).to(dtype)
    all_ones = torch.tensor([-1, 0x7FFF], dtype=torch.int16).view(dtype)
    values = torch.cat([torch.tensor([torch.nan, torch.inf, -torch.inf], dtype=dtype), all_ones]).repeat(8)
    places = torch.randperm(TWO_STAGES)[: len(values)]
    inputs[torch.randint(4, places.shape), places] = values
    out = reduced(connect(4), quick(level), list(inputs))[0]
    assert not out[places].isfinite().any()
    is_clean = inputs.view(4, -1, RUN).isfinite().all(2).all(0).repeat_interleave(RUN)
    assert_is_sum([out[is_clean]], list(inputs[:, is_clean]), level)
