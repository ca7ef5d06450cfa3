import random

import pytest
import torch

import sgl_kernel
from sglk._cases.moe import align, sorted_within_experts
from support.contracts.moe import Alignment
from support.devices import capture, posing_as
from support.layouts import Guarded, padded_strides

IDS = [torch.int32, torch.int64]
LONG = 4111  # pairs that take two launches on a GPU of up to eight compute units


def check_alignment(device, ids, buckets, block_size, pad=True, ignore=False, strides=None, skew=0, units=4):
    out = Alignment(device, ids.numel(), buckets, block_size, exact=True, shift=skew)
    with posing_as(device, compute_units=units):
        out.run(sgl_kernel, Guarded(ids, device, strides, skew).tensor, pad, ignore)
    out.check(ids, pad, ignore)


@pytest.mark.parametrize("aligned", [True, False], ids=["aligned", "strided"])
@pytest.mark.parametrize("dtype", IDS, ids=str)
def test_random_layouts_agree_with_pytorch(device, seed, dtype, aligned):
    rng = random.Random(f"{seed} {dtype} {aligned}")
    for max_tokens in (3, 12, 80, 400):
        buckets, shape = (
            rng.randint(1, rng.choice([10, 600])),
            (rng.randint(1, max_tokens), rng.randint(1, 9)),
        )
        ids = torch.randint(-2, buckets, shape, dtype=dtype)
        flags = rng.random() < 0.7, rng.random() < 0.5
        layout = (None, 0) if aligned else (padded_strides(shape, rng), rng.randint(1, 3))
        block_size = rng.choice([1, 3, 16, 48, 128])
        check_alignment(device, ids, buckets, block_size, *flags, *layout, units=rng.choice([1, 3, 7]))


@pytest.mark.parametrize("buckets, units", [(511, 8), (512, 2), (1536, 3)])
@pytest.mark.parametrize("pairs", [31, 701, LONG])
@pytest.mark.parametrize("skew", [0, 1], ids=["aligned", "strided"])
@pytest.mark.parametrize("dtype", IDS, ids=str)
def test_every_variant(device, dtype, skew, pairs, buckets, units):
    some_experts = torch.cat(
        [torch.tensor([-2, -1, buckets - 2, buckets - 1]), torch.randint(buckets, (60,))]
    )
    ids = some_experts[torch.randint(64, (pairs,))].to(dtype)
    check_alignment(device, ids, buckets, 6, skew=skew, units=units)


@pytest.mark.parametrize("pairs", [1, 40, 3000])
@pytest.mark.parametrize("dtype", IDS, ids=str)
@pytest.mark.parametrize("buckets", [3584, 4097, 8193, 20_001])
def test_as_many_experts_as_lora_adapters_make(device, buckets, dtype, pairs):
    ids = torch.randint(-2, buckets, (pairs,), dtype=dtype)
    ids[0] = buckets - 2
    check_alignment(device, ids, buckets, 3, ignore=pairs == 40)


@pytest.mark.parametrize("pairs, units", [(37_003, 1), (45_001, 48)], ids=["many tiles", "many shares"])
def test_very_long_inputs(device, pairs, units):
    check_alignment(device, torch.randint(-2, 9, (pairs,), dtype=torch.int32), 9, 200, units=units)


@pytest.mark.parametrize("pairs", [20, 300, LONG])
@pytest.mark.parametrize("pad", [True, False])
def test_every_pair_may_be_dropped(device, pad, pairs):
    check_alignment(device, torch.randint(-1, 2, (pairs,)), 1, 4, pad, ignore=True)


@pytest.mark.parametrize("pairs", [5, 32, 64, 65, 700])
def test_one_expert_may_take_everything(device, pairs):
    for block_size in (1, 16):
        check_alignment(device, torch.full((pairs,), 6, dtype=torch.int32), 9, block_size)


@pytest.mark.parametrize("pairs", [20, 300])
def test_every_pair_may_have_its_own_expert(device, pairs):
    check_alignment(device, torch.randperm(pairs) - 1, pairs, 16)


@pytest.mark.parametrize("pairs", [20, 300, LONG])
def test_the_most_buckets(device, pairs):
    check_alignment(device, 3581 - 35 * torch.randint(100, (pairs,)), 3583, 2, units=2)


@pytest.mark.parametrize("repeats", [1, 30])
def test_wide_ids_are_not_truncated(device, repeats):
    ids = torch.tensor([2**32 + 1, 1, -(2**32), 2**63 - 1, -(2**63), 2**32 - 1, -1])
    check_alignment(device, ids.repeat(repeats), 4, 2)


@pytest.mark.parametrize(
    "view", [lambda t: t.T, lambda t: t[3, 2], lambda t: t[:, 1], lambda t: t[:1].expand(5, 6)]
)
def test_views_are_read_as_pytorch_indexes_them(device, view):
    ids = view(torch.randint(16, (20, 6), device=device))
    out = Alignment(device, ids.numel(), 17, 4)
    out.run(sgl_kernel, ids, True)
    out.check(ids)


@pytest.mark.parametrize("pairs", [0, 8, 300])
def test_padding_reaches_the_end_of_an_oversized_buffer(device, pairs):
    ids, out = torch.randint(16, (pairs,), device=device), Alignment(device, 9000, 17, 4, exact=True, shift=1)
    with posing_as(device, compute_units=2):
        out.run(sgl_kernel, ids, True)
    out.check(ids)


@pytest.mark.parametrize("pairs", [8, 300, pytest.param(262144, marks=pytest.mark.gpu)])
def test_a_graph_replays_on_new_ids(device, pairs):
    ids, out = torch.zeros(pairs, dtype=torch.int32, device=device), Alignment(device, pairs, 33, 16)
    untouched = out.owners.tensor.clone()
    replay = capture(device, lambda: out.run(sgl_kernel, ids, True))
    for experts in (32, 3, 32):
        ids.random_(experts)
        out.owners.tensor.copy_(untouched)
        replay()
        out.check(ids)


@pytest.mark.gpu
def test_calls_on_different_streams_do_not_disturb_each_other(device):
    inputs = [torch.randint(128, (pairs,), device=device) for pairs in (8, 512, 65536, 65536, 262144, 262144)]
    calls = [(torch.cuda.Stream(), ids, Alignment(device, len(ids), 129, 64)) for ids in inputs]
    torch.cuda.synchronize()
    for _ in range(50):
        for stream, ids, out in calls:
            with torch.cuda.stream(stream):
                torch.cuda._sleep(100_000)  # lets the queues fill
                out.run(sgl_kernel, ids, True)
    torch.cuda.synchronize()
    for _, ids, out in calls:
        out.check(ids)


def test_torch_compile_traces_the_wrapper(device):
    def aligned(ids):
        positions, block_experts, total, cumsum = (ids.new_zeros(size) for size in (80, 20, 1, 10))
        sgl_kernel.moe_align_block_size(ids, 9, 4, positions, block_experts, total, cumsum, True)
        return positions, block_experts, total

    ids = torch.randint(8, (20, 2), dtype=torch.int32)
    positions, block_experts, total = torch.compile(aligned, fullgraph=True, backend="aot_eager")(
        ids.to(device)
    )
    want_positions, want_experts = align(ids, 9, 4)
    assert torch.equal(block_experts[: len(want_experts)].cpu(), want_experts)
    assert torch.equal(sorted_within_experts(positions[:total].cpu(), want_experts, 4), want_positions)


@pytest.mark.parametrize(
    "name, make, message",
    [
        ("topk_ids", lambda t: t(6, 2).short(), "is int16, expected int32 or int64"),
        ("topk_ids", lambda t: t(2, 5, 2)[:, :3], "has strides .* expected evenly spaced rows"),
        ("num_experts", lambda t: 0, "is 0, expected from 1 to 1048576"),
        ("num_experts", lambda t: 2**20 + 1, "is 1048577, expected from 1 to 1048576"),
        ("block_size", lambda t: 0, "is 0, expected from 1"),
        ("block_size", lambda t: 2**62, "is 4611686018427387904, expected from 1"),
        ("sorted_token_ids", lambda t: t(24).long(), "is int64, expected int32"),
        ("sorted_token_ids", lambda t: t(23), r"is \[23\], expected at least 24 elements"),
        ("sorted_token_ids", lambda t: t(48)[::2], ".* expected a contiguous tensor"),
        ("experts_ids", lambda t: t(5), r"is \[5\], expected at least 6 elements"),
        ("experts_ids", lambda t: t(6).float(), "is float32, expected int32"),
        ("num_tokens_post_pad", lambda t: t(0), r"is \[0\], expected 1 elements"),
        ("cumsum_buffer", lambda t: t(5), r"is \[5\], expected at least 6 elements"),
    ],
)
def test_bad_arguments_are_named(device, name, make, message):
    def zeros(*shape):
        return torch.zeros(*shape, dtype=torch.int32, device=device)

    arguments = {
        "topk_ids": zeros(6, 2),
        "num_experts": 5,
        "block_size": 4,
        "sorted_token_ids": zeros(24),
        "experts_ids": zeros(6),
        "num_tokens_post_pad": zeros(1),
        "cumsum_buffer": zeros(6),
    }
    with pytest.raises(RuntimeError, match=f"^moe_align_block_size: {name} {message}"):
        sgl_kernel.moe_align_block_size(**arguments | {name: make(zeros)})
