"""docs/operators/quant.md"""

import importlib
import math
from functools import partial

import pytest
import torch

from support.checks import (
    BF16,
    F16,
    F32,
    FLOATS,
    FNUZ,
    OCP,
    assert_no_pending_error,
    assert_within,
    case_id,
)
from support.contracts.layer import (
    FEW,
    MANY,
    assert_batch_invariant,
    assert_refused,
    assert_schema,
    captured,
    poisoned,
)
from support.contracts.quant import (
    BYTE,
    FLOOR,
    FP8_MAX,
    KINDS,
    QUOTIENT,
    assert_codes,
    assert_quant,
    assert_quantized,
    check_quant,
    launch,
    run_quant,
    uneven,
    unwritten,
)
from support.layouts import Guarded


@pytest.mark.parametrize("kind", KINDS)
def test_values(ops, device, kind):
    for dtype in FLOATS:
        for rows, width in [(1, 128), (5, 1536), (2, 7168), (19, 256)]:
            check_quant(ops, device, kind, uneven(rows, width, dtype))


@pytest.mark.parametrize("label", [FNUZ, BYTE], ids=case_id)
def test_the_output_dtype_decides_the_format(ops, device, label):
    for kind in KINDS:
        check_quant(ops, device, kind, uneven(3, 1024), label)


@pytest.mark.parametrize("fp8", [OCP, FNUZ], ids=case_id)
def test_rounds_to_nearest_even(ops, device, fp8):
    """Every group holds the maximum, so the scale is a power of two, and scaling is exact."""
    exact = torch.arange(127, dtype=BYTE).view(fp8).float()
    ties = (exact[1:] + exact[:-1]) / 2
    beside = [(ties.view(torch.int32) + step).view(F32) for step in (-1, 1)]
    values = torch.cat([exact, ties, *beside, 2.0 ** -torch.arange(9.0, 12)]).view(4, 127)
    values = torch.nn.functional.pad(torch.cat([values, -values]), (0, 1), value=FP8_MAX[fp8])
    for kind in KINDS:
        for scale in (1.0, 2.0**-7):
            codes, scales = run_quant(ops, device, kind, values * scale, fp8, static=scale)
            assert (scales == scale).all()
            assert_within(codes.float(), values.to(fp8).double(), 0, kind)


def test_zeros_and_tiny_values_get_the_floor(ops, device):
    x = torch.randn(4, 256)
    x[0], x[1], x[2, :128] = -0.0, x[1] * 1e-12, 0
    for fp8 in (OCP, FNUZ):
        for kind, rows in [("token", x), ("group", x), ("tensor", x[:1]), ("tensor", x[:2])]:
            assert not check_quant(ops, device, kind, rows.to(BF16), fp8)[0][0].float().any()


def test_any_width_and_alignment(ops, device):
    for kind in ("token", "tensor", "static"):
        for width, dtype, skew in [
            (1, F32, 0),
            (77, F16, 0),
            (3420, BF16, 0),
            (512, BF16, 1),
            (53248, BF16, 0),
        ]:
            check_quant(ops, device, kind, uneven(2, width, dtype), skew=skew)
    check_quant(ops, device, "group", uneven(3, 384), skew=1)


def test_group_sizes(ops, device):
    for group, width in [(32, 96), (64, 448), (256, 768), (1376, 1376), (4096, 4096), (77, 77)]:
        check_quant(ops, device, "group", uneven(3, width), group=group)


def test_leading_dimensions(ops, device):
    for kind in KINDS[1:]:
        check_quant(ops, device, kind, uneven(6, 256).view(2, 3, 256))


def test_group_scales_of_any_strides(ops, device):
    """Column-major, with and without rows rounded up to 4."""
    for rows, room in [(5, 5), (5, 8), (1, 4)]:
        x, codes, scales = (
            uneven(rows, 768),
            Guarded(unwritten(rows, 768), device),
            Guarded(poisoned(6, room), device),
        )
        launch(ops, "group", x.to(device), codes.tensor.view(OCP), scales.tensor.t()[:rows])
        assert_quant("group", codes.read().view(OCP), scales.read().t()[:rows], x)
        assert scales.read()[:, rows:].isnan().all()


def test_group_floor_and_range_are_the_callers(ops, device):
    x = uneven(6, 512)
    x[0] = 0
    for fp8, eps, top in [(FNUZ, FLOOR, 240.0), (OCP, 1e-2, 224.0)]:
        assert_quantized(
            *run_quant(ops, device, "group", x, fp8, eps=eps, top=top), x.double(), floor=eps, top=top
        )


def test_group_power_of_two_scales(ops, device):
    for fp8 in (OCP, FNUZ):
        x = uneven(5, 256)
        x[0], x[1, 0], x[2, 0], x[3, 0] = 0, FP8_MAX[fp8], FP8_MAX[fp8] + 2, -FP8_MAX[fp8] * 8
        codes, scales = run_quant(ops, device, "group", x, fp8, group=32, ue8m0=True)
        ratio = x.double().view(5, 8, 32).abs().amax(-1).clamp(min=FLOOR) / FP8_MAX[fp8]
        assert_within(scales, 2 ** ratio.log2().ceil(), 0, "scales")
        assert_codes(codes, x.double(), scales.repeat_interleave(32, 1))


def test_token_outputs_may_be_padded_and_scales_flat(ops, device):
    x, codes, scales = uneven(3, 512), Guarded(unwritten(17, 512), device), Guarded(poisoned(17), device)
    launch(ops, "token", x.to(device), codes.tensor.view(OCP), scales.tensor)
    assert_quant("token", codes.read()[:3].view(OCP), scales.read()[:3, None], x)
    assert (codes.read()[3:] == 0x7F).all() and scales.read()[3:].isnan().all()


def test_static_saturates(ops, device):
    x = uneven(1, 64)
    x[0, :8] = torch.tensor([math.inf, -math.inf, 3e38, -3e38, 4.7, -4.7, 2.4, -2.4])
    for fp8 in (OCP, FNUZ):
        assert check_quant(ops, device, "static", x, fp8, static=0.01)[0].float().abs().max() == FP8_MAX[fp8]


def test_non_finite_rows_affect_no_other(ops, device):
    x = uneven(5, 256)
    x[1], x[3] = math.nan, -math.inf
    for kind in KINDS:
        codes, scales = run_quant(ops, device, kind, x)
        assert_quant(kind, codes[::2], scales[::2] if scales.dim() == 2 else scales, x[::2])


def test_input_row_strides(ops, device):
    for kind, shape in zip(KINDS, [(5, 1), (5, 4), (1,), (1,)]):
        x = uneven(5, 584)
        x[:, :8] = x[:, 520:] = 1e4
        codes, scales = Guarded(unwritten(5, 512), device), Guarded(torch.full(shape, 0.1), device)
        launch(ops, kind, x.to(device)[:, 8:520], codes.tensor.view(OCP), scales.tensor)
        assert_quant(kind, codes.read().view(OCP), scales.read(), x[:, 8:520])


def test_no_rows(ops, device):
    scales = [run_quant(ops, device, kind, uneven(0, 256))[1] for kind in KINDS]
    assert scales[2].item() == pytest.approx(FLOOR / 448, rel=QUOTIENT, abs=0)
    assert_no_pending_error(device)


def test_bad_arguments_are_refused(ops, device):
    x, codes = uneven(4, 256).to(device), unwritten(4, 256).to(device).view(OCP)
    one, column, groups = (torch.ones(shape, device=device) for shape in [(1,), (4, 1), (4, 2)])
    short, e5m2 = (lambda t: t[:3]), (lambda t: t.view(torch.float8_e5m2))
    common = [
        (0, torch.Tensor.int),
        (1, short),
        (1, e5m2),
        (1, torch.Tensor.half),
        (2, short),
        (2, torch.Tensor.half),
    ]
    assert_refused(ops.sgl_per_token_quant_fp8, [x, codes, column], [*common, (2, lambda _: groups)])
    assert_refused(
        ops.sgl_per_token_group_quant_8bit,
        [x, codes, groups, 128, FLOOR, -448.0, 448.0, False],
        [
            *common,
            (1, lambda t: t.view(FNUZ)),
            (3, lambda _: 0),
            (3, lambda _: 96),
            (3, lambda _: 64),
        ],
    )
    assert_refused(
        torch.ops.sglk.per_tensor_quant_fp8,
        [codes, x, one, None],
        [
            (0, short),
            (0, e5m2),
            (1, torch.Tensor.int),
            (2, lambda _: None),
            (2, lambda _: column),
            (2, torch.Tensor.double),
            (3, lambda _: one.clone()),
        ],
    )


def test_batch_invariance(ops, device):
    for kind in KINDS[:2]:
        assert_batch_invariant(partial(run_quant, ops, device, kind), [uneven(40, 1024)], FEW)


def test_schemas_and_wrappers(ops, device):
    assert_schema(ops.sgl_per_token_quant_fp8, "input output_q output_s", "output_q output_s")
    names = "input output_q output_s group_size eps fp8_min fp8_max scale_ue8m0"
    assert_schema(ops.sgl_per_token_group_quant_8bit, names, "output_q output_s")
    assert_schema(torch.ops.sglk.per_tensor_quant_fp8, "out input out_scale static_scale", "out out_scale")
    package, x = importlib.import_module("sgl_kernel"), uneven(3, 256)
    for name, groups, options in [
        ("sgl_per_token_quant_fp8", 1, {}),
        (
            "sgl_per_token_group_quant_8bit",
            2,
            {"group_size": 128, "eps": FLOOR, "fp8_min": -448.0, "fp8_max": 448.0, "enable_v2": True},
        ),
        (
            "sgl_per_token_group_quant_fp8",
            4,
            {"group_size": 64, "eps": FLOOR, "fp8_min": -448.0, "fp8_max": 448.0},
        ),
    ]:
        codes, scales = unwritten(3, 256).to(device).view(OCP), poisoned(3, groups).to(device)
        assert getattr(package, name)(input=x.to(device), output_q=codes, output_s=scales, **options) is None
        assert_quantized(codes.cpu(), scales.cpu(), x.double())


@pytest.mark.big
def test_model_sizes(ops, device):
    for kind in KINDS:
        for rows, width in [(1, 14336), (2048, 7168), (70000, 256)]:
            check_quant(ops, device, kind, uneven(rows, width))


@pytest.mark.big
def test_batch_invariance_from_decode_to_prefill(ops, device):
    for kind in KINDS[:2]:
        assert_batch_invariant(partial(run_quant, ops, device, kind), [uneven(6000, 4096)], MANY)
    assert_batch_invariant(lambda x: run_quant(ops, device, "static", x)[:1], [uneven(6000, 4096)], MANY)


@pytest.mark.big
def test_more_than_2_to_the_31_elements(ops, device):
    rows, tail = 2**18 + 8, uneven(16, 8192)
    x = torch.zeros(rows, 8192, dtype=BF16, device=device)
    x[-16:] = tail.to(device)
    for kind, shape in zip(KINDS, [(rows, 1), (rows, 64), (1,), (1,)]):
        codes, scales = torch.ones(x.shape, dtype=BYTE, device=device), torch.full(shape, 0.1, device=device)
        launch(ops, kind, x, codes.view(OCP), scales)
        assert_quant(kind, codes[-16:].cpu().view(OCP), scales[-16:].cpu(), tail)
        assert not codes[:-16].any()


@pytest.mark.big
def test_graph_replay_follows_the_tensors(ops, device):
    for kind, rows in [("static", 16), ("tensor", 16), ("tensor", 1024)]:
        x, codes, scale = (
            uneven(rows, 4096).to(device),
            unwritten(rows, 4096).to(device),
            torch.ones(1, device=device),
        )
        graph = captured(partial(launch, ops, kind, x, codes.view(OCP), scale))
        for _ in range(3):
            x.mul_(0.3), scale.mul_(0.2)
            graph.replay()
            assert_quant(kind, codes.cpu().view(OCP), scale.cpu(), x.cpu())
