import torch

import sgl_kernel
from sglk._cases._case import Family


def _check(device: torch.device) -> None:
    owner = torch.zeros(2, 3, device=device)
    sgl_kernel.weak_ref_tensor(owner[:, 1:]).fill_(1)
    torch.testing.assert_close(owner.tolist(), [[0.0, 1.0, 1.0]] * 2)


FAMILY = Family(
    "Weak references",
    exempt={"weak_ref_tensor": "launches nothing", "_traced_*": "only serve torch.compile"},
    check_exempt=_check,
)
