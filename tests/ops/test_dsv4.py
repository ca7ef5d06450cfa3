import random

import pytest
import torch

import sgl_kernel
from sglk._cases import dsv4 as reference
from sglk._fp8 import device_fp8
from support.checks import FNUZ, OCP
from support.contracts.dsv4 import make_freqs, make_positions, make_weight, page_bytes, spread
from support.devices import posing_as
from support.layouts import Guarded


def assert_rounded_to_fp8(got, exact):
    """Within half a step: a sixteenth of the value, or of the smallest normal number."""
    torch.testing.assert_close(got.double(), exact.double(), rtol=2**-4, atol=2**-10 + 2e-3)


@pytest.fixture
def rng(seed):
    return random.Random(seed)


@pytest.fixture(params=[304, 1], ids=["small", "large"])
def small_or_large(request, device):
    """A call counts as small or large by the size of the GPU."""
    with posing_as(device, compute_units=request.param):
        yield


def tables(tokens, device):
    """The frequencies and positions for the operator, and in float64 for the reference."""
    freqs, positions = make_freqs(), make_positions(tokens)
    return (freqs.to(device), positions.to(device)), (freqs.double(), positions)


def run_indexer(q, label, table):
    codes = Guarded(torch.zeros(q.shape, dtype=torch.uint8), table[0].device)
    scales = Guarded(torch.zeros(*q.shape[:2], 1), table[0].device)
    q, ones = q.to(table[0].device), torch.ones(q.shape[:2], dtype=q.dtype, device=table[0].device)
    sgl_kernel.dsv4_fused_q_indexer_rope_hadamard_quant(
        q, codes.tensor.view(label), ones, scales.tensor, 1.0, *table
    )
    return codes.read(), scales.read()


@pytest.mark.parametrize("width", [128, 192, 512])
def test_queries_with_random_layouts_agree_with_pytorch(device, rng, width):
    q = spread(rng.randint(1, 9), rng.randint(1, 20), width)
    source, out = (Guarded(q, device, [q[0].numel() + 8 * rng.randrange(4), width, 1]) for _ in range(2))
    table, exact_table = tables(len(q), device)
    assert sgl_kernel.dsv4_fused_q_norm_rope(source.tensor, *table, 1e-3, out.tensor) is out.tensor
    torch.testing.assert_close(out.read(), reference.query(q, *exact_table, 1e-3).bfloat16())


@pytest.mark.usefixtures("small_or_large")
def test_keys_with_random_layouts_agree_with_pytorch(device, rng):
    tokens, page_size = rng.randint(5, 30), 2 ** rng.randrange(9)
    pages = tokens // page_size + 2
    kv, weight, slots = spread(tokens, 512), make_weight(), torch.randperm(pages * page_size)[:tokens].int()
    source = Guarded(kv, device, [512 + 8 * rng.randrange(4), 1])
    empty = torch.zeros(pages, page_bytes(page_size), dtype=torch.uint8)
    cache = Guarded(empty, device, [page_bytes(page_size) + 16 * rng.randrange(4), 1])
    table, exact_table = tables(tokens, device)
    sgl_kernel.dsv4_fused_k_norm_rope_flashmla(
        source.tensor, weight.to(device), *table, slots.to(device), cache.tensor, page_size=page_size
    )
    codes, scales, rotated = reference.read_cache(cache.read(), slots, page_size, device_fp8(device))
    want = reference.key(kv, weight, *exact_table, 1e-6)
    assert_rounded_to_fp8(codes, want[:, :448].view(tokens, 7, 64) / scales)
    torch.testing.assert_close(rotated, want[:, 448:].bfloat16())


@pytest.mark.parametrize("fp8", [OCP, FNUZ], ids=str)
@pytest.mark.usefixtures("small_or_large")
def test_indexers_of_random_shapes_agree_with_pytorch(device, rng, fp8):
    q = spread(rng.randint(3, 9), rng.randint(6, 20), 128)
    table, exact_table = tables(len(q), device)
    codes, scales = run_indexer(q, fp8, table)
    want, want_scales = reference.indexer(q, *exact_table, fp8)
    assert_rounded_to_fp8(codes.view(fp8).float(), want)
    torch.testing.assert_close(scales, want_scales.float(), rtol=4e-6, atol=0)


@pytest.mark.simulator
@pytest.mark.parametrize(
    "target, fp8", [("gfx942", FNUZ), ("gfx950", OCP), ("gfx90a", OCP)], indirect=["target"]
)
def test_plain_bytes_get_the_devices_own_format(device, target, fp8):
    q = spread(1, 3, 128)
    table, exact_table = tables(1, device)
    codes, scales = run_indexer(q, torch.uint8, table)
    want, want_scales = reference.indexer(q, *exact_table, fp8)
    assert torch.equal(codes, want.to(fp8).view(torch.uint8))
    torch.testing.assert_close(scales, want_scales.float(), rtol=4e-6, atol=0)


def test_a_position_outside_the_table_gives_nan_in_the_rotated_columns(device):
    positions = torch.tensor([-1, 97, 96], dtype=torch.int32, device=device)
    out = sgl_kernel.dsv4_fused_q_norm_rope(spread(3, 1, 128).to(device), make_freqs().to(device), positions)
    assert out[:2, :, 64:].isnan().all()
    assert out[2].isfinite().all()


def test_the_indexer_gives_a_nan_weight_for_a_position_outside_the_table(device):
    positions = torch.tensor([-1, 97, 96], dtype=torch.int32, device=device)
    _, scales = run_indexer(spread(3, 2, 128), OCP, (make_freqs().to(device), positions))
    assert scales[:2].isnan().all()
    assert scales[2].isfinite().all()


def test_a_slot_past_the_cache_writes_nothing(device):
    cache = Guarded(torch.zeros(1, page_bytes(1), dtype=torch.uint8), device)
    kv, slots = spread(2, 512).to(device), torch.tensor([1, 2**31 - 1], dtype=torch.int32, device=device)
    sgl_kernel.dsv4_fused_k_norm_rope_flashmla(kv, kv[0], *tables(2, device)[0], slots, cache.tensor)
    assert not cache.read().any()


@pytest.mark.parametrize(
    "shape, view, message",
    [
        ((2, 4, 256), lambda t: t, "q_input has heads of 256 columns, expected 128, 192 or 512"),
        ((2, 4, 256), lambda t: t[..., :128], "q_input has a head stride of 256, expected 128"),
        (
            (2, 1, 132),
            lambda t: t[..., :128],
            "q_input starts at .* expected every row to start on a 16-byte",
        ),
    ],
)
def test_unsupported_query_layouts_are_named(device, shape, view, message):
    with pytest.raises(RuntimeError, match="^dsv4_fused_q_norm_rope: " + message):
        sgl_kernel.dsv4_fused_q_norm_rope(view(spread(*shape).to(device)), *tables(2, device)[0])


@pytest.mark.big
def test_cache_offsets_past_2_to_the_32(device):
    cache = torch.zeros(30000, page_bytes(256), dtype=torch.uint8, device=device)
    kv, weight, slots = spread(2, 512), make_weight(), torch.tensor([0, 255], dtype=torch.int32)
    table, exact_table = tables(2, device)
    last_page = (slots + 29999 * 256).to(device)
    sgl_kernel.dsv4_fused_k_norm_rope_flashmla(
        kv.to(device), weight.to(device), *table, last_page, cache, 1e-6, 256
    )
    rotated = reference.read_cache(cache[-1:].cpu(), slots, 256, device_fp8(device))[2]
    torch.testing.assert_close(rotated, reference.key(kv, weight, *exact_table, 1e-6)[:, 448:].bfloat16())
    assert not cache[:-1].any()
