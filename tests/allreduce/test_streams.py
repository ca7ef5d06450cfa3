"""Ranks as streams of one GPU, where they truly run at once."""

import random
from functools import partial

import pytest
import torch

from sglk._cases import allreduce as reference
from sglk._ranks.one_device import local_ranks

pytestmark = pytest.mark.gpu

MIB = 1 << 20
CALLS, CALLS_PER_BATCH = 50_000, 50
ARENA = 32 * MIB  # elements
QUICK = [partial(reference.reduce_quick, level=level) for level in range(4)]


def plan_batch(rng):
    """Cuts the arena into calls from 128 bytes to megabytes, each with an operator of its own."""
    sizes = [MIB, 2 * MIB]
    sizes += [reference.RUN * int(2 ** rng.uniform(0, 14)) for _ in range(CALLS_PER_BATCH - 3)]
    sizes.append(ARENA - sum(sizes))
    operators = [QUICK[3], QUICK[3], reference.reduce_registered, reference.reduce_registered]
    operators += [rng.choice([*QUICK, reference.reduce_unregistered]) for _ in sizes[4:-1]]
    calls = list(zip(sizes, [*operators, rng.choice(QUICK)]))
    rng.shuffle(calls)
    return zip(*calls)


@pytest.mark.parametrize("size", [2, 4, 8])
def test_unsynchronized_calls_of_mixed_sizes_and_levels(device, size):
    rng = random.Random(size)
    # Whole numbers that are constant over a run are exact at every level.
    runs = torch.randint(-15, 16, (size, ARENA // reference.RUN), device=device)
    inputs = runs.to(torch.bfloat16).repeat_interleave(reference.RUN, 1)
    expected = inputs.sum(0).repeat(size, 1)
    outs = torch.empty_like(inputs)
    differs = torch.empty_like(inputs, dtype=torch.bool)
    ever_differed = torch.zeros_like(differs)

    def judge(rank):
        torch.ne(outs[rank], expected[rank], out=differs[rank])
        ever_differed[rank].logical_or_(differs[rank])
        inputs[rank].neg_()  # so that anything left from this batch is wrong for the next
        expected[rank].neg_()

    for rank in range(size):  # loads PyTorch's kernels, which would wait for the ranks
        judge(rank)
    ever_differed.zero_()

    with local_ranks(device, size, max_bytes=2 * MIB, timeout_s=5) as ranks:
        batches = []
        for _ in range(7):
            sizes, operators = plan_batch(rng)
            batches.append(
                [list(zip(operators, inp.split(sizes), out.split(sizes))) for inp, out in zip(inputs, outs)]
            )
            for calls in zip(*batches[-1]):
                if calls[0][0] is reference.reduce_registered:
                    ranks.register([inp for _, inp, _ in calls])
        torch.cuda.synchronize()
        for _ in range(CALLS // CALLS_PER_BATCH):
            batch = rng.choice(batches)
            for rank in rng.sample(range(size), size):
                with torch.cuda.stream(ranks.streams[rank]):
                    for reduce, inp, out in batch[rank]:
                        reduce(ranks, rank, inp, out)
                    judge(rank)
        torch.cuda.synchronize()
    assert not ever_differed.any()


def test_the_largest_message(device):
    count = 1 << 30
    inputs = [torch.randn(count, dtype=torch.float16, device=device) for _ in range(2)]
    outs = [torch.empty_like(values) for values in inputs]
    with local_ranks(device, 2, timeout_s=5) as ranks:
        ranks.run(lambda rank: reference.reduce_quick(ranks, rank, inputs[rank], outs[rank], 0))
    expected = inputs[0].add_(inputs[1])
    assert all(torch.equal(out, expected) for out in outs)


def test_a_registered_message_beyond_four_gibibytes(device):
    inputs = [torch.randn((1 << 30) + 1028, device=device) for _ in range(2)]
    outs = [torch.empty_like(values) for values in inputs]
    with local_ranks(device, 2, max_bytes=16 * MIB, timeout_s=5) as ranks:
        ranks.register(inputs)
        ranks.run(lambda rank: reference.reduce_registered(ranks, rank, inputs[rank], outs[rank]))
    expected = inputs[0].add_(inputs[1])
    assert all(torch.equal(out, expected) for out in outs)
