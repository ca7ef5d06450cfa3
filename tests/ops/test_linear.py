"""Every method of the products, on random shapes."""

import random
from functools import partial

import pytest
import torch

from sglk import ops
from sglk._core.loader import runtime
from support import simulator
from support.checks import BF16, F16, F32, assert_same_bits, case_id
from support.contracts.layer import assert_rounded, spread
from support.contracts.linear import GPT_OSS, SILU, Experts, Weight, assert_product, on, run_linear
from support.devices import gpu_index
from support.tuning import check_every_method

KINDS = [("int4", 128), ("int4", 64), ("symmetric", 32), ("fp8", 128), ("fp8", 32)]
FORMATS = [(*kind, dtype) for kind in KINDS for dtype in (BF16, F16)] + [("mxfp4", 32, BF16)]
each_format = pytest.mark.parametrize("kind, group, dtype", FORMATS, ids=case_id)


def random_inputs(rng, group, most):
    return group * rng.randint(2, most // group)


@each_format
def test_every_method_of_linear(device, rng, kind, group, dtype):
    weight = Weight(kind, group, dtype, 16 * rng.randint(1, 19), random_inputs(rng, group, 640))
    (outputs, inputs), packed = weight.shape, weight.pack(device)
    bias = rng.choice([None, torch.randn(outputs).to(dtype)])

    def check(x):
        assert_product(run_linear(device, x, packed, outputs, bias), x, weight, bias, typical=False)

    for rows in rng.choice([1, 1, 2, 4]), rng.randint(5, 16), rng.randint(33, 80):
        x = spread(rows, inputs, dtype=dtype)
        check_every_method(device, rng, partial(ops.linear, x.to(device), packed), partial(check, x))


@pytest.mark.parametrize("kind, group, dtype", FORMATS[::3], ids=case_id)
def test_every_method_of_linear_silu_and_mul(device, rng, kind, group, dtype):
    weight = Weight(kind, group, dtype, 32 * rng.randint(1, 9), random_inputs(rng, group, 512))
    (outputs, inputs), packed = weight.shape, weight.pack(device)
    bias = rng.choice([None, torch.randn(outputs).to(dtype)])
    multiply = partial(ops.linear_silu_and_mul, weight=packed, bias=on(device, bias)[0])

    def check(x):
        gate, up = (x.double() @ weight.values()[0].T + (0 if bias is None else bias)).chunk(2, 1)
        want = torch.nn.functional.silu(gate) * up
        assert (multiply(x.to(device)).cpu() - want).norm() <= 2 * torch.finfo(dtype).eps * want.norm()

    for rows in 1, rng.randint(5, 16), rng.randint(65, 80):
        x = torch.randn(rows, inputs).to(dtype)
        check_every_method(device, rng, partial(multiply, x.to(device)), partial(check, x))


def test_a_gate_must_have_whole_tiles(device):
    packed = Weight("int4", 128, BF16, 48, 128).pack(device)
    with pytest.raises(
        RuntimeError, match="linear_silu_and_mul: weight has 48 outputs, expected a multiple of 32"
    ):
        ops.linear_silu_and_mul(spread(1, 128).to(device), packed)


@each_format
def test_every_method_of_experts(device, kind, group, dtype):
    rng = random.Random(f"{kind} {group} {dtype}")
    sizes = rng.randint(2, 6), random_inputs(rng, group, 256), random_inputs(rng, group, 256)
    experts = Experts(device, kind, group, dtype, *sizes, rng.choice([SILU, GPT_OSS]), rng.random() < 0.5)
    for rows in rng.randint(1, 2), rng.randint(20, 70):
        x, ids, shares = tokens = experts.tokens(rows, 2)
        ids[rng.randrange(rows), 1] = -1
        launch = partial(ops.experts, x.to(device), *experts.fixed[:2], *on(device, ids, shares))
        check_every_method(device, rng, launch, partial(experts.check, *tokens))


@pytest.mark.parametrize("dtype", [BF16, F16], ids=case_id)
def test_every_method_of_skinny_linear(device, rng, dtype):
    weight = torch.randn(rng.randint(1, 100), 8 * rng.randint(1, 90)).to(dtype)

    def check(x):
        got = ops.skinny_linear(*on(device, x, weight), out_dtype=F32).cpu()
        assert_rounded(
            got, x.double() @ weight.double().T, 2.0**-18 * x.double().abs() @ weight.double().abs().T
        )

    for rows in 1, rng.randint(2, 32):
        x = spread(rows, weight.shape[1], dtype=dtype)
        check_every_method(device, rng, partial(ops.skinny_linear, *on(device, x, weight)), partial(check, x))


def test_dot_products_serve_when_the_matrix_unit_is_not_trusted(device):
    weight, experts = Weight("int4", 128, BF16, 32, 256), Experts(device, "int4", 128, BF16, 3, 128, 128)
    x, packed, tokens = spread(21, 256), weight.pack(device), experts.tokens(21, 2)
    runtime.trust_matrix_unit(gpu_index(device), False)
    try:
        launches, _ = runtime.rehearse(lambda: (ops.linear(x.to(device), packed), experts.run(*tokens)))
        assert {name.split(".")[0] for name, *_ in launches if "_product" in name} == {"dot_product"}
        assert_product(run_linear(device, x, packed, 32), x, weight)
        experts.check(*tokens)
    finally:
        runtime.trust_matrix_unit(gpu_index(device), True)


@pytest.mark.simulator
@pytest.mark.parametrize("target", ["gfx90a"], indirect=True)
def test_flushing_float16_subnormals_loses_no_fp8_weight(device, target):
    weight, x = Weight("fp8", 128, F16, 16, 128, size=2.0**14), torch.eye(128, dtype=F16)[::8]
    weight.codes = (weight.codes.view(torch.uint8) & 0x87).view(weight.codes.dtype)
    with simulator.flushing_subnormals():
        assert_product(run_linear(device, x, weight.pack(device), 16), x, weight, typical=False)


def test_the_wrappers_take_leading_dimensions_and_usual_routing_dtypes(device, compile_whole):
    weight, x = Weight("int4", 128, BF16, 32, 256), spread(2, 3, 256)
    packed = ops.pack_weight(*weight.plain(device))
    got = ops.linear(x.to(device), packed)
    assert got.shape == (2, 3, 32)
    assert_product(got.flatten(0, 1).cpu(), x.flatten(0, 1), weight)
    assert_same_bits(compile_whole(ops.linear)(x.to(device), packed), got)
    with pytest.raises(RuntimeError, match=r"linear: weight is .* expected a result of pack_weight"):
        ops.linear(x.to(device), weight.codes.to(device))

    experts = Experts(device, "int4", 128, BF16, 3, 128, 128)
    x, ids, shares = experts.tokens(3, 2)
    wide_ids, ids[0, 0], shares = ids.long(), -1, shares.to(BF16)
    wide_ids[0, 0] = 1 << 32
    got = ops.experts(x.to(device), *experts.fixed[:2], *on(device, wide_ids, shares))
    assert_same_bits(got.cpu(), experts.run(x, ids, shares.float()))
