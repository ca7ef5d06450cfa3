"""Shared by the MoE, speculative and KV-transfer checks."""

import math

import pytest
import torch

FENCE_SIZE = 64
FENCE_VALUE = 91


class Guarded:
    """A contiguous tensor `t`, preset to `fill`, between two fences that no operator may write.

    `shift` moves `t` that many elements off 64-byte alignment.
    """

    def __init__(self, shape, dtype, device, fill, shift=0, pin=False):
        self.first = FENCE_SIZE + shift
        self.last = self.first + math.prod(shape)
        self.whole = torch.full(
            (self.last + FENCE_SIZE,), FENCE_VALUE, dtype=dtype, device=device, pin_memory=pin
        )
        self.t = self.whole[self.first : self.last].view(shape)
        self.t[...] = fill

    def read(self):
        """A CPU copy of `t`, after checking the fences."""
        whole = self.whole.to("cpu", copy=True)
        assert (whole[: self.first] == FENCE_VALUE).all(), "wrote before the start of a tensor"
        assert (whole[self.last :] == FENCE_VALUE).all(), "wrote past the end of a tensor"
        return whole[self.first : self.last].view(self.t.shape)


def assert_same(got, want, what):
    assert got.shape == want.shape, what
    if not torch.equal(got, want):
        wrong = (got != want).nonzero()
        at = tuple(wrong[0].tolist())
        pytest.fail(
            f"{what}: {len(wrong)} wrong, first at {at}: got {got[at].item()}, want {want[at].item()}"
        )


def assert_no_pending_error(device):
    """A failed launch that nobody checked surfaces in the next PyTorch kernel."""
    assert (torch.ones(4, device=device) + 1).sum().item() == 8


def right_or_refused(device, check):
    """For input an operator may reject: `check` must pass or end in the operator's own error, not a GPU's."""
    try:
        check()
    except RuntimeError as error:
        if isinstance(error, NotImplementedError) or "CUDA error" in str(error) or "HIP error" in str(error):
            raise
    assert_no_pending_error(device)
