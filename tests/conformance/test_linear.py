"""docs/operators/linear.md"""

import math

import pytest
import torch

from support.checks import (
    BF16,
    F16,
    F32,
    assert_no_pending_error,
    assert_same_bits,
    case_id,
)
from support.contracts.layer import assert_refused, assert_schema, captured, poisoned, spread
from support.contracts.linear import (
    FORMATS,
    GPT_OSS,
    I32,
    U8,
    Experts,
    Weight,
    assert_product,
    assert_rows_independent,
    check_linear,
    garbage,
    on,
    run_linear,
    sglk,
)
from support.layouts import Guarded

each_format = pytest.mark.parametrize("kind, group, dtype", FORMATS, ids=case_id)


@each_format
def test_values(device, kind, group, dtype):
    check_linear(device, Weight(kind, group, dtype, 272, 256), [1, 5])
    check_linear(device, Weight(kind, group, dtype, 48, 384), [16, 17, 64], with_bias=True)


@each_format
def test_each_weight_is_in_its_place(device, kind, group, dtype):
    weight, x = Weight(kind, group, dtype, 32, 256, size=16), torch.eye(256, dtype=dtype)
    packed = weight.pack(device)
    for rows in [x, x[1::4], *x[::3].split(16), *x[::37].split(1)]:
        assert_product(run_linear(device, rows, packed, 32), rows, weight, typical=False)


def test_any_listed_size_and_group(device):
    for kind, group, dtype, n, k in [
        ("int4", 32, BF16, 16, 32),
        ("mxfp4", 32, BF16, 80, 160),
        ("int4", 64, F16, 48, 192),
        ("int4", 256, BF16, 32, 512),
        ("int4", None, F16, 32, 416),
        ("fp8", None, BF16, 144, 96),
        ("fp8", 32, F16, 16, 224),
        ("int4", 128, BF16, 16, 4224),
        ("symmetric", 32, F16, 1040, 32),
    ]:
        check_linear(device, Weight(kind, group, dtype, n, k), [1, 19])


def test_prefill(device):
    for kind, group, dtype in FORMATS[::2]:
        check_linear(device, Weight(kind, group, dtype, 48, 256), [65, 300], with_bias=True)


def test_sums_are_float32(device):
    weight = Weight("symmetric", 128, F16, 16, 1024)
    weight.codes[:, :256], weight.codes[:, 256:], weight.scales[:] = 0xFF, 0x11, 1  # 7, and then -7
    x = torch.full((2, 1024), 512, dtype=F16)
    x[:, 0] = 520  # half of the sum is beyond float16, and the whole is not
    assert_product(run_linear(device, x, weight.pack(device), 16), x, weight, typical=False)
    weight = Weight("symmetric", 128, BF16, 16, 8192)
    weight.codes |= 0x88
    x, weight.scales = torch.rand(2, 8192).to(BF16), weight.scales.abs()  # no term cancels another
    assert_product(run_linear(device, x, weight.pack(device), 16), x, weight, typical=False)


def test_bfloat16_keeps_its_range_and_fp8_its_scales(device):
    for kind, group, dtype in FORMATS:
        weight = Weight(
            kind, group, dtype, 128, 128, size=1 if dtype == BF16 else 2.0**-8 if kind == "fp8" else 1
        )
        x = (torch.randn(2, 128) * (torch.tensor([[2.0**40], [2.0**-40]]) if dtype == BF16 else 256)).to(
            dtype
        )
        assert_product(run_linear(device, x, weight.pack(device), 128), x, weight)


def test_rows_are_independent(device):
    for (kind, group, dtype), rows in zip(FORMATS, [4, 16, 40, 64, 13, 33, 7]):
        packed = Weight(kind, group, dtype, 32, 1024).pack(device)
        x = spread(rows, 1024, dtype=dtype)
        assert_rows_independent(
            lambda x, packed=packed: run_linear(device, x, packed, 32), [x], [garbage(rows, 1024, dtype)]
        )


def test_row_strides(device):
    weight = Weight("int4", 128, BF16, 32, 256)
    for rows in (3, 70):
        x, out = Guarded(spread(rows, 392), device), Guarded(poisoned(rows, 32, dtype=BF16), device)
        sglk.linear(out.tensor, x.tensor[:, 128:384], weight.pack(device), None)
        assert_product(out.read(), x.source[:, 128:384], weight)


@each_format
def test_a_packed_weight_stands_alone(device, kind, group, dtype):
    weight, x = Weight(kind, group, dtype, 256, 1024), spread(1, 1024, dtype=dtype)
    plain = [t if t is None else t.clone() for t in weight.plain(device)]
    packed = sglk.pack_weight(*plain)
    for part, source in zip(filter(torch.is_tensor, plain), weight.plain("cpu")):
        assert_same_bits(part.cpu(), source, "an argument of pack_weight")
        part.view(U8).zero_()
    assert packed.untyped_storage().nbytes() <= 1.15 * (
        weight.codes.nbytes + weight.scales.nbytes + (kind == "int4") * weight.scales.numel()
    )
    copy = Guarded(packed.cpu(), device)
    assert_product(run_linear(device, x, copy.tensor, 256), x, weight)
    copy.assert_unchanged()


# experts


@each_format
def test_experts(device, kind, group, dtype):
    experts = Experts(device, kind, group, dtype, 6, 128, 128, factor=2.5)
    for rows, top in [(1, 4), (9, 2)]:
        experts.check(*experts.tokens(rows, top))


def test_experts_of_gpt_oss(device):
    experts = Experts(device, "mxfp4", 32, BF16, 4, 160, 96, GPT_OSS, biases=True)
    for rows, top in [(1, 4), (20, 2), (70, 1)]:
        experts.check(*experts.tokens(rows, top))


def test_gate_below_the_limit_is_not_clamped(device):
    experts = Experts(device, "int4", 32, F16, 2, 128, 128, (0.25, 1.0, 0.5), biases=True)
    experts.check(*experts.tokens(3, 1))


def test_any_number_of_tokens_for_an_expert(device):
    experts = Experts(device, "int4", 128, BF16, 5, 128, 128)
    for rows in (40, 150):
        x, ids, shares = experts.tokens(rows, 1)
        ids[3:] = 2
        experts.check(x, ids, shares)


def test_many_experts(device):
    experts = Experts(device, "symmetric", 32, F16, 512, 64, 64)
    x, ids, shares = experts.tokens(2, 10)
    ids[0, :2] = torch.tensor([511, 0])
    experts.check(x, ids, shares)


def test_absent_and_repeated_experts(device):
    experts = Experts(device, "int4", 128, F16, 4, 128, 128, biases=True)
    x, ids, shares = experts.tokens(6, 3)
    ids[0, 1], ids[1, 0], ids[2, 2], ids[3], ids[4] = -1, 4, 2**31 - 1, -1, 0
    shares[(ids < 0) | (ids > 3)] = math.nan
    for pick in (slice(None), slice(0, 1), slice(3, 4), slice(4, 5)):
        experts.check(x[pick], ids[pick], shares[pick])


def test_tokens_are_independent(device):
    for (kind, group, dtype), rows in zip(FORMATS[::2], [4, 40, 17, 70]):
        experts = Experts(device, kind, group, dtype, 7, 128, 128)
        others = garbage(rows, 128, dtype), torch.zeros(rows, 2, dtype=I32), garbage(rows, 2, F32)
        assert_rows_independent(experts.run, experts.tokens(rows, 2), others)


# All three


def test_no_rows(device):
    check_linear(device, Weight("int4", 128, BF16, 32, 128), [0])
    experts = Experts(device, "int4", 128, BF16, 2, 128, 128)
    experts.check(*experts.tokens(0, 2))
    assert_no_pending_error(device)


def test_bad_plain_weights_are_refused(device):
    assert_refused(
        sglk.pack_weight,
        Weight("int4", 32, BF16, 32, 128).plain(device),
        [
            (0, torch.Tensor.int),
            (0, lambda t: t[:16]),
            (0, lambda t: t[:, :33].contiguous()),
            (0, lambda t: t[None]),
            (1, torch.Tensor.float),
            (1, lambda t: t[:16]),
            (1, lambda t: t[:, :2].contiguous()),
            (2, torch.Tensor.int),
            (2, lambda t: t[:16]),
        ],
    )
    for kind in ("mxfp4", "fp8"):
        assert_refused(
            sglk.pack_weight,
            Weight(kind, 32, BF16, 32, 128).plain(device),
            [
                (1, torch.Tensor.double),
                (1, lambda t: t[:, :3].contiguous()),
                (2, lambda _: torch.zeros(32, 4, dtype=U8, device=device)),
            ],
        )


def test_bad_arguments_of_linear_are_refused(device):
    def packed(dtype, *shape):
        return lambda _: Weight("int4", 128, dtype, *shape).pack(device)

    out, x, bias = on(device, spread(4, 64), spread(4, 256), spread(64))
    assert_refused(
        sglk.linear,
        [out, x, packed(BF16, 64, 256)(None), bias],
        [
            (0, torch.Tensor.half),
            (0, lambda t: t[:3]),
            (0, lambda t: t[:, :32].contiguous()),
            (1, torch.Tensor.float),
            (1, lambda t: t[:, :128]),
            (2, packed(F16, 64, 256)),
            (2, packed(BF16, 128, 128)),
            (2, packed(BF16, 2, 64, 256)),
            (2, lambda _: spread(64, 256).to(device)),
            (3, torch.Tensor.float),
            (3, lambda t: t[:32]),
        ],
    )


def test_bad_arguments_of_experts_are_refused(device):
    def packed(*shape):
        return lambda _: Weight("int4", 128, BF16, *shape).pack(device)

    experts = Experts(device, "int4", 128, BF16, 3, 128, 128, biases=True)
    x, ids, shares = on(device, *experts.tokens(4, 2))
    assert_refused(
        sglk.experts,
        [torch.zeros_like(x), x, *experts.fixed, ids, shares, *experts.numbers],
        [
            (0, torch.Tensor.half),
            (0, lambda t: t[:3]),
            (1, torch.Tensor.half),
            (1, lambda t: t[:, :64].contiguous()),
            (2, packed(2, 256, 128)),
            (2, packed(3, 128, 256)),
            (3, packed(3, 128, 256)),
            (4, lambda t: t[:2]),
            (5, torch.Tensor.float),
            (6, torch.Tensor.float),
            (6, lambda t: t[:3]),
            (7, torch.Tensor.bfloat16),
            (7, lambda t: t[:, :1].contiguous()),
        ],
    )


def test_schemas():
    assert_schema(sglk.pack_weight, "codes scales zeros", "")
    assert_schema(sglk.linear, "out input weight bias", "out")
    assert_schema(
        sglk.experts,
        "out input gate_up down gate_up_bias down_bias topk_ids topk_weights alpha limit up_offset factor",
        "out",
    )


@pytest.mark.big
def test_model_sizes(device):
    shapes = [
        (28672, 4096),
        (4096, 14336),
        (10240, 5120),
        (5120, 25600),
        (5120, 2880),
        (6144, 4096),
        (3584, 18944),
    ]
    for (kind, group, dtype), shape in zip(FORMATS, shapes):
        check_linear(device, Weight(kind, group, dtype, *shape), [1, 4, 16, 33, 64, 200, 700])


@pytest.mark.big
def test_experts_at_model_sizes(device):
    for sizes, top, *more in [
        (("int4", 128, BF16, 128, 2048, 768), 8),
        (("symmetric", 32, F16, 128, 2048, 384), 8),
        (("fp8", 128, BF16, 256, 2048, 512), 8),
        (("mxfp4", 32, BF16, 32, 2880, 1440), 4, GPT_OSS, True),
    ]:
        experts = Experts(device, *sizes, *more)
        for rows in (1, 16, 64, 2048):
            experts.check(*experts.tokens(rows, top))
        assert_rows_independent(experts.run, experts.tokens(300, top), experts.tokens(300, top))


@pytest.mark.big
def test_packing_needs_little_memory(device):
    plain = Weight("int4", 128, BF16, 128, 1536, 4096).plain(device)
    torch.cuda.reset_peak_memory_stats()
    packed = sglk.pack_weight(*plain)
    assert torch.cuda.max_memory_allocated() - torch.cuda.memory_allocated() <= 2**30
    assert packed.nbytes <= 1.15 * sum(t.nbytes for t in plain)


@pytest.mark.big
def test_more_than_2_to_the_31_elements(device):
    weight, tail = Weight("int4", 128, BF16, 32768, 128), spread(16, 128)
    x, out = (
        torch.zeros(2**16 + 24, 128, dtype=BF16, device=device),
        torch.ones(2**16 + 24, 32768, dtype=BF16, device=device),
    )
    x[-16:] = tail.to(device)
    sglk.linear(out, x, weight.pack(device), None)
    assert_product(out[-16:].cpu(), tail, weight)
    assert not out[:-16].any()


@pytest.mark.big
def test_graph_replay_with_other_rows_and_experts(device):
    weight, experts = Weight("int4", 128, BF16, 1024, 2048), Experts(device, "int4", 128, BF16, 64, 2048, 256)
    packed = weight.pack(device)
    for rows in (1, 32, 256):
        x, ids, shares = buffers = on(device, *experts.tokens(rows, 8))
        y, z = x.new_empty(rows, 1024), torch.empty_like(x)
        calls = (y, x, packed, None), (z, x, *experts.fixed, ids, shares, *experts.numbers)
        graph = captured(lambda calls=calls: (sglk.linear(*calls[0]), sglk.experts(*calls[1])))
        for _ in range(3):
            tokens = experts.tokens(rows, 8)
            for buffer, new in zip(buffers, tokens):
                buffer.copy_(new)
            graph.replay()
            assert_product(y.cpu(), tokens[0], weight)
            experts.assert_result(z.cpu(), *tokens)
