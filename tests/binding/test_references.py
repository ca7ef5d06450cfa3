import weakref

import pytest
import torch

import sgl_kernel


@pytest.mark.parametrize("head_size", [64, 0], ids=["success", "refusal"])
def test_a_call_keeps_no_reference_to_its_tensors(device, head_size):
    positions, cache = torch.zeros(2, dtype=torch.int64, device=device), torch.zeros(1, 64, device=device)
    required, optional = torch.zeros(2, 64, device=device), torch.zeros(2, 64, device=device)
    storages = [weakref.ref(tensor.untyped_storage()) for tensor in (required, optional)]
    try:
        sgl_kernel.rotary_embedding(positions, required, optional, head_size, cache)
    except RuntimeError:
        assert head_size == 0
    assert all(storage() is not None for storage in storages)
    del required, optional
    assert [storage() for storage in storages] == [None, None]


def test_a_tensor_whose_storage_was_freed_is_refused(device):
    x = torch.zeros(2, 64, device=device)
    x.untyped_storage().resize_(0)
    with pytest.raises(RuntimeError, match="gelu_quick: input has no memory"):
        torch.ops.sgl_kernel.gelu_quick(torch.zeros(2, 64, device=device), x)
