"""FP8 quantization, on random shapes and at the edges."""

import pytest
import torch

from sglk._cases import quant
from support.checks import BF16, F16, FLOATS, FNUZ, OCP
from support.contracts.quant import BYTE, KINDS, check_quant, uneven
from support.devices import posing_as
from support.properties import assert_large_batches_give_the_same_bits, random_width


def test_quantization(ops, device, rng):
    for kind in KINDS * 3:
        group = rng.choice([32, 64, 128, 256, random_width(rng, 2000)])
        x = uneven(
            rng.randint(1, 9), random_width(rng, 70000, group if kind == "group" else 1), rng.choice(FLOATS)
        )
        check_quant(ops, device, kind, x, rng.choice([OCP, FNUZ, BYTE]), group, skew=rng.choice([0, 0, 1]))


@pytest.mark.parametrize("width", [32768 + 5, 32768 + 8])
def test_a_row_just_wider_than_the_registers(ops, device, width):
    x = uneven(2, width, BF16)
    x[0, -1] = 2 * x.abs().max()
    with posing_as(device, compute_units=1):
        check_quant(ops, device, "token", x)


def test_the_layouts_of_a_large_batch_give_the_same_bits(device):
    assert_large_batches_give_the_same_bits(device, "quant")


@pytest.mark.parametrize("fp8", [OCP, FNUZ], ids=str)
@pytest.mark.parametrize("mode", ["static", "tensor", "token", "group"])
def test_nan_stays_nan_and_nothing_else_becomes_it(device, mode, fp8):
    for tokens, width, dtype in [(3, 256, BF16), (40, 4096, F16), (3, 129 if mode != "group" else 128, BF16)]:
        call = quant.quant(mode, tokens, width, dtype, fp8)
        (x,) = (tensor for tensor in call.tensors if tensor.dtype == dtype)
        x[0, 3], x[1, -1] = torch.nan, -torch.nan
        call = call.copy_to(device)
        call.run()
        (codes,) = (tensor for tensor in call.tensors if tensor.dtype == fp8)
        assert torch.equal(codes.cpu().float().isnan(), x.isnan())
