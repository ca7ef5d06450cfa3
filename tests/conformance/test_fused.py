"""docs/operators/fused.md"""

import math

import pytest
import torch

from support.checks import (
    BF16,
    F16,
    F32,
    FNUZ,
    OCP,
    assert_no_pending_error,
    assert_same_bits,
    case_id,
)
from support.contracts.fused import (
    MODES,
    Attention,
    Quantized,
    assert_norm_quant,
    assert_silu_quant,
    check_norm_quant,
    check_silu_quant,
    gate_and_up,
    run_norm_quant,
    run_silu_quant,
)
from support.contracts.layer import (
    FEW,
    MANY,
    assert_batch_invariant,
    assert_refused,
    assert_schema,
    captured,
    spread,
)
from support.contracts.quant import (
    BYTE,
)
from support.layouts import Guarded


@pytest.mark.parametrize("mode", MODES)
def test_norm_quant_values(device, mode):
    for rows, width, dtype, eps in [
        (1, 4096, BF16, 1e-5),
        (5, 1536, F16, 1e-2),
        (9, 128, BF16, 1e-6),
        (2, 16384, BF16, 1e-6),
    ]:
        for add in (False, True):
            check_norm_quant(device, mode, rows, width, dtype, add, eps)


@pytest.mark.parametrize("mode", MODES)
def test_silu_quant_values(device, mode):
    for rows, width, dtype in [
        (1, 14336, BF16),
        (5, 768, F16),
        (19, 256, BF16),
        (2, 2304, BF16),
        (1, 53248, BF16),
    ]:
        check_silu_quant(device, mode, rows, width, dtype)


def test_quant_formats_and_column_major_scales(device):
    for check in (check_norm_quant, check_silu_quant):
        for mode in MODES:
            for label in (FNUZ, BYTE):
                check(device, mode, 3, 640, label=label, column_major=mode == "group")


def test_quant_any_width_and_alignment(device):
    for check in (check_norm_quant, check_silu_quant):
        for mode, width, skew in [
            ("token", 77, 0),
            ("token", 3420, 0),
            ("static", 1, 0),
            ("static", 1068, 0),
            ("group", 256, 1),
        ]:
            check(device, mode, 3, width, skew=skew)


def test_quant_row_strides(device):
    for mode in MODES:
        x, total, weight = spread(4, 2112), Guarded(spread(4, 1544), device), spread(1536)
        result = Quantized(device, mode, 4, 1536)
        torch.ops.sglk.rmsnorm_quant_fp8(
            result.out, x.to(device)[:, :1536], total.tensor[:, 8:], weight.to(device), 1e-6, *result.scaling
        )
        assert_norm_quant(*result.read(), x[:, :1536], total.source[:, 8:], weight)
        assert_same_bits(
            total.read(), torch.cat([total.source[:, :8], x[:, :1536] + total.source[:, 8:]], 1), "residual"
        )
        result = Quantized(device, mode, 4, 1024)
        torch.ops.sglk.silu_and_mul_quant_fp8(result.out, x.to(device)[:, 64:], *result.scaling)
        assert_silu_quant(*result.read(), x[:, 64:])


def test_quant_zero_extreme_and_non_finite_rows(device):
    x, weight = gate_and_up(7, 256), spread(512)
    x[0], x[1, 0], x[2, :256], x[3, 300], x[4, :256:2], x[4, 1:256:2], x[5] = (
        0,
        math.nan,
        -200,
        math.inf,
        1e4,
        -1e4,
        3e38,
    )
    for mode in MODES:
        even = lambda codes, scales: (codes[::2], scales[::2])  # noqa: E731
        assert_norm_quant(
            *even(*run_norm_quant(device, mode, x, x, weight, label=FNUZ)), x[::2], x[::2], weight
        )
        assert_silu_quant(*even(*run_silu_quant(device, mode, x, label=FNUZ)), x[::2])


def check_quant_invariance(device, rows, width, dtype, picks):
    x, residual, weight = (
        gate_and_up(rows, width // 2, dtype),
        spread(rows, width, dtype=dtype),
        spread(width, dtype=dtype),
    )
    for mode in MODES:
        count = 1 if mode == "static" else 2
        assert_batch_invariant(
            lambda *part, mode=mode, count=count: run_norm_quant(device, mode, *part, weight)[:count],
            (x, residual),
            picks,
        )
        assert_batch_invariant(
            lambda part, mode=mode, count=count: run_silu_quant(device, mode, part)[:count], [x], picks
        )


def test_quant_batch_invariance(device):
    check_quant_invariance(device, 40, 1024, F16, FEW)


def test_quant_bad_arguments_are_refused(device):
    x, residual, weight, wide = (
        t.to(device) for t in (spread(4, 256), spread(4, 256), spread(256), spread(4, 512))
    )
    result, short = Quantized(device, "group", 4, 256), lambda t: t[:3]

    def scaling(at):
        return [
            (0, short),
            (0, torch.Tensor.half),
            (1, torch.Tensor.int),
            (1, lambda t: t[:, :-2]),
            (at, lambda _: None),
            (at, short),
            (at, torch.Tensor.half),
            (at, lambda t: t.new_ones(4, 3)),
            (at + 1, lambda _: torch.ones(1, device=device)),
        ]

    changes = [(2, short), (2, torch.Tensor.half), (3, short), (3, torch.Tensor.float), *scaling(5)]
    assert_refused(
        torch.ops.sglk.rmsnorm_quant_fp8, [result.out, x, residual, weight, 1e-6, *result.scaling], changes
    )
    assert_refused(torch.ops.sglk.silu_and_mul_quant_fp8, [result.out, wide, *result.scaling], scaling(2))


@pytest.mark.parametrize("width", [64, 128, 256])
def test_qk_values(device, width):
    for tokens, heads, dtype, neox in [
        (1, (32, 8), BF16, True),
        (5, (7, 1), F16, True),
        (9, (3, 3), BF16, False),
    ]:
        Attention(tokens, heads, width, dtype, cache=dtype, neox=neox).check(device)


def test_qk_each_step_is_optional(device):
    for norm in (False, True):
        for rotary in (0, 1):
            for cache in (None, BF16, OCP):
                Attention(3, norm=norm, rotary=rotary, cache=cache).check(device)


def test_qk_partial_rotation_and_gemma_weights(device):
    for neox in (True, False):
        Attention(3, width=128, rotary=0.5, neox=neox, norm=False).check(device)
        Attention(3, width=64, rotary=0.25, neox=neox).check(device)
        Attention(3, width=256, rotary=0.25, neox=neox, offset=1.0).check(device)


@pytest.mark.parametrize("label", [OCP, FNUZ, BYTE], ids=case_id)
def test_qk_fp8_cache(device, label):
    for dtype, scales in [(BF16, None), (F16, [None, None]), (BF16, [torch.tensor(0.004), None])]:
        case = Attention(6, dtype=dtype, cache=label)
        case.scales = scales or case.scales
        case.qkv[0, -1, :4] = torch.tensor([6e4, -6e4, 236, -1e-5])
        case.check(device)


def test_qk_store_alone_by_keyword(device):
    case = Attention(4, (0, 2), norm=False, rotary=0, cache=OCP)
    arguments = case.place(device)
    torch.ops.sglk.qk_norm_rope_store(
        None,
        arguments[1],
        **dict(zip(["v", "slots", "k_cache", "v_cache", "k_scale", "v_scale"], arguments[9:])),
    )
    case.verify()


def test_qk_tokens_without_a_slot_store_nothing(device):
    for cache in (BF16, FNUZ):
        case = Attention(7, cache=cache)
        case.slots = torch.tensor([case.rows - 1, 0, 1, -1, case.rows, 0, 4])
        case.check(device)
        case.qkv[1], case.qkv[3], case.qkv[5] = math.nan, math.inf, 3e38
        case.check(device, live=slice(0, None, 2))


def test_qk_separate_tensors_and_strides(device):
    case = Attention(5)
    arguments = case.place(device)
    views = [arguments[i] for i in (0, 1, 9, 11, 12)]
    roomy = [
        torch.zeros(len(t), t.shape[1] + i, 128 + 8 * i, dtype=BF16, device=device)
        for i, t in enumerate(views)
    ]
    for i, room, view in zip((0, 1, 9, 11, 12), roomy, views):
        arguments[i] = room[:, : view.shape[1], :128].copy_(view)
    torch.ops.sglk.qk_norm_rope_store(*arguments)
    for i, room, view in zip((0, 1, 9, 11, 12), roomy, views):
        view.copy_(arguments[i])
        arguments[i].zero_()
        assert not room.any(), "wrote between heads"
    case.verify()


def check_qk_invariance(device, case, picks):
    def run(qkv, positions):
        case.qkv, case.positions = qkv, positions
        torch.ops.sglk.qk_norm_rope_store(*case.place(device))
        return [case.packed.read()]

    assert_batch_invariant(run, (case.qkv, case.positions), picks)


def test_qk_batch_invariance(device):
    check_qk_invariance(device, Attention(40, (8, 2), dtype=F16, cache=None), FEW)


def test_qk_bad_arguments_are_refused(device):
    absent, short, narrow = (lambda _: None), (lambda t: t[:-1]), (lambda t: t[..., :64])
    assert_refused(
        torch.ops.sglk.qk_norm_rope_store,
        Attention(4, cache=OCP).place(device),
        [
            (0, short),
            (0, narrow),
            (1, torch.Tensor.half),
            (2, absent),
            (3, absent),
            (3, narrow),
            (2, torch.Tensor.float),
            (6, absent),
            (6, short),
            (6, torch.Tensor.float),
            (7, absent),
            (7, lambda t: t.repeat(1, 2)),
            (7, torch.Tensor.double),
            (9, absent),
            (9, short),
            (10, absent),
            (10, short),
            (10, torch.Tensor.float),
            (11, lambda t: t[:, :1]),
            (12, absent),
            (12, short),
            (12, lambda t: t.view(torch.float8_e5m2)),
            (13, lambda t: t.repeat(2)),
            (14, torch.Tensor.double),
        ],
    )


def test_no_tokens(device):
    for mode in MODES:
        check_norm_quant(device, mode, 0, 256)
        check_silu_quant(device, mode, 0, 256)
    Attention(0).check(device)
    assert_no_pending_error(device)


def test_schemas():
    assert_schema(
        torch.ops.sglk.rmsnorm_quant_fp8,
        "out input residual weight eps out_scales static_scale",
        "out residual out_scales",
    )
    assert_schema(
        torch.ops.sglk.silu_and_mul_quant_fp8, "out input out_scales static_scale", "out out_scales"
    )
    names = "q k q_weight k_weight eps weight_offset positions cos_sin_cache is_neox "
    names += "v slots k_cache v_cache k_scale v_scale"
    assert_schema(torch.ops.sglk.qk_norm_rope_store, names, "q k k_cache v_cache")


@pytest.mark.big
def test_model_sizes(device):
    for mode in MODES:
        check_norm_quant(device, mode, 1024, 7168)
        check_silu_quant(device, mode, 512, 14336)
        check_silu_quant(device, mode, 70000, 128)
    Attention(2048, (32, 8)).check(device)
    Attention(70000, (1, 1), 64, cache=OCP).check(device)


@pytest.mark.big
def test_batch_invariance_from_decode_to_prefill(device):
    check_quant_invariance(device, 4096, 4096, BF16, MANY)
    check_qk_invariance(device, Attention(4096, (32, 8), cache=None), MANY)


@pytest.mark.big
def test_graph_replay_follows_the_tensors(device):
    case = Attention(16, (32, 8), cache=OCP)
    arguments = case.place(device)
    graph = captured(lambda: torch.ops.sglk.qk_norm_rope_store(*arguments))
    case.positions, case.slots, case.scales[0] = case.positions.flip(0), case.slots.flip(0), torch.tensor(0.5)
    for index, value in [(6, case.positions), (10, case.slots), (13, case.scales[0])]:
        arguments[index].copy_(value)
    for placed in (case.packed, *case.caches):
        placed.tensor.copy_(placed.source)
    graph.replay()
    case.verify()

    x, result = gate_and_up(16, 2048), Quantized(device, "static", 16, 2048)
    source, scale = x.to(device), torch.ones(1, dtype=F32, device=device)
    graph = captured(lambda: torch.ops.sglk.silu_and_mul_quant_fp8(result.out, source, None, scale))
    scale.fill_(0.011)
    graph.replay()
    assert_silu_quant(*result.read(), x)
