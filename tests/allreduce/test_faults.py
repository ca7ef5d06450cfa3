"""Peers that never come, or that disagree."""

import time
from functools import partial

import pytest
import torch

from sglk._cases.allreduce import reduce_quick, reduce_registered, reduce_unregistered
from sglk._ranks.one_device import local_ranks
from support.devices import capture

OPERATORS = {
    "registered": reduce_registered,
    "unregistered": reduce_unregistered,
    "quantized": partial(reduce_quick, level=2),
}


def messages(ranks, count):
    inputs = [buffer.view(torch.bfloat16)[:count].fill_(1) for buffer in ranks.buffers]
    return inputs, [torch.zeros_like(inp) for inp in inputs]


def wait_for_log(capfd):
    deadline, text = time.monotonic() + 20, ""
    while "all-reduce" not in text and time.monotonic() < deadline:
        time.sleep(0.02)
        text += capfd.readouterr().err
    return text


@pytest.mark.parametrize("count", [1024, 200_008])
@pytest.mark.parametrize("reduce", OPERATORS.values(), ids=OPERATORS)
def test_an_absent_rank_gives_nan_and_every_later_call_raises(device, reduce, count):
    with local_ranks(device, 4, compute_units=1, mailbox_bytes=0, timeout_s=0.1) as ranks:
        inputs, outs = messages(ranks, count)
        ranks.run(lambda rank: rank != 2 and reduce(ranks, rank, inputs[rank], outs[rank]))
        for rank in (0, 1, 3):
            assert outs[rank].isnan().all()
            with pytest.raises(
                RuntimeError, match=rf"failed on rank {rank}: it did not meet rank.* 2.* 0\.1 s"
            ):
                reduce(ranks, rank, inputs[rank], outs[rank])


@pytest.mark.parametrize("count", [1024, 50_000])
def test_a_rank_that_comes_after_its_peer_gave_up_fails_too(device, count):
    with local_ranks(device, 2, compute_units=1, timeout_s=0.1) as ranks:
        inputs, outs = messages(ranks, count)
        for rank in range(2):
            reduce_registered(ranks, rank, inputs[rank], outs[rank])
            assert outs[rank].isnan().all()


def test_a_failure_under_replay_is_logged_and_later_replays_give_nan(device, capfd):
    with local_ranks(device, 2, compute_units=1, timeout_s=0.1) as ranks:
        inputs, outs = messages(ranks, 50_000)
        replay = capture(device, lambda: reduce_unregistered(ranks, 0, inputs[0], outs[0]))
        replay()
        assert "warning: an all-reduce failed on rank 0: it did not meet rank 1" in wait_for_log(capfd)
        with pytest.raises(RuntimeError, match="register_buffer: an all-reduce failed"):
            ranks.register(inputs)
        outs[0].zero_()
        replay()
        assert outs[0].isnan().all()
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    "count, dtype, level",
    [(1024, torch.bfloat16, 0), (50_000, torch.float16, 0), (50_000, torch.bfloat16, 1)],
)
def test_ranks_that_make_different_calls_fail_instead_of_summing(device, count, dtype, level):
    with local_ranks(device, 2, compute_units=1, timeout_s=20) as ranks:
        inputs = [
            torch.ones(50_000, dtype=torch.bfloat16, device=device),
            torch.ones(count, dtype=dtype, device=device),
        ]
        outs = [torch.zeros_like(inp) for inp in inputs]
        ranks.run(lambda rank: reduce_quick(ranks, rank, inputs[rank], outs[rank], level * rank))
        for rank in range(2):
            assert outs[rank].isnan().all()
            with pytest.raises(RuntimeError, match=f"rank {1 - rank} called with another size, dtype, level"):
                reduce_quick(ranks, rank, inputs[rank], outs[rank], 0)


@pytest.mark.gpu
def test_disposing_does_not_wait_for_a_kernel_whose_peer_is_gone(device):
    with local_ranks(device, 2, timeout_s=6) as ranks:
        inputs, outs = messages(ranks, 50_000)
        torch.cuda.synchronize()
        with torch.cuda.stream(ranks.streams[0]):
            reduce_unregistered(ranks, 0, inputs[0], outs[0])
    assert not ranks.streams[0].query()
    torch.cuda.synchronize()
    assert outs[0].isnan().all()
