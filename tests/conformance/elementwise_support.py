"""Placement and comparison utilities for the activation, rope, topk, dsv4 and grammar tests."""

import os

import torch

F32, F16, BF16 = torch.float32, torch.float16, torch.bfloat16
FLOATS = [F32, F16, BF16]
GUARD_BYTE = 0xA5


def case_id(value):
    return str(value).removeprefix("torch.") if isinstance(value, torch.dtype) else None


def i32(values):
    return torch.as_tensor(values, dtype=torch.int32)


def raw_bytes(tensor):
    flat = torch.empty(tensor.numel(), dtype=tensor.dtype, device=tensor.device)
    flat.view(tensor.shape).copy_(tensor)
    return flat.view(torch.uint8)


class Placed:
    """A contiguous copy `.t` of a CPU tensor on `device`, with guard bytes on either side.

    `skew` moves it that many elements off the allocator's alignment.
    """

    def __init__(self, source, device, skew=0, guard=512):
        self.source = source.clone()
        body = raw_bytes(source)
        self._begin = guard + skew * source.element_size()
        self._end = self._begin + body.numel()
        arena = torch.full((self._end + guard,), GUARD_BYTE, dtype=torch.uint8)
        arena[self._begin : self._end] = body
        self._arena = arena.to(device)
        self.t = self._body(self._arena)

    def _body(self, arena):
        return arena[self._begin : self._end].view(self.source.dtype).view(self.source.shape)

    def read(self):
        """The present contents, on the CPU; fails if a guard byte changed."""
        arena = self._arena.to("cpu", copy=True)
        assert (arena[: self._begin] == GUARD_BYTE).all(), "wrote before the tensor"
        assert (arena[self._end :] == GUARD_BYTE).all(), "wrote past the tensor"
        return self._body(arena)

    def assert_unchanged(self):
        assert_same_bits(self.read(), self.source, "a tensor that must not change")


def assert_same_bits(got, want, what="result"):
    assert got.shape == want.shape and got.dtype == want.dtype
    differs = (raw_bytes(got) != raw_bytes(want)).view(-1, got.element_size()).any(1).view(got.shape)
    assert not differs.any(), (
        f"{what}: {int(differs.sum())} elements differ, first at {differs.nonzero()[0].tolist()}"
    )


def assert_within(got, want, bound, what="result"):
    """|got - want| <= bound, with NaN and infinities exactly where `want` has them."""
    got = got.double()
    good = torch.where(
        want.isfinite(), (got - want).abs() <= bound, (got == want) | (got.isnan() & want.isnan())
    )
    if not good.all():
        at = tuple((~good).nonzero()[0].tolist())
        raise AssertionError(
            f"{what}: {int((~good).sum())} wrong, first at {at}: {got[at].item()} for {want[at].item()}"
        )


def assert_no_pending_error(device):
    """A failed launch that nobody checked surfaces in the next PyTorch kernel."""
    assert torch.ones(4, device=device).add(1).sum().item() == 8


def device_fp8(device):
    """The device's own FP8 format."""
    arch = os.environ.get("SGLK_SIMULATE", "")
    if not arch.startswith("gfx942") and device.type == "cuda" and torch.version.hip:
        arch = torch.cuda.get_device_properties(device).gcnArchName
    return torch.float8_e4m3fnuz if arch.startswith("gfx942") else torch.float8_e4m3fn
