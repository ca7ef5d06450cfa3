"""What each rank of a `World` runs. Each draws all ranks' inputs from one seed, and so knows the sum."""

import hashlib
import os
import random
import time
from unittest import mock

import pytest
import torch

from allreduce import client
from sgl_kernel import allreduce
from sglk._cases.allreduce import assert_is_sum
from sglk._core.loader import runtime
from support import simulator
from support.devices import capture, posing_as

HALVES = (torch.float16, torch.bfloat16)
FLOATS = (torch.float32, *HALVES)
NEARLY_WRAPPED = 2**32 - 5


class Calls:
    """Draws calls, and judges them all at the end, so that nothing synchronizes the ranks in between."""

    def __init__(self, rank, seed):
        torch.manual_seed(seed)
        self.rank, self.rng, self.made = rank, random.Random(seed), []

    def draw(self, dtype, least_bytes, max_bytes):
        count = self.rng.randint(least_bytes // 16, max_bytes // 16) * 16 // dtype.itemsize
        return list(torch.randn(self.rank.size, count).to(dtype))

    def delay_someone(self):
        if self.rng.randrange(2 * self.rank.size) == self.rank.index:
            time.sleep(0.05)

    def expect(self, out, inputs, level=0):
        self.made.append((out, inputs, level))

    def judge(self):
        """Returns a digest of the results, for comparing ranks."""
        digest = hashlib.sha256()
        for out, inputs, level in self.made:
            assert_is_sum([out], inputs, level)
            digest.update(bytes(out.cpu().view(torch.uint8).tolist()))
        return digest.hexdigest()


def small_gpu(rank):
    """Ranks differ in size. The smallest has four channels, so that tens of kilobytes take two stages."""
    return posing_as(rank.device, compute_units=1 + rank.index % 3)


def custom_calls(rank, full_nvlink):
    calls = Calls(rank, 1)
    options = {"max_bytes": 100_000, "mailbox_bytes": 4096 * rank.index, "full_nvlink": full_nvlink}
    with small_gpu(rank), client.custom(rank, **options) as custom:
        runtime.testing.start_sequence_at(custom.fa, NEARLY_WRAPPED)
        for dtype in FLOATS:
            for reduce, least, most in [
                (custom.unregistered, 16, 4096),
                (custom.registered, 40_000, 90_000),
                (custom.deterministic, 16, 16_000),
                (custom.unregistered, 40_000, 90_000),
                (custom.registered, 16, 4096),
                (custom.deterministic, 100_000, 150_000),
            ]:
                inputs = calls.draw(dtype, least, most)
                inp = custom.registrable(inputs[rank.index])
                out = torch.empty_like(inp)
                if reduce == custom.registered:
                    custom.register(inp)
                calls.delay_someone()
                reduce(inp, out)
                inp.fill_(torch.nan)  # no peer may still be reading
                calls.expect(out, inputs)
        return calls.judge()


def quick_calls(rank):
    calls = Calls(rank, 2)
    with small_gpu(rank), client.quick(rank) as quick:
        runtime.testing.start_sequence_at(quick.fa, NEARLY_WRAPPED)
        for least, most in ((16, 16_000), (50_000, 200_000)):
            for dtype in HALVES:
                for level in range(4):
                    inputs = calls.draw(dtype, least, most)
                    inp = inputs[rank.index].to(rank.device, copy=True)
                    out = torch.empty_like(inp)
                    calls.delay_someone()
                    quick.reduce(inp, out, level)
                    inp.fill_(torch.nan)
                    calls.expect(out, inputs, level)
        return calls.judge()


def graphs(rank):
    """Two capture scopes. Each call's input is overwritten by the next node of the graph."""
    calls = Calls(rank, 3)
    on_gpu = rank.device.type == "cuda"
    with small_gpu(rank), client.custom(rank, max_bytes=65_536) as custom, client.quick(rank) as quick:
        steps = [
            (custom.registered, 0, 60_000),  # the very first reduction is a captured one
            (custom.registered, 0, 4096),
            (custom.unregistered, 0, 50_000),
            (lambda inp, out: quick.reduce(inp, out, 1), 1, 80_000),
            (custom.deterministic, 0, 70_000),
            (lambda inp, out: quick.reduce(inp, out, 0), 0, 2048),
        ]

        def record():
            sources = [
                custom.registrable(torch.zeros(size // 2, dtype=torch.bfloat16)) for _, _, size in steps
            ]
            outs = [torch.empty_like(source) for source in sources]

            def body():
                for (reduce, _, _), source, out in zip(steps, sources, outs):
                    # The simulator captures none of PyTorch's own kernels.
                    inp = source.clone() if on_gpu else source
                    reduce(inp, out)
                    if on_gpu:
                        inp.fill_(torch.nan)

            return capture(rank.device, body), sources, outs

        def replay(graph, sources, outs):
            drawn = [calls.draw(torch.bfloat16, size, size) for _, _, size in steps]
            for source, inputs in zip(sources, drawn):
                source.copy_(inputs[rank.index])
            calls.delay_someone()
            graph()
            for (_, level, _), source, out, inputs in zip(steps, sources, outs, drawn):
                source.fill_(torch.nan)
                calls.expect(out.clone(), inputs, level)

        def eager():
            inputs = calls.draw(torch.float32, 16, 60_000)
            inp = inputs[rank.index].to(rank.device)
            out = torch.empty_like(inp)
            custom.unregistered(inp, out)
            calls.expect(out, inputs)

        assert custom.register_graph_buffers() == 0
        recorded = []
        for _ in range(2):
            recorded.append(record())
            eager()
            replay(*recorded[-1])  # too early, but still right
            assert custom.register_graph_buffers() == 3
            for _ in range(3 if on_gpu else 1):
                # The simulator holds only its latest recording.
                replay(*(calls.rng.choice(recorded) if on_gpu else recorded[-1]))
                eager()
        return calls.judge()


def registration_decides_what_peers_read(rank):
    """A rank that passes another buffer than its peers were told of still gets the right sum."""
    with small_gpu(rank), client.custom(rank) as custom:
        inp, first, second = (custom.registrable(torch.full((8192,), value)) for value in (1.0, 2.0, 4.0))
        out = torch.empty_like(inp)
        custom.register(first if rank.index else inp)
        custom.register(second if rank.index else inp)
        custom.registered(second if rank.index else inp, out)
        assert (out == 5).all()
        custom.registered(first if rank.index else inp, out)
        assert (out == 3).all()


def offsets_are_added(rank):
    calls = Calls(rank, 4)
    with small_gpu(rank), client.custom(rank) as custom:
        inputs = calls.draw(torch.float32, 40_000, 40_000)
        skip = 4 * (1 + rank.index)
        whole = custom.registrable(torch.cat([torch.zeros(skip), inputs[rank.index]]))
        handles, _ = custom.gather_handles(whole)
        allreduce.register_buffer(custom.fa, whole[skip:], handles, rank.gather(4 * skip))
        out = torch.empty_like(whole[skip:])
        custom.registered(whole[skip:], out)
        calls.expect(out, inputs)
        return calls.judge()


def live_resources():
    return simulator.library().sglkSimLiveResources()


def settled_resources(expected):
    """Memory is released on another thread, which a busy machine may delay."""
    deadline = time.monotonic() + 10
    while live_resources() != expected and time.monotonic() < deadline:
        time.sleep(0.01)
    return live_resources()


def many_communicators(rank):
    before, descriptors = live_resources(), len(os.listdir("/proc/self/fd"))
    rank_data = torch.empty(64, dtype=torch.uint8)
    for _ in range(1000):
        metas = [allreduce.allocate_meta_buffer(allreduce.meta_size()) for _ in range(2)]
        handles = [bytes(allreduce.get_meta_buffer_ipc_handle(meta)) for meta in metas]
        allreduce.dispose(allreduce.init_custom_ar(metas[0], rank_data, handles, [0, 0], 0, True))
        allreduce.qr_destroy(allreduce.init_custom_qr(rank.size, rank.index, 4096))
    for _ in range(10):
        with client.custom(rank), client.quick(rank):
            rank.gather(None)  # a peer's memory must last until it has been opened
    del metas
    assert settled_resources(before) == before
    assert len(os.listdir("/proc/self/fd")) <= descriptors


def many_registrations(rank):
    calls = Calls(rank, 5)
    with small_gpu(rank), client.custom(rank) as custom:
        before = live_resources()
        handles, offsets = custom.gather_handles(custom.buffer)
        for _ in range(10_000):
            allreduce.register_buffer(custom.fa, custom.buffer, handles, offsets)
        assert live_resources() == before

        # Fresh buffers come back at old addresses. One stays, and outlives its mapping.
        kept = custom.registrable(torch.ones(8192))
        custom.register(kept)
        for _ in range(30):
            inputs = calls.draw(torch.float32, 32_768, 32_768)
            inp = custom.registrable(inputs[rank.index])
            custom.register(inp)
            calls.expect(torch.empty_like(inp), inputs)
            custom.registered(inp, calls.made[-1][0])
            del inp
        assert live_resources() <= before + 8
        calls.expect(torch.empty_like(kept), [kept] * rank.size)
        custom.registered(kept, calls.made[-1][0])
        return calls.judge()


survivors = {}


def connect_impatiently(rank):
    with small_gpu(rank), mock.patch.dict(os.environ, SGLK_ALLREDUCE_TIMEOUT_S="0.3"):
        survivors.update(custom=client.Custom(rank), quick=client.Quick(rank))
    rank.gather(None)


def outlive_the_peer(rank):
    custom, quick = survivors["custom"], survivors["quick"]
    inp = custom.buffer[: 2 * 50_000].view(torch.float16).fill_(1)
    for reduce in (custom.registered, lambda inp, out: quick.reduce(inp, out, 1)):
        out = torch.zeros_like(inp)
        reduce(inp, out)
        assert out.isnan().all()
        with pytest.raises(RuntimeError, match=r"rank 0: it did not meet rank 1 within 0\.3 s"):
            reduce(inp, out)
    custom.close()
    quick.close()
