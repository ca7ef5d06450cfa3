"""Tensors with awkward strides and alignments, inside memory that shows stray writes."""

import random

import torch

CANARY = 0x5A


class Guarded:
    """A copy of `values` on `device`, with the given strides, `skew` elements past a 16-byte boundary."""

    def __init__(self, values, device, strides=None, skew=0):
        strides = strides or values.contiguous().stride()
        reach = sum((size - 1) * stride for size, stride in zip(values.shape, strides)) + 1
        margin = 64
        count = (2 * margin + skew + max(reach, 0)) * values.element_size()
        self._memory = torch.full((count,), CANARY, dtype=torch.uint8, device=device).view(values.dtype)
        self._layout = (values.shape, strides, margin + skew)
        self.tensor = self._memory.as_strided(*self._layout)
        self.tensor.copy_(values)

    def read(self):
        """The tensor's values, having checked that nothing around them was written."""
        memory = self._memory.to("cpu", copy=True)
        inside = memory.as_strided(*self._layout)
        values = inside.clone(memory_format=torch.contiguous_format)
        inside.copy_(torch.full((memory.element_size(),), CANARY, dtype=torch.uint8).view(memory.dtype)[0])
        assert (memory.view(torch.uint8) == CANARY).all(), "memory outside the tensor was written"
        return values


def padded_strides(shape, rng: random.Random, multiple=1):
    """Strides with a last one of 1, and at times a gap of some `multiple`s after each other axis."""
    strides = [1]
    for size in reversed(shape[1:]):
        strides.insert(0, strides[0] * size + multiple * rng.choice([0, 0, 1, 3, 8]))
    return strides
