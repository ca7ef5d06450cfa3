"""Black-box checks of weak_ref_tensor."""

import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef

VIEWS = {
    "contiguous": lambda t: t,
    "offset-and-permuted": lambda t: t[1:, 2:, ::2].permute(2, 0, 1),
    "expanded": lambda t: t[2, :, :1].expand(3, 5, 7),
    "scalar": lambda t: t[1, 2, 3],
}


def description(t):
    return t.data_ptr(), t.shape, t.stride(), t.dtype, t.device


@pytest.mark.parametrize("view", VIEWS)
def test_describes_the_same_memory(ops, device, view):
    for dtype in (torch.bfloat16, torch.int64, torch.bool, torch.float8_e4m3fnuz):
        tensor = VIEWS[view](torch.empty(4, 5, 6, dtype=dtype, device=device))
        assert description(ops.weak_ref_tensor(tensor)) == description(tensor)


def test_writes_show_on_both_sides(ops, device):
    owner = torch.arange(6, device=device)
    weak = ops.weak_ref_tensor(owner[1::2])
    weak += 10
    owner[1] = -1
    assert weak.tolist() == [-1, 13, 15]
    del weak  # frees nothing
    assert owner.tolist() == [0, -1, 2, 13, 4, 15]


def test_does_not_keep_the_memory_alive(ops, device):
    owner = torch.zeros(1024, device=device)
    storage, weak = StorageWeakRef(owner.untyped_storage()), ops.weak_ref_tensor(owner)
    assert not storage.expired()
    del owner
    assert storage.expired()
    assert weak.shape == (1024,)


@pytest.mark.beyond
def test_empty_tensor(ops, device):
    tensor = torch.empty(0, 128, dtype=torch.bfloat16, device=device)
    assert description(ops.weak_ref_tensor(tensor)) == description(tensor)
