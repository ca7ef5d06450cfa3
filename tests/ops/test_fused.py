"""The fused operators, on random shapes and at the edges."""

import pytest
import torch

from support.checks import BF16, F16, FNUZ, OCP
from support.contracts.fused import MODES, Attention, check_norm_quant, check_silu_quant
from support.properties import ROUNDS, assert_large_batches_give_the_same_bits, random_width


@pytest.mark.parametrize("check, most", [(check_norm_quant, 16384), (check_silu_quant, 65536)])
def test_fused_quantization(device, rng, check, most):
    for mode in MODES * 2:
        shape = rng.randint(1, 9), random_width(rng, most, 128 if mode == "group" else 1)
        check(
            device,
            mode,
            *shape,
            rng.choice([BF16, F16]),
            skew=rng.choice([0, 0, 1]),
            label=rng.choice([OCP, FNUZ]),
        )


def test_norm_rope_and_store(device, rng):
    for _ in range(ROUNDS):
        dtype = rng.choice([BF16, F16])
        Attention(
            tokens=rng.randint(1, 9),
            heads=(rng.randint(1, 9), rng.randint(1, 4)),
            width=rng.choice([64, 128, 256]),
            dtype=dtype,
            norm=rng.random() < 0.5,
            rotary=rng.choice([0, 0.25, 0.5, 1]),
            cache=rng.choice([None, dtype, OCP, FNUZ]),
            neox=rng.random() < 0.5,
        ).check(device)


def test_a_fused_norm_keeps_zeros_under_a_tiny_static_scale(device):
    x = torch.tensor([[0, 1e-3, -1e-3, 0] * 128], dtype=BF16, device=device)
    out, scale = torch.empty_like(x, dtype=OCP), torch.tensor([2.0**-126], device=device)
    torch.ops.sglk.rmsnorm_quant_fp8(out, x, None, torch.ones_like(x[0]), 1e-6, None, scale)
    assert out.cpu().float().tolist() == [[0, 448, -448, 0] * 128]


def test_the_layouts_of_a_large_batch_give_the_same_bits(device):
    assert_large_batches_give_the_same_bits(device, "fused")


@pytest.mark.parametrize("fp8", [OCP, FNUZ], ids=str)
@pytest.mark.parametrize("width", [256, 1027])
@pytest.mark.parametrize("is_static", [True, False])
def test_nan_stays_nan_in_a_norm_and_an_activation(device, fp8, width, is_static):
    x = torch.randn(3, 2 * width, device=device).bfloat16()
    x[1, 5] = torch.nan
    out, want = torch.empty(3, width, dtype=fp8, device=device), x[:, :width].isnan().cpu()
    scales = (None, torch.ones(1, device=device)) if is_static else (torch.ones(3, 1, device=device), None)
    torch.ops.sglk.silu_and_mul_quant_fp8(out, x, *scales)
    assert torch.equal(out.cpu().float().isnan(), want)
    torch.ops.sglk.rmsnorm_quant_fp8(out, x[:, :width], None, x[0, :width].clone(), 1e-6, *scales)
    assert torch.equal(out.cpu().float().isnan(), want.any(1, keepdim=True).expand(3, width))


@pytest.mark.parametrize("fp8", [OCP, FNUZ], ids=str)
def test_nan_stays_nan_in_the_kv_cache(device, fp8):
    keys_and_values = torch.ones(2, 1, 1, 128, dtype=BF16)
    keys_and_values[0, ..., 70], keys_and_values[1, ..., 3], keys_and_values[..., 9] = (
        torch.nan,
        -torch.nan,
        torch.inf,
    )
    (k, v), caches = keys_and_values.to(device), torch.zeros(2, 2, 1, 128).to(fp8).to(device)
    slots = torch.tensor([1], device=device)
    torch.ops.sglk.qk_norm_rope_store(None, k, v=v, slots=slots, k_cache=caches[0], v_cache=caches[1])
    assert torch.equal(caches.cpu().float()[:, 1:].isnan(), keys_and_values.isnan())


def test_the_store_alone_takes_any_whole_number_of_runs(device, rng):
    for width in 8, 512, *(8 * rng.randint(1, 64) for _ in range(ROUNDS)):
        dtype, heads = rng.choice([BF16, F16]), rng.randint(1, 5)
        cache_dtype, scale = rng.choice([dtype, OCP]), torch.tensor(0.25)
        k, v = torch.randn(2, 6, heads, width).to(dtype)
        slots, caches = torch.tensor([3, 0, 7, -1, 8, 1]), torch.zeros(2, 8, heads, width, dtype=cache_dtype)
        given = {"k": k, "v": v, "slots": slots, "k_cache": caches[0], "v_cache": caches[1], "v_scale": scale}
        given = {name: value.to(device, copy=True) for name, value in given.items()}
        torch.ops.sglk.qk_norm_rope_store(None, **given)
        for name, stored in ("k_cache", k), ("v_cache", v / scale if cache_dtype == OCP else v):
            want = torch.zeros(8, heads, width)
            want[[3, 7, 1]] = stored[[0, 2, 5]].to(cache_dtype).float()
            assert torch.equal(given[name].cpu().float(), want)
