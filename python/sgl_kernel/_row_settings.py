"""A setting of sampling, in the form that the operators take."""

import torch
from torch import Tensor


def for_each_row(operator: str, name: str, setting: Tensor | float, values: Tensor) -> Tensor:
    """From a number, a tensor of one value, or a tensor with one for each row, of any dtype that fits.

    The operator refuses any other tensor.
    """
    rows, is_count = values.shape[:1], name == "top_k"
    dtype = torch.int64 if is_count else torch.float32
    if not isinstance(setting, Tensor):
        if is_count and not float(setting).is_integer():
            raise TypeError(f"{operator}: top_k is {setting}, expected an integer")
        return values.new_full(rows, int(setting) if is_count else float(setting), dtype=dtype)

    fits = not setting.is_complex() and not (is_count and setting.is_floating_point())
    if fits and not (is_count and setting.dtype == torch.int32):
        setting = setting.to(dtype)
    if setting.dim() == 0:  # which PyTorch takes for a number, wherever it lives
        setting = setting.to(values.device)
    if setting.dim() == 2 and setting.shape[1] == 1:
        setting = setting[:, 0]
    return (setting.expand(rows) if setting.dim() < 2 and setting.numel() == 1 else setting).contiguous()
