import random

import pytest
import torch

import sgl_kernel
from sglk._cases.rope import rotated
from support.checks import BF16, F16, F32, FLOATS, assert_same_bits
from support.layouts import Guarded, padded_strides


@pytest.mark.parametrize("multiple", [8, 2, 1], ids=["aligned", "by two", "unaligned"])
@pytest.mark.parametrize("neox", [True, False], ids=["neox", "interleaved"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_random_layouts_agree_with_pytorch(device, seed, dtype, neox, multiple):
    rng = random.Random(f"{seed} {dtype} {neox}")
    pairs = multiple * rng.randint(1, 48 // multiple)
    head_size = 2 * pairs + multiple * rng.choice([0, 1, 4])
    tokens = rng.choice([(rng.randint(1, 20),), (rng.randint(1, 4), rng.randint(1, 5))])

    def place(values, skew=0):
        return Guarded(values, device, padded_strides(values.shape, rng, multiple), skew)

    positions, cache = torch.randint(30, tokens), torch.randn(30, 2 * pairs).to(dtype)
    heads = [torch.randn(*tokens, rng.randint(1, 11), head_size).to(dtype) for _ in range(2)]
    query, key = (place(x.flatten(-2) if rng.random() < 0.5 else x, skew=multiple % 8) for x in heads)
    sgl_kernel.rotary_embedding(
        place(positions).tensor, query.tensor, key.tensor, head_size, place(cache).tensor, neox
    )
    for placed, before in zip((query, key), heads):
        got, want = placed.read().view(before.shape), rotated(positions, before, cache, neox)
        (torch.testing.assert_close if dtype == F32 else assert_same_bits)(got, want)


@pytest.mark.parametrize("pairs", [1, 3, 17, 131])
@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
def test_an_odd_number_of_interleaved_pairs_are_each_rotated_once(device, dtype, pairs):
    positions, cache = torch.randint(30, (5,)), torch.randn(30, 2 * pairs).to(dtype)
    before = torch.randn(5, 7, 2 * pairs + 2).to(dtype)
    query = Guarded(before, device)
    sgl_kernel.rotary_embedding(
        positions.to(device), query.tensor, None, before.size(-1), cache.to(device), is_neox=False
    )
    assert_same_bits(query.read(), rotated(positions, before, cache, False))


@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
def test_every_half_precision_value_rounds_as_in_pytorch(device, dtype):
    every = torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)
    query, cache = every[torch.randperm(2**16)].view(512, 1, 128), torch.randn(512, 128).to(dtype)
    positions, got = torch.arange(512), query.to(device, copy=True)
    sgl_kernel.rotary_embedding(positions.to(device), got, None, 128, cache.to(device))
    torch.testing.assert_close(
        got.cpu(), rotated(positions, query, cache, True), rtol=0, atol=0, equal_nan=True
    )


@pytest.mark.parametrize("position", [-1, 4, 2**40])
def test_a_position_outside_the_cache_gives_nan_for_that_token_alone(device, position):
    query, cache = torch.ones(2, 64, device=device), torch.ones(4, 64, device=device)
    sgl_kernel.rotary_embedding(torch.tensor([position, 3], device=device), query, None, 64, cache)
    assert query[0].isnan().all()
    assert query[1].isfinite().all()


@pytest.mark.parametrize(
    "name, change, message",
    [
        ("positions", torch.Tensor.int, "positions is int32, expected int64"),
        ("query", lambda t: t[:, :100], r"query is \[4, 100\], expected \[4, 64 \* heads\]"),
        ("key", lambda t: t[:1].expand(4, 64), "key .* expected elements that do not overlap"),
        ("key", lambda t: t.repeat(1, 2)[:, ::2], "key .* expected a last stride of 1"),
        ("head_size", lambda _: 0, "head_size is 0"),
        ("head_size", lambda _: 32, "cos_sin_cache has 64 columns, expected 2 to head_size = 32"),
        (
            "cos_sin_cache",
            lambda t: t[:, :7],
            r"cos_sin_cache is \[9, 7\], expected \[max_position = 9, 2 \* pairs",
        ),
        ("cos_sin_cache", lambda t: t[:0], "cos_sin_cache has no rows"),
    ],
)
def test_bad_arguments_are_named(device, name, change, message):
    arguments = {
        "positions": torch.arange(4, device=device),
        "query": torch.zeros(4, 128, device=device),
        "key": torch.zeros(4, 64, device=device),
        "head_size": 64,
        "cos_sin_cache": torch.zeros(9, 64, device=device),
    }
    with pytest.raises(RuntimeError, match="^rotary_embedding: " + message):
        sgl_kernel.rotary_embedding(**arguments | {name: change(arguments[name])})


@pytest.mark.big
def test_offsets_past_2_to_the_31(device):
    query = torch.zeros(2**18 + 4, 64, 128, dtype=BF16, device=device)
    tail, cache = torch.randn(4, 64, 128).to(BF16), torch.randn(9, 128).to(BF16)
    query[-4:], positions = tail, torch.randint(9, (len(query),))
    sgl_kernel.rotary_embedding(positions.to(device), query, None, 128, cache.to(device))
    assert_same_bits(query[-4:].cpu(), rotated(positions[-4:], tail, cache, True))


@pytest.mark.parametrize("multiple", [8, 1], ids=["aligned", "unaligned"])
@pytest.mark.parametrize("neox", [True, False], ids=["neox", "interleaved"])
@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
def test_a_float32_table_rounds_once(device, dtype, neox, multiple):
    positions, cache = torch.randint(30, (5,)), torch.randn(30, 6 * multiple)
    before = torch.randn(5, 3, 8 * multiple).to(dtype)
    query = Guarded(before, device)
    sgl_kernel.rotary_embedding(
        positions.to(device), query.tensor, None, before.size(-1), cache.to(device), neox
    )
    want = rotated(positions, before.double(), cache.double(), neox)
    torch.testing.assert_close(query.read().double(), want, rtol=torch.finfo(dtype).eps / 2, atol=1e-6)


@pytest.mark.parametrize("width", [2, 4, 16])
@pytest.mark.parametrize("neox", [True, False], ids=["neox", "interleaved"])
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_zeros_keep_their_sign(device, dtype, neox, width):
    values = torch.tensor([-0.0, 0.0, 1.0, -1.0], dtype=dtype)
    before, cache = values[torch.randint(4, (64, 1, width))], values[torch.randint(4, (64, width))]
    query, positions = before.to(device, copy=True), torch.arange(64)
    sgl_kernel.rotary_embedding(positions.to(device), query, None, width, cache.to(device), neox)
    assert_same_bits(query.cpu(), rotated(positions, before, cache, neox))


@pytest.mark.parametrize("dtype", [F16, BF16], ids=str)
def test_rotating_into_new_tensors_leaves_the_inputs(device, dtype):
    positions, table = torch.tensor([3, 29, 30, 0, -1]), torch.randn(30, 40)
    packed = torch.randn(5, 7, 56).to(dtype)
    given = packed.to(device, copy=True)
    query, key = given[..., 16:].split([6, 1], 1)
    outs = [Guarded(torch.zeros(x.shape, dtype=dtype), device) for x in (query, key)]
    torch.ops.sglk.rotate_interleaved(
        *(out.tensor for out in outs), positions.to(device), query, key, table.to(device)
    )
    want = rotated(positions.clamp(0, 29), packed[..., 16:], table, False).to(dtype)
    want[[2, 4]] = torch.nan
    torch.testing.assert_close(torch.cat([out.read() for out in outs], 1), want, equal_nan=True)
    assert_same_bits(given.cpu(), packed)
