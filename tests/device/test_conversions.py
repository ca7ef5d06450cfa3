import pytest
import torch

from support.devices import run_probe

FP8 = {"kOcp": (torch.float8_e4m3fn, 448), "kFnuz": (torch.float8_e4m3fnuz, 224)}


def every_value(dtype):
    return torch.arange(-(2**15), 2**15, dtype=torch.int16).view(dtype)


def with_neighbours(values):
    """Float32 values just under, at and just over each one, where rounding ties break."""
    bits = values.float().view(torch.int32)
    near = torch.cat([bits - 1, bits, bits + 1]).view(torch.float32)
    return near.masked_fill(near.isnan(), 0)


def convert(device, header, function, values, dtype):
    source = {torch.float32: "float", torch.float16: "F16", torch.bfloat16: "BF16"}[values.dtype]
    body = f"auto y = {function}(load_pack<4>(({source}*)in + 4 * i)); store((decltype(y)*)out + i, y);"
    out = torch.empty(len(values), dtype=dtype, device=device)
    return run_probe(header, body, values.to(device), out, 256, len(values) // 1024)


@pytest.mark.parametrize("in_hardware", ["kHasFp8Conversion", "false"])
@pytest.mark.parametrize("name", FP8)
def test_fp8_has_pytorchs_bits_in_range_and_saturates_beyond(device, name, in_hardware):
    dtype, limit = FP8[name]
    values = with_neighbours(every_value(torch.bfloat16))
    function = (
        f"[](auto x) {{ return fp8_saturated<{in_hardware}>(x, 1.0F, {{Fp8Format::{name}, {limit}}}); }}"
    )
    got = convert(device, "common/fp8.h", function, values, torch.uint8)
    assert torch.equal(got, values.clamp(-limit, limit).to(dtype).view(torch.uint8))

    values = every_value(torch.bfloat16).float()
    assert torch.equal(
        convert(device, "common/fp8.h", function, values, dtype).float().isnan(), values.isnan()
    )


@pytest.mark.parametrize("name, dtype", [("F16", torch.float16), ("BF16", torch.bfloat16)])
def test_half_formats_widen_exactly_and_narrow_to_nearest_even(device, name, dtype):
    halves = every_value(dtype)
    wide = convert(device, "common/pack.h", "widen", halves, torch.float32)
    torch.testing.assert_close(wide, halves.float(), rtol=0, atol=0, equal_nan=True)

    ties = with_neighbours(halves.double() / 2 + halves.roll(1).double() / 2)
    narrow = convert(device, "common/pack.h", f"narrow<{name}>", ties, dtype)
    assert torch.equal(narrow.view(torch.int16), ties.to(dtype).view(torch.int16))
