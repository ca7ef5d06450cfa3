"""Packs a weight a slice at a time, so that converting it takes little memory."""

import torch
from torch import Tensor

from sglk._cases.linear import Plain
from sglk_sglang._refusal import attempt
from sglk_sglang.packing.layouts import Reader

TILE = 16  # outputs
_SLICE_BYTES = 64 << 20


def pack_plain(plain: Plain) -> Tensor:
    """Outputs that do not fill their tile get more, of no meaning."""

    def whole(part: Tensor) -> Tensor:
        if missing := -part.shape[-2] % TILE:
            part = torch.cat([part, part[:1].expand(missing, -1)])
        return part.contiguous()

    packed: Tensor = attempt(
        torch.ops.sglk.pack_weight.default, *(part if part is None else whole(part) for part in plain)
    )
    return packed


def pack(read: Reader, count: int, unit: int) -> Tensor:
    """Of `count` outputs or experts. A packed tensor's first axis counts `unit` of them."""
    sample = pack_plain(read(slice(0, min(unit, count))))
    packed = sample.new_empty(-(-count // unit), *sample.shape[1:])
    step = max(_SLICE_BYTES // sample.nbytes, 1)
    for first in range(0, len(packed), step):
        packed[first : first + step] = pack_plain(
            read(slice(first * unit, min((first + step) * unit, count)))
        )
    return packed
