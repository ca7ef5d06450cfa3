"""Black-box checks of the DeepSeek-V4 operators."""

import math

import pytest
import torch

from sglk._fp8 import device_fp8
from support.checks import (
    BF16,
    FNUZ,
    OCP,
    assert_no_pending_error,
    assert_same_bits,
    assert_within,
    case_id,
    i32,
)
from support.contracts.dsv4 import make_freqs, make_positions, make_weight, page_bytes, spread
from support.layouts import Guarded

FP8_MAX = {OCP: 448.0, FNUZ: 224.0}
HALF_ULP = 2.0**-8  # of bfloat16, relative
SLACK = 4e-6  # float32 arithmetic against the float64 references


def rope(x, freqs, positions):
    """float64 `x` with its last 64 columns rotated, and the summed sizes of each result's two terms."""
    cos, sin = freqs[positions.long()].double().view(len(x), *[1] * (x.dim() - 2), 32, 2).unbind(-1)
    a, b = x[..., -64::2], x[..., -63::2]
    out, terms = x.clone(), torch.zeros_like(x)
    out[..., -64::2], out[..., -63::2] = a * cos - b * sin, a * sin + b * cos
    terms[..., -64::2], terms[..., -63::2] = (
        (a * cos).abs() + (b * sin).abs(),
        (a * sin).abs() + (b * cos).abs(),
    )
    return out, terms


def normalized(x, eps):
    x = x.double()
    return x / (x.square().mean(-1, keepdim=True) + eps).sqrt()


def assert_fp8(codes, want, slack, fp8):
    """`codes` is the nearest-even rounding of something within `slack` of `want`."""
    top = FP8_MAX[fp8]
    low, high = ((want + s).clamp(-top, top).float().to(fp8).double() for s in (-slack, slack))
    assert_within(codes.contiguous().view(fp8).float(), (low + high) / 2, (high - low) / 2, "FP8 values")


# dsv4_fused_q_norm_rope


def assert_q(got, q, freqs, positions, eps):
    want, terms = rope(normalized(q, eps), freqs, positions)
    assert_within(got, want, (HALF_ULP + SLACK) * want.abs() + 1.01 * HALF_ULP * terms)


def check_q(ops, device, q, eps=1e-6):
    freqs, positions = make_freqs(), make_positions(len(q))
    source, out = Guarded(q, device), Guarded(torch.full_like(q, math.nan), device)
    ops.dsv4_fused_q_norm_rope(source.tensor, out.tensor, freqs.to(device), positions.to(device), eps)
    source.assert_unchanged()
    assert_q(out.read(), q, freqs, positions, eps)


@pytest.mark.parametrize("dim", [128, 192, pytest.param(512, marks=pytest.mark.beyond)])
def test_q_values(ops, device, dim):
    for tokens, heads, eps in [(1, 1, 1e-6), (3, 5, 1e-2), (7, 16, 1e-6)]:
        q = spread(tokens, heads, dim)
        q[1:2, 0] = 0
        check_q(ops, device, q, eps)


def test_q_token_strides_and_in_place(ops, device):
    freqs, positions = make_freqs(), make_positions(4)
    source, other = (
        Guarded(spread(4, 5, 192), device),
        Guarded(torch.full((4, 8, 192), math.nan, dtype=BF16), device),
    )
    for out in (other, source):
        ops.dsv4_fused_q_norm_rope(
            source.tensor[:, :3], out.tensor[:, :3], freqs.to(device), positions.to(device), 1e-6
        )
        got = out.read()
        assert_q(got[:, :3], source.source[:, :3], freqs, positions, 1e-6)
        assert_same_bits(got[:, 3:], out.source[:, 3:], "other heads")


# dsv4_fused_k_norm_rope_flashmla


def assert_cache(got, before, kv, weight, freqs, positions, slots, eps, page, fp8):
    keep = slots >= 0
    slots = slots[keep].long()
    want, terms = rope(normalized(kv[keep], eps) * weight.double(), freqs, positions[keep])
    base, offset = slots // page * page_bytes(page), slots % page
    value_at = (base + 576 * offset)[:, None] + torch.arange(576)
    scale_at = (base + 576 * page + 8 * offset)[:, None] + torch.arange(7)
    got, rest = got.flatten(), before.flatten().clone()
    rest[value_at], rest[scale_at] = got[value_at], got[scale_at]
    assert_same_bits(got, rest, "cache bytes of no written slot")

    groups = want[:, :448].reshape(-1, 7, 64)
    ratio = groups.abs().amax(-1).clamp(min=1e-4) / FP8_MAX[fp8]
    low, high = ((ratio * f).log2().ceil() + 127 for f in (1 - SLACK, 1 + SLACK))
    assert_within(got[scale_at], (low + high) / 2, (high - low) / 2, "scale bytes")
    scaled = (groups / 2 ** (got[scale_at].double() - 127)[..., None]).flatten(1)
    assert_fp8(got[value_at[:, :448]], scaled, SLACK * scaled.abs(), fp8)
    tail = got[value_at[:, 448:]].view(BF16)
    assert_within(
        tail, want[:, 448:], HALF_ULP * want[:, 448:].abs() + SLACK * terms[:, 448:], "rotated part"
    )


def check_k(ops, device, kv, slots, page, pages, weight=None, eps=1e-6, before=0):
    """`kv` is passed as the last 512 columns of a wider tensor, after `before` others."""
    weight = make_weight() if weight is None else weight
    freqs, positions, slots = make_freqs(), make_positions(len(kv)), i32(slots)
    source = Guarded(torch.cat([spread(len(kv), before), kv], 1), device)
    noise = torch.randint(256, (pages, page_bytes(page)), dtype=torch.uint8)
    cache = Guarded(noise, device, guard=page_bytes(page))
    others = [t.to(device) for t in (weight, freqs, positions, slots)]
    ops.dsv4_fused_k_norm_rope_flashmla(source.tensor[:, before:], *others, cache.tensor, eps, page)
    source.assert_unchanged()
    got = cache.read()
    assert_cache(got, noise, kv, weight, freqs, positions, slots, eps, page, device_fp8(device))
    return got


@pytest.mark.parametrize("page, pages", [(1, 20), (2, 9), (64, 3), (128, 2), (256, 2)])
def test_k_layout(ops, device, page, pages):
    last = page * pages - 1
    check_k(
        ops, device, spread(11, 512), [last, 0, *(1 + torch.randperm(last - 1)[:9]).tolist()], page, pages
    )


def test_k_row_stride_zero_rows_and_tiny_groups(ops, device):
    kv, weight = spread(4, 512), make_weight()
    kv[1] = 0
    weight[64:128] *= 2.0**-20
    check_k(ops, device, kv, [5, 2, 7, 0], 4, 2, weight, eps=1e-2, before=1024)


def test_k_rounds_to_nearest_even(ops, device):
    """With |kv| = 1 and eps = 0 the weights reach the FP8 conversion as they are."""
    fp8 = device_fp8(device)
    top = FP8_MAX[fp8]
    exact = torch.arange(127, dtype=torch.uint8).view(fp8).float()
    ties = ((exact[1:] + exact[:-1]) / 2).to(BF16)
    beside = [(ties.view(torch.int16) + step).view(BF16) for step in (-1, 1)]
    values = torch.cat([exact.to(BF16), ties, *beside, (2.0 ** -torch.arange(9.0, 40)).to(BF16)])
    kv = torch.tensor([[1.0], [-1.0]]).expand(2, 512).to(BF16)
    for chunk in values.split(7 * 63):
        body = torch.nn.functional.pad(chunk, (0, 7 * 63 - len(chunk))).view(7, 63)
        weight = torch.nn.functional.pad(body, (0, 1, 0, 1), value=top).flatten()
        got = check_k(ops, device, kv, [0, 1], 1, 2, weight, eps=0.0)
        assert (got[:, 576:583] == 127).all(), "a group whose largest value is the FP8 maximum has scale 1"
        want = (kv.float() * weight.float())[:, :448].to(fp8).double()
        assert_within(got[:, :448].contiguous().view(fp8).float(), want, 0)


@pytest.mark.beyond
def test_k_negative_slots_are_skipped(ops, device):
    check_k(ops, device, spread(4, 512), [3, -1, 20, -1], 16, 2)


# dsv4_fused_q_indexer_rope_hadamard_quant


def hadamard():
    matrix = torch.ones(1, 1, dtype=torch.float64)
    for _ in range(7):
        matrix = torch.cat([torch.cat([matrix, matrix], 1), torch.cat([matrix, -matrix], 1)])
    return matrix / math.sqrt(128)


def assert_indexer(codes, weights_out, q, weight, weight_scale, freqs, positions, fp8):
    y = rope(q.double(), freqs, positions)[0] @ hadamard()
    scale = y.abs().amax(-1, keepdim=True).clamp(min=1e-4) / FP8_MAX[fp8]
    want = weight.double()[..., None] * weight_scale * scale
    assert_within(weights_out, want, SLACK * want.abs(), "weights_out")
    assert_fp8(codes, y / scale, SLACK * (y / scale).abs().amax(-1, keepdim=True), fp8)


def run_indexer(ops, device, q, weight, weight_scale, freqs, positions, label):
    source, gates = Guarded(q, device), Guarded(weight, device)
    codes = Guarded(torch.full(q.shape, 0x7F, dtype=torch.uint8), device)
    out = Guarded(torch.full((*q.shape[:2], 1), math.nan), device)
    ops.dsv4_fused_q_indexer_rope_hadamard_quant(
        source.tensor,
        codes.tensor.view(label),
        gates.tensor,
        out.tensor,
        weight_scale,
        freqs.to(device),
        positions.to(device),
    )
    source.assert_unchanged()
    gates.assert_unchanged()
    return codes.read(), out.read()


def check_indexer(ops, device, q, label=OCP):
    arguments = q, torch.randn(q.shape[:2]).to(BF16), 0.011, make_freqs(), make_positions(len(q))
    fp8 = device_fp8(device) if label == torch.uint8 else label
    assert_indexer(*run_indexer(ops, device, *arguments, label), *arguments, fp8)


@pytest.mark.parametrize(
    "label", [OCP, torch.uint8, pytest.param(FNUZ, marks=pytest.mark.beyond)], ids=case_id
)
def test_indexer_values(ops, device, label):
    for tokens, heads in [(1, 1), (3, 5), (4, 64)]:
        check_indexer(ops, device, spread(tokens, heads, 128), label)


def test_indexer_single_columns_and_tiny_rows(ops, device):
    check_indexer(ops, device, torch.eye(128).to(BF16).view(2, 64, 128))
    check_indexer(ops, device, (torch.randn(1, 3, 128) * torch.tensor([[0], [1e-6], [1e-9]])).to(BF16))


# All three


def test_no_tokens(ops, device):
    check_q(ops, device, spread(0, 4, 128))
    check_k(ops, device, spread(0, 512), [], 4, 1)
    check_indexer(ops, device, spread(0, 4, 128))
    assert_no_pending_error(device)


def valid_calls(ops, device):
    def zeros(*shape, dtype=BF16):
        return torch.zeros(shape, dtype=dtype, device=device)

    freqs, ints = make_freqs().to(device), zeros(2, dtype=torch.int32)
    cache, codes = zeros(2, page_bytes(4), dtype=torch.uint8), zeros(2, 4, 128, dtype=torch.uint8)
    return {
        "q": (ops.dsv4_fused_q_norm_rope, [zeros(2, 4, 128), zeros(2, 4, 128), freqs, ints, 1e-6]),
        "k": (
            ops.dsv4_fused_k_norm_rope_flashmla,
            [zeros(2, 512), zeros(512), freqs, ints, ints, cache, 1e-6, 4],
        ),
        "indexer": (
            ops.dsv4_fused_q_indexer_rope_hadamard_quant,
            [zeros(2, 4, 128), codes, zeros(2, 4), zeros(2, 4, 1, dtype=torch.float32), 1.0, freqs, ints],
        ),
    }


def assert_refused(ops, device, changes):
    for name, index, change in changes:
        op, arguments = valid_calls(ops, device)[name]
        op(*arguments)
        arguments[index] = change(arguments[index])
        with pytest.raises(RuntimeError):
            op(*arguments)


def test_bad_arguments_are_refused(ops, device):
    assert_refused(
        ops,
        device,
        [
            ("q", 0, torch.Tensor.half),
            ("q", 1, lambda t: t[:1]),
            ("q", 2, torch.Tensor.double),
            ("k", 0, lambda t: t[:, :256]),
            ("k", 1, lambda t: t[:448]),
            ("k", 4, torch.Tensor.float),
            ("k", 7, lambda _: 3),
            ("indexer", 0, torch.Tensor.float),
            ("indexer", 3, torch.Tensor.half),
            ("indexer", 6, torch.Tensor.float),
        ],
    )


@pytest.mark.beyond
def test_side_arguments_are_checked_too(ops, device):
    assert_refused(
        ops,
        device,
        [
            ("k", 1, torch.Tensor.float),
            ("k", 4, lambda t: t[:1]),
            ("k", 7, lambda _: 2),
            ("q", 2, lambda t: t[:, :32].contiguous()),
            ("q", 3, lambda t: t[:1]),
            ("indexer", 2, torch.Tensor.float),
            ("indexer", 3, lambda t: t[:1]),
        ],
    )


@pytest.mark.big
def test_model_sizes(ops, device):
    check_q(ops, device, spread(1024, 64, 192))
    check_k(ops, device, spread(8192, 512), torch.randperm(40 * 256)[:8192], 256, 40)
    check_indexer(ops, device, spread(1100, 64, 128))
