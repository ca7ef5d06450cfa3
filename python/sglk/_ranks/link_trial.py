"""Tries the all-reduce over a server's links, in child processes, which a bad link may hang or kill."""

import os
import time
from collections.abc import Callable, Mapping

import torch

from sgl_kernel import allreduce
from sglk._core.isolation import isolated
from sglk._ranks.rank import Rank

MESSAGE_BYTES = (16 << 10, 256 << 10, 2 << 20, 16 << 20)

_PEER_TIMEOUT_S = 3
_CHILD_TIMEOUT_S = 25  # it imports PyTorch, and may compile
_ROUNDS = 3  # stale data shows only when memory is used again

Timings = Mapping[int, float]  # seconds for one call, by the message's bytes


def seconds_for_each(call: Callable[[], object], device: torch.device) -> float:
    """The best of a few runs of calls in a row. The simulator gets one of each."""
    runs, calls = (3, 10) if device.type == "cuda" else (1, 1)
    times = []
    for _ in range(1 + runs):  # the first brings the ranks into step
        start = time.perf_counter()
        for _ in range(calls):
            call()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append((time.perf_counter() - start) / calls)
    return min(times[1:])


def try_links(rank: Rank, device: torch.device, to_beat: Timings) -> Timings:
    """The slowest rank's times, up to the first that loses. Raises RuntimeError if it is wrong or stuck."""
    try:
        return isolated(_run, rank, device, to_beat, timeout_s=_CHILD_TIMEOUT_S)
    except RuntimeError:
        rank.give_up()
        raise


def _run(rank: Rank, device: torch.device, to_beat: Timings) -> Timings:
    os.environ["SGLK_ALLREDUCE_TIMEOUT_S"] = str(_PEER_TIMEOUT_S)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    meta = allreduce.allocate_meta_buffer(allreduce.meta_size() + max(to_beat))
    rank_data, buffer = (
        torch.empty(size, dtype=torch.uint8, device=device) for size in (1 << 10, max(to_beat))
    )
    communicator = allreduce.init_custom_ar(meta, rank_data, *rank.share(meta), rank.index, False)
    allreduce.register_buffer(communicator, buffer, *rank.share(buffer))

    torch.manual_seed(0)  # so every rank knows every input
    timings = {}
    for size, their_seconds in sorted(to_beat.items()):
        own, out = torch.empty(2, size // 2, dtype=torch.bfloat16, device=device)

        def reduce(own: torch.Tensor = own, out: torch.Tensor = out) -> None:
            allreduce.all_reduce_unreg(communicator, own, buffer, out)

        for _ in range(_ROUNDS):
            inputs = torch.randint(-15, 16, (rank.size, len(own)), device=device)  # their sums are exact
            own.copy_(inputs[rank.index])
            rank.gather(None)
            reduce()
            if out.isnan().all():
                raise RuntimeError(f"a peer's signal did not arrive within {_PEER_TIMEOUT_S} s")
            if not torch.equal(out, inputs.sum(0).to(out.dtype)):
                raise RuntimeError(f"a sum of {size >> 10} KiB was wrong")
        timings[size] = max(rank.gather(seconds_for_each(reduce, device)))
        if timings[size] >= their_seconds:
            break
    return timings
