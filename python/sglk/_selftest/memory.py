"""A weak reference shares its owner's memory."""

import torch

import sgl_kernel


def check(device: torch.device) -> None:
    owner = torch.zeros(2, 3, device=device)
    sgl_kernel.weak_ref_tensor(owner[:, 1:]).fill_(1)
    torch.testing.assert_close(owner.tolist(), [[0.0, 1.0, 1.0]] * 2)
