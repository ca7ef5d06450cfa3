"""The device that a command runs operators on. Importing this imports PyTorch."""

import torch

from sglk._core.gpus import simulated_gpu


def choose_device(index: int | None) -> tuple[torch.device, str]:
    """The device, which becomes the current one, and its description."""
    if index is None and (simulated := simulated_gpu()):
        return torch.device("cpu"), f"the simulator, posing as {simulated.target}"
    return choose_gpu(index, "; to test on the simulator instead, set SGLK_SIMULATE=gfx942")


def choose_gpu(index: int | None, advice: str) -> tuple[torch.device, str]:
    if not torch.cuda.is_available():
        raise RuntimeError(f"PyTorch {torch.__version__} sees no GPU. `sglk info` may say why{advice}")
    index = index or 0
    if not 0 <= index < torch.cuda.device_count():
        raise ValueError(f"there is no GPU {index}: PyTorch sees {torch.cuda.device_count()}")
    torch.cuda.set_device(index)
    return torch.device("cuda", index), f"GPU {index}, {torch.cuda.get_device_name(index)}"
