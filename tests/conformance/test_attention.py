"""docs/operators/attention.md"""

import math

import pytest
import torch

from sglk._fp8 import device_fp8
from support.checks import (
    BF16,
    F16,
    F32,
    assert_no_pending_error,
    assert_same_bits,
    assert_within,
    case_id,
)
from support.contracts.attention import DECODE, EXTEND, FAR, Batch, both, normal, offsets, with_scores
from support.contracts.layer import assert_refused, assert_schema, captured, poisoned
from support.layouts import Guarded

# Both operators


@pytest.mark.parametrize("width", [64, 128, 256])
@pytest.mark.parametrize("dtype", [BF16, F16], ids=case_id)
def test_values(device, dtype, width):
    for cache, dense in [(dtype, False), (dtype, True), (device_fp8(device), False)]:
        for batch in both([70, 1, 300], [3, 20, 1], width=width, dtype=dtype, cache=cache, dense=dense):
            batch.check(device)


def test_any_number_of_query_heads_for_each_key_head(device):
    for heads in [
        (1, 1),
        (3, 3),
        (6, 2),
        (8, 2),
        (5, 1),
        (14, 2),
        (8, 1),
        (12, 1),
        (32, 2),
        (17, 1),
        (48, 1),
    ]:
        for batch in both([150, 33], [2, 5], heads=heads, width=64):
            batch.check(device)


def test_every_key_of_a_long_request_counts_once(device):
    for batch in both([9001], [2], heads=(4, 1), dtype=F16) + both([5, 2777, 1], [1, 4, 2]):
        batch.q[:] = 0
        batch.check(device)


def test_scores_far_from_zero_and_in_any_order(device):
    ramp, flat = torch.arange(1200.0) / 8, torch.zeros(1200)
    spikes = [flat.index_fill(0, torch.tensor(at), 200) for at in (0, 641, 1199)]
    for scores in [ramp, -ramp, flat - 3000, flat + 3000, *spikes]:
        for batch in both([1200], [3], heads=(2, 1), dtype=F16):
            with_scores(batch, scores).check(device)


def test_scores_keep_the_precision_of_float32(device):
    """Rounding q times the scale, or a score, to 16 bits fails here, and so does rounding q to FP8."""
    for cache in (BF16, device_fp8(device)):
        for batch in both([100, 40], [6, 9], heads=(16, 2), cache=cache, scale=0.0013):
            batch.q *= 1024
            batch.check(device)


def test_many_small_weights_add_up(device):
    """One key has e^9 times the weight of each other, as a first token may. FP8 weights would lose those."""
    for dtype, cache in [(F16, F16), (F16, device_fp8(device)), (BF16, device_fp8(device))]:
        for batch in both([2000], [2], heads=(2, 1), dtype=dtype, cache=cache):
            with_scores(batch, 9.0 * (torch.arange(2000) % 16 == 0)).check(device)


def test_sums_do_not_overflow_float16(device):
    for batch in both([900], [2], heads=(2, 1), dtype=F16):
        batch.q[:], batch.v_cache[batch.slots] = 0, 60000
        batch.check(device)


def test_sinks(device):
    for dtype in (BF16, F32):
        sinks = torch.tensor([3, -2, 0, 7.5, 120, -120, -math.inf, 5], dtype=dtype)
        for batch in both([700, 1, 0, 40], [2, 1, 3, 18], heads=(8, 2), width=64, sinks=sinks):
            batch.check(device)


def test_logit_cap_follows_the_scales_and_spares_the_sink(device):
    for cap, scale in [(50.0, 2.0), (1.5, 0.1), (5.0, 30.0)]:
        sinks = torch.tensor([cap + 2, 0, cap - 1, 1])
        for batch in both([200, 9], [4, 2], width=256, logit_cap=cap, scale=scale, k_scale=0.6, sinks=sinks):
            batch.check(device)


def test_scales_apply_to_the_cache_alone(device):
    for cache in (F16, device_fp8(device)):
        for batch in both([90, 5], [7, 3], dtype=F16, cache=cache, k_scale=0.37, v_scale=11.0):
            batch.check(device)


@pytest.mark.parametrize("dtype", [BF16, F16], ids=case_id)
def test_every_fp8_code(device, dtype):
    codes = torch.arange(256, dtype=torch.uint8).view(device_fp8(device)).float().nan_to_num(0)
    batch = Batch([1], heads=(1, 1), width=256, dtype=dtype, cache=device_fp8(device))
    batch.v_cache = codes.expand_as(batch.v_cache).to(batch.v_cache.dtype)
    batch.check(device)
    batch = Batch([4] * 64, heads=(1, 1), dtype=dtype, cache=device_fp8(device))
    with_scores(batch, codes).q[:, 0, 5] = 4 / codes.view(64, 4).abs().amax(1)
    batch.check(device)


def test_requests_may_share_and_repeat_slots(device):
    for batch in both([200, 230, 6], [2, 2, 2]):
        first, second, third = (slots for slots, _ in batch.requests())
        second[:190], third[:4] = first[:190], third[5]
        batch.check(device)


def test_slot_0_and_the_last_slot_can_be_read(device):
    for batch in both([2], [1]):
        batch.k_cache, batch.v_cache = batch.k_cache[batch.slots], batch.v_cache[batch.slots]
        batch.kv_indices[3:5] = torch.tensor([1, 0])
        batch.check(device)


def test_bits_follow_neither_slots_nor_other_requests_values(device):
    for batch in both([1500, 60, 400], [4, 4, 3], dense=True):
        got, (slots, rows) = batch.check(device), batch.requests()[1]
        assert_same_bits(batch.run(device), got, "a second call")
        batch.q[rows], batch.k_cache[slots] = 9 * batch.q[rows], -batch.k_cache[slots]
        batch.k_cache, batch.v_cache = batch.k_cache.flip(0), batch.v_cache.flip(0)
        batch.kv_indices = len(batch.k_cache) - 1 - batch.kv_indices
        again = batch.run(device)
        again[rows] = got[rows]
        assert_same_bits(again, got, "after moving every slot")


def test_padding_affects_no_other_request(device):
    """A graph pads its batch with requests that list slot 0, and whose rows hold anything."""
    for batch in both([300, 1, 37, 20, 1, 1], [4] * 6):
        for request in (1, 4, 5):
            slots, rows = batch.requests()[request]
            slots[:] = 0
            for tensor in (t for t in (batch.q, batch.k, batch.v) if t is not None):
                tensor[rows] = math.nan if request < 5 else math.inf
        batch.v_cache[batch.requests()[3][0][0]] = math.inf
        batch.check(device, but=(1, 3, 4, 5))


def test_slots_outside_the_pool_affect_no_other_request(device):
    for batch in both([40, 3, 500, 17, 20, 64], [2] * 6):
        for request, slot in [(1, -1), (2, FAR), (3, len(batch.k_cache)), (4, -(2**31))]:
            batch.requests()[request][0][2] = slot
        batch.check(device, but=(1, 2, 3, 4))
    assert_no_pending_error(device)


def test_senseless_offsets_touch_nothing_outside_the_tensors(device):
    for bad in ([3, 2**31 - 1, 50, 63], [-(2**31), 20, 40, 63], [63, 40, 20, 3], [3, 20, 40, 2**30]):
        for batch in both([20] * 3, [2] * 3):
            batch.kv_indptr = torch.tensor(bad, dtype=torch.int32)
            batch.run(device)
    for name, bad in [
        ("qo_indptr", [0, 2, 4, 9]),
        ("qo_indptr", [-FAR, 2, FAR, 1]),
        ("mask_indptr", [-FAR, FAR, 130, 0]),
    ]:
        batch = Batch([20] * 3, [2] * 3).with_masks()
        setattr(batch, name, torch.tensor(bad))
        batch.run(device)
    Batch([20, 20], [2, 40], max_new=2).check(device, but=(1,))
    assert_no_pending_error(device)


def test_strides(device):
    for batch in both([80, 21], [3, 2], heads=(6, 2)):
        rows, given = len(batch.q), dict(zip(batch.names, batch.arguments(device)))
        parts = [t for t in (batch.q, batch.k, batch.v) if t is not None]
        given.update(
            zip("qkv", torch.cat(parts, 1).to(device).split([t.shape[1] for t in parts], 1))
        )  # one packed QKV
        given["k_cache"] = given["k_cache"].transpose(0, 1).contiguous().transpose(0, 1)  # head-major
        given["v_cache"] = torch.stack([given["v_cache"]] * 3, 1)[:, 1]  # among other layers
        out = Guarded(poisoned(rows, 7, 136, dtype=BF16), device)
        given["out"] = out.tensor[:, :6, :128]
        batch.op(*given.values())
        got = out.read()
        batch.assert_right(got[:, :6, :128], device)
        assert got[:, 6].isnan().all() and got[..., 128:].isnan().all()


def test_no_requests(device):
    for batch in [*both([], []), Batch([5, 9], [0, 0])]:
        batch.check(device)
    assert_no_pending_error(device)


def test_schemas_and_defaults(device):
    for batch, names in zip(both([30], [3]), (DECODE, EXTEND)):
        assert_schema(batch.op, names, "out")
        arguments = batch.arguments(device)
        batch.op(*arguments[: batch.names.index("scale") + 1])
        batch.assert_right(arguments[0], device)


def test_bad_arguments_are_refused(device):
    half, single, narrow, fewer = (
        torch.Tensor.half,
        torch.Tensor.float,
        lambda t: t[..., :64],
        lambda t: t[:-1],
    )
    shared = [
        ("out", half),
        ("out", fewer),
        ("out", narrow),
        ("q", half),
        ("q", lambda t: t[:, :2]),
        ("k_cache", half),
        ("k_cache", fewer),
        ("k_cache", narrow),
        ("v_cache", lambda t: t.to(device_fp8(device))),
        ("v_cache", lambda t: t[:, :1]),
        ("kv_indptr", single),
        ("kv_indptr", fewer),
        ("kv_indices", single),
        ("sinks", fewer),
        ("sinks", torch.Tensor.int),
        ("logit_cap", lambda _: -1.0),
    ]
    further = [
        ("k", half),
        ("k", fewer),
        ("v", lambda t: t[:, :1]),
        ("qo_indptr", single),
        ("max_new", lambda _: -1),
        ("mask", single),
        ("mask", lambda _: None),
        ("mask_indptr", lambda _: None),
        ("mask_indptr", lambda t: t[:1]),
        ("window", lambda _: 8),
    ]
    decode, extend = both([20, 9], [2, 3], sinks=torch.zeros(4))
    for batch, changes in [(decode, shared), (extend.with_masks(), shared + further)]:
        assert_refused(
            batch.op, batch.arguments(device), [(batch.names.index(name), change) for name, change in changes]
        )
    for batch in both([9], [2], heads=(3, 2)):
        with pytest.raises(RuntimeError, match="expected"):
            batch.run(device)


# decode_attention


def test_decode_lengths_around_every_tile_size(device):
    Batch(
        [*range(1, 36), 47, 48, 49, 63, 64, 65, 127, 128, 129, 255, 256, 257, 511, 512, 513], heads=(2, 1)
    ).check(device)


def test_decode_of_a_request_without_keys_gives_zeros(device):
    for cached in ([0], [0, 0, 600, 0, 5, 0]):
        Batch(cached).check(device)
    batch = Batch([0, 0])
    batch.kv_indptr, batch.kv_indices = offsets([0, 0]), batch.kv_indices[:0]
    batch.check(device)


def test_decode_of_many_requests(device):
    Batch([i * 7 % 13 for i in range(300)] + [900], heads=(2, 1), width=64).check(device)


def test_decode_ignores_offsets_beyond_its_rows(device):
    batch = Batch([100, 30])
    batch.kv_indptr = torch.cat([batch.kv_indptr, torch.tensor([0, 2**30], dtype=torch.int32)])
    batch.check(device)


def test_decode_with_heads_of_512(device):
    Batch([1, 17, 0, 300], heads=(8, 1), width=512).check(device)
    Batch(
        [33, 64], heads=(6, 2), width=512, dtype=F16, cache=device_fp8(device), k_scale=0.5, v_scale=2.0
    ).check(device)


@pytest.mark.big
def test_long_decode_with_heads_of_512(device):
    Batch([16384, 900], heads=(32, 4), width=512).check(device)


# extend_attention


def test_extend_is_causal(device):
    Batch([0, 0, 5, 64, 0, 130, 15], [1, 17, 0, 64, 131, 33, 4]).check(device)
    Batch([300], [270], heads=(2, 1), width=64, dtype=F16).check(device)
    batch = Batch([0, 0], [40, 9])
    batch.kv_indptr, batch.kv_indices = offsets([0, 0]), batch.kv_indices[:0]
    batch.check(device)


def test_extend_takes_int32_offsets_a_loose_bound_and_spare_rows(device):
    batch = Batch([50, 400, 0], [5, 3, 6], max_new=4096)
    batch.qo_indptr, batch.kv_indptr = batch.qo_indptr[:-1].int(), batch.kv_indptr[:-1]
    batch.q[8:], batch.k[8:], batch.v[8:] = math.nan, math.nan, math.nan
    batch.out[8:] = 7
    assert (batch.check(device)[8:] == 7).all()


def test_extend_with_a_window(device):
    for window in (1, 16, 127, 0):
        sinks = normal(4, dtype=BF16) if window == 127 else None
        Batch([127, 0, 400, 10], [3, 150, 20, 130], width=64, window=window, sinks=sinks).check(device)


def test_extend_with_trees(device):
    Batch([900, 0, 31], [8, 8, 8]).with_masks().check(device)
    Batch([70, 200, 5, 9], [64, 1, 33, 0], heads=(3, 1), cache=device_fp8(device)).with_masks(
        dtype=torch.bool
    ).check(device)


def test_extend_mask_replaces_the_causal_rule(device):
    batch = Batch([0, 50], [40, 20]).with_masks(
        lambda n: (torch.rand(n, n) < 0.3) & (torch.arange(n) != 2)[:, None]
    )
    batch.mask *= 6
    assert not batch.check(device)[2].any()


# Production sizes


@pytest.mark.big
def test_decode_model_sizes(device):
    ragged = [i * 997 % 3000 + 1 for i in range(40)]
    Batch([65536], heads=(32, 8)).check(device)
    Batch([131072 + 77], heads=(16, 1), dtype=F16).check(device)
    Batch(ragged, heads=(32, 8), cache=device_fp8(device), k_scale=0.8, v_scale=0.1).check(device)
    Batch([700, 40000, 1, 1], heads=(28, 4), dense=True).check(device)
    Batch(ragged[:16], heads=(64, 8), width=64, sinks=normal(64, dtype=BF16)).check(device)
    Batch([20000, 513], heads=(16, 2), width=256, logit_cap=50.0).check(device)


@pytest.mark.big
def test_extend_model_sizes(device):
    Batch([30000], [4], heads=(32, 8)).check(device)
    Batch(
        [i * 997 % 5000 for i in range(12)], [16] * 12, heads=(32, 4), cache=device_fp8(device)
    ).with_masks().check(device)
    Batch([20000, 100, 0], [64, 1, 700], heads=(16, 2), width=256, dtype=F16).check(device)
    Batch([4000], [2048], heads=(32, 8)).check(device)
    Batch([127, 0], [3000, 500], heads=(64, 8), width=64, window=127, sinks=normal(64, dtype=BF16)).check(
        device
    )


@pytest.mark.big
def test_more_than_65535_requests(device):
    batch = Batch([1] * 70000, heads=(2, 1), width=64)
    want = batch.v_cache[batch.slots].double().expand(-1, 2, -1)
    assert_within(batch.run(device), want, 2**-6 * want.abs())


@pytest.mark.big
def test_a_pool_of_more_than_2_to_the_32_elements(device):
    for batch in both([3000, 50], [4, 4], heads=(32, 8), cache=device_fp8(device)):
        given, first = dict(zip(batch.names, batch.arguments(device))), 2**22 - 1500
        for name in ("k_cache", "v_cache"):
            pool = torch.zeros(first + len(given[name]), 8, 128, dtype=torch.uint8, device=device)
            pool[first:] = given[name].view(torch.uint8)
            given[name] = pool.view(given[name].dtype)
        given["kv_indices"] += first
        batch.op(*given.values())
        batch.assert_right(given["out"], device)


@pytest.mark.big
def test_a_graph_follows_the_lengths_at_replay(device):
    """As in SGLang, it is captured with one key for each request, and far too long a list of slots."""
    for batch in both([65536, 0, 0, 0], [4] * 4, heads=(32, 8)):
        batch.kv_indptr, batch.kv_indices = (
            offsets([1] * 4),
            torch.cat([batch.slots, torch.zeros(2**22, dtype=torch.int64)]),
        )
        given = dict(zip(batch.names, batch.arguments(device)))
        graph = captured(lambda batch=batch, given=given: batch.op(*given.values()))
        for cached in (
            [9000, 10000, 11000, 10000],
            [1, 39000, 0, 17],
            [0, 65536, 0, 0],
            [300, 1, 1, 1],
            [9000, 10000, 11000, 10000],
        ):
            batch.kv_indptr = offsets(cached)
            given["kv_indptr"].copy_(batch.kv_indptr)
            graph.replay()
            assert_same_bits(given["out"].cpu(), batch.check(device), "a replay")


@pytest.mark.big
def test_repeated_calls_on_two_streams_agree(device):
    batches = both([20000, 300, 5000], [8] * 3, heads=(32, 8), dense=True)
    wants, arguments = [b.check(device) for b in batches], [b.arguments(device) for b in batches]
    streams, outs = [torch.cuda.Stream() for _ in batches], [torch.stack([a[0]] * 100) for a in arguments]
    torch.cuda.synchronize()
    for turn in range(100):
        for batch, given, stream, out in zip(batches, arguments, streams, outs):
            with torch.cuda.stream(stream):
                batch.op(out[turn], *given[1:])
    torch.cuda.synchronize()
    for out, want in zip(outs, wants):
        assert_same_bits(out.cpu(), want.expand_as(out))


@pytest.mark.big
def test_scratch_memory_is_bounded(device):
    for batch in (Batch([40] * 1024, heads=(64, 8)), Batch([2000] * 4, [2048] * 4, heads=(32, 8))):
        arguments = batch.arguments(device)
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        batch.op(*arguments)
        assert torch.cuda.max_memory_allocated() - before <= 128 << 20
