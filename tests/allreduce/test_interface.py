"""Set-up, refusals and tracing. One rank calls alone here, so a launch would fail the test."""

from functools import partial

import pytest
import torch

from sgl_kernel import allreduce
from sglk._cases.allreduce import reduce_quick, reduce_registered, reduce_unregistered
from sglk._ranks.one_device import local_ranks, shareable
from support import simulator
from support.devices import capture

BUFFER_BYTES = 4096
OPERATORS = [reduce_registered, reduce_unregistered, partial(reduce_quick, level=1)]


@pytest.fixture
def ranks(device):
    with local_ranks(device, 2, max_bytes=BUFFER_BYTES, compute_units=1, timeout_s=1) as ranks:
        yield ranks


@pytest.fixture
def inp(ranks):
    return ranks.buffers[0].view(torch.float16)[:64]


def refused(message):
    return pytest.raises((RuntimeError, ValueError), match=message)


def handle_of(tensor):
    return bytes(allreduce.get_meta_buffer_ipc_handle(tensor))


def test_a_meta_buffer_is_zeroed_bytes_and_its_handle_is_on_the_cpu(device):
    meta = allreduce.allocate_meta_buffer(1 << 20)
    assert (meta.dtype, meta.shape, meta.device.type) == (torch.int8, (1 << 20,), device.type)
    assert not meta.any()
    handle = allreduce.get_meta_buffer_ipc_handle(meta)
    assert (handle.dtype, handle.dim(), handle.device.type) == (torch.uint8, 1, "cpu")
    assert allreduce.qr_max_size() == 2**31
    with refused("size is 0"):
        allreduce.allocate_meta_buffer(0)


@pytest.mark.parametrize("reduce", OPERATORS)
def test_empty_input_does_nothing(ranks, device, reduce):
    empty = torch.empty(0, 8, dtype=torch.float16, device=device)
    assert reduce(ranks, 0, empty, torch.empty_like(empty)) is None
    assert reduce(ranks, 0, empty, torch.empty_like(empty)) is None  # raises if the first one waited


@pytest.mark.parametrize("reduce", OPERATORS)
def test_bad_messages_are_refused(ranks, inp, reduce):
    out, square = torch.zeros_like(inp), inp.view(8, 8)
    for bad_inp, bad_out, message in [
        (inp, out.bfloat16(), "out is bfloat16, expected float16"),
        (inp, out[:56], r"out is \[56\], expected 64 elements"),
        (inp.view(torch.int16), out.view(torch.int16), "inp is int16, expected"),
        (inp[:12], out[:12], "inp has 24 bytes, expected a multiple of 16"),
        (inp[::2], out[:32], "inp is .* expected a contiguous tensor or a permutation"),
        (inp[:1].expand(64), out, "inp is .* expected a contiguous tensor or a permutation"),
        (inp[:32], out.view(8, 8)[:, :4], "out is .* expected a contiguous tensor or a permutation"),
        (square.T, out.view(8, 8), r"out has strides \[8, 1\], expected \[1, 8\]"),
        (square.T, out, "out .* expected"),
        (inp[:32], inp[8:40], "out overlaps inp"),
    ]:
        with refused(message):
            reduce(ranks, 0, bad_inp, bad_out)
    assert not out.any()


def test_unregistered_and_oversized_buffers_are_refused(ranks, inp):
    fa, buffer, out = ranks.custom[0], ranks.buffers[0], torch.empty_like(inp)
    with refused("all_reduce_reg: inp starts at .* not registered"):
        allreduce.all_reduce_reg(fa, inp.clone(), out)
    with refused("deterministic_all_reduce_unreg: reg_buffer starts at .* not registered"):
        allreduce.deterministic_all_reduce_unreg(fa, inp, buffer[16:], out)
    with refused("inp has 128 bytes, expected at most reg_buffer's 64"):
        allreduce.all_reduce_unreg(fa, inp, buffer[:64], out)
    ranks.register([buffer[:64] for buffer in ranks.buffers])
    with refused("deterministic_all_reduce_reg: inp has 128 bytes, expected at most the 64 that were"):
        allreduce.deterministic_all_reduce_reg(fa, inp, out)


def test_an_address_stays_registered_under_later_buffers_that_cover_it(ranks):
    views = [buffer[1024:2048].view(torch.float32).fill_(1) for buffer in ranks.buffers]
    outs = [torch.empty_like(view) for view in views]
    ranks.register(views)
    for start in range(0, 512, 16):
        ranks.register([buffer[start:] for buffer in ranks.buffers])
    ranks.run(lambda rank: reduce_registered(ranks, rank, views[rank], outs[rank]))
    assert (outs[0] == 2).all()


def test_a_communicator_must_be_live_and_of_the_right_kind(ranks, inp):
    destroyed = allreduce.init_custom_qr(2, 0, 4096)
    allreduce.qr_destroy(destroyed)
    allreduce.qr_destroy(0)
    for fa in (0, -1, destroyed, ranks.quick[0]):
        for call in (
            partial(allreduce.all_reduce_reg, fa, inp, inp),
            partial(allreduce.get_graph_buffer_ipc_meta, fa),
            partial(allreduce.dispose, fa),
        ):
            with refused(f"fa is {fa}, expected a live communicator from init_custom_ar"):
                call()
    for fa in (destroyed, ranks.custom[0]):
        for call in (allreduce.qr_destroy, allreduce.qr_get_handle):
            with refused("expected a live communicator from init_custom_qr"):
                call(fa)


def test_bad_custom_set_up_is_refused(device):
    metas = [allreduce.allocate_meta_buffer(allreduce.meta_size()) for _ in range(2)]
    ours, theirs = handles = [handle_of(meta) for meta in metas]
    good = {"meta": metas[0], "handles": handles, "offsets": [0, 0], "rank": 0, "full_nvlink": True}
    good["rank_data"] = torch.empty(64, dtype=torch.uint8, device=device)
    for change, message in [
        *(({"handles": [ours] * size}, "expected a world size of 2, 4, 6 or 8") for size in (1, 3, 10)),
        ({"handles": [], "offsets": []}, "expected a world size"),
        ({"rank": 2}, "rank is 2, expected 0 to 1"),
        ({"rank": -1}, "rank is -1"),
        ({"offsets": [0]}, "there are 1 offsets"),
        ({"offsets": [0, -128]}, "rank 1's offset is -128"),
        ({"offsets": [0, 128]}, "rank 1's handle denotes .* expected at least"),
        ({"handles": [ours, theirs[:64]]}, "rank 1's handle has 64 bytes"),
        ({"handles": [ours, theirs[::-1]]}, "rank 1's handle is damaged"),
        ({"handles": [theirs, ours]}, "expected lists in rank order"),
        ({"handles": [ours, ours]}, "ranks 0 and 1 have the same handle"),
        ({"meta": metas[0].clone()}, "expected a tensor from allocate_meta_buffer"),
        ({"meta": metas[0][:4096]}, "expected at least meta_size"),
    ]:
        with refused("init_custom_ar: .*" + message):
            allreduce.init_custom_ar(**good | change)


def test_bad_registrations_are_refused(ranks):
    fa, buffer = ranks.custom[0], ranks.buffers[0]
    handles = [handle_of(buffer) for buffer in ranks.buffers]
    with refused("register_buffer: there are 1 handles"):
        allreduce.register_buffer(fa, buffer, handles[:1], [0, 0])
    with refused("do not denote this rank's own memory"):
        allreduce.register_buffer(fa, buffer[16:], handles, [0, 0])
    with refused("register_graph_buffers: there are 3 handles"):
        allreduce.register_graph_buffers(fa, [b""] * 3, [[]] * 3)
    with refused("rank 1 has .* expected 0 and 0 for the calls that this rank captured"):
        allreduce.register_graph_buffers(fa, [b"", handles[1]], [[], [0]])


def test_the_table_holds_one_entry_for_each_captured_call_until_it_is_full(device):
    count = 12_000
    metas = [allreduce.allocate_meta_buffer(allreduce.meta_size()) for _ in range(2)]
    rank_data = torch.empty(64 * count, dtype=torch.uint8, device=device)
    fa = allreduce.init_custom_ar(metas[0], rank_data, [handle_of(meta) for meta in metas], [0, 0], 0, True)
    inp = shareable(torch.ones(4), device)

    def fill_the_table():
        for _ in range(count):
            allreduce.all_reduce_reg(fa, inp, inp)
        with refused(f"rank_data is full: it has room for {count} captured calls"):
            allreduce.all_reduce_reg(fa, inp, inp)

    capture(device, fill_the_table)
    joined, offsets = allreduce.get_graph_buffer_ipc_meta(fa)
    assert offsets == [0] * count
    assert bytes(joined.tolist()) == handle_of(inp) * count
    allreduce.register_graph_buffers(fa, [handle_of(inp) * count] * 2, [offsets] * 2)
    assert allreduce.get_graph_buffer_ipc_meta(fa)[1] == []
    allreduce.dispose(fa)


def test_bad_quick_calls_are_refused(inp):
    for size, rank, message in ((6, 0, "world_size is 6, expected 2, 4 or 8"), (2, 2, "rank is 2")):
        with refused(message):
            allreduce.init_custom_qr(size, rank)
    fa, peer = (allreduce.init_custom_qr(2, rank, 64) for rank in range(2))
    handles = [allreduce.qr_get_handle(each) for each in (fa, peer)]
    with refused("call qr_open_handles first"):
        allreduce.qr_all_reduce(fa, inp, inp, 0, False)
    for bad, message in [
        (handles[:1], "there are 1 handles"),
        ([handles[0], handles[1][1:]], "rank 1's handle has"),
        ([handle.float() for handle in handles], "uint8"),
    ]:
        with refused(message):
            allreduce.qr_open_handles(fa, bad)
    allreduce.qr_open_handles(fa, handles)
    with refused("opened its handles already"):
        allreduce.qr_open_handles(fa, handles)
    for values, level, message in [
        (inp[:8], 4, "quant_level is 4"),
        (inp[:8], -1, "quant_level is -1"),
        (inp[:8].float(), 0, "inp is float32, expected float16 or bfloat16"),
        (inp[:40], 0, "inp has 80 bytes, expected at most the communicator's 64"),
    ]:
        with refused(message):
            allreduce.qr_all_reduce(fa, values, values, level, False)
    allreduce.qr_destroy(fa)
    allreduce.qr_destroy(peer)


@pytest.mark.parametrize("text", ["0", "-1", "soon", "5m", "nan"])
def test_a_bad_timeout_is_refused(monkeypatch, text):
    monkeypatch.setenv("SGLK_ALLREDUCE_TIMEOUT_S", text)
    with refused(f"SGLK_ALLREDUCE_TIMEOUT_S is '{text}', expected a positive number"):
        allreduce.init_custom_qr(2, 0)


def test_a_meta_buffer_serves_one_communicator(device):
    metas = [allreduce.allocate_meta_buffer(allreduce.meta_size()) for _ in range(2)]
    arguments = metas[0], torch.empty(64, device=device), [*map(handle_of, metas)], [0, 0], 0, True
    allreduce.dispose(allreduce.init_custom_ar(*arguments))
    with refused("meta has served another communicator"):
        allreduce.init_custom_ar(*arguments)


@pytest.mark.simulator
def test_a_small_message_takes_one_stage_and_a_large_one_two(device):
    with local_ranks(device, 8, max_bytes=16 << 20) as ranks:
        for size, kernel in ((16 << 10, b"one_stage_f32"), (16 << 20, b"two_stage_f32_exact")):
            values = torch.empty(size // 4)
            capture(device, partial(reduce_unregistered, ranks, 0, values, values))
            assert simulator.last_launch().kernel == b"sglk_all_reduce_" + kernel


@pytest.mark.simulator
@pytest.mark.parametrize("reduce", OPERATORS)
def test_compiled_calls_write_their_output(device, reduce):
    with local_ranks(device, 2, compute_units=1) as ranks:

        def doubled(rank, inp):
            out = torch.empty_like(inp)
            reduce(ranks, rank, inp, out)
            return out

        inputs = [buffer.view(torch.float16)[:64].fill_(1) for buffer in ranks.buffers]
        compiled, outs = torch.compile(doubled, fullgraph=True, backend="aot_eager"), {}
        ranks.run(lambda rank: outs.update({rank: (doubled if rank else compiled)(rank, inputs[rank])}))
        assert (outs[0] == 2).all()
