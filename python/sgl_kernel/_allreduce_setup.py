"""Defines the operators that set an all-reduce up.

They pass lists, or return memory with a deleter, and PyTorch 2.9's C interface can do neither.
"""

import torch
from torch import Tensor
from torch.utils.dlpack import from_dlpack

from sgl_kernel._operators import define_operator, refuse_lazy_views
from sglk._core.loader import runtime


def _current_gpu() -> int | None:
    """None is the host: the simulator, or else a refusal that says how to get it."""
    if runtime.environment_text("SGLK_SIMULATE") or not torch.cuda.is_available():
        return None
    return torch.cuda.current_device()


def _as_tensor(handles: bytes) -> Tensor:
    if not handles:
        return torch.empty(0, dtype=torch.uint8, device="cpu")
    # The copy owns resizable memory, like any other operator's result.
    return torch.frombuffer(bytearray(handles), dtype=torch.uint8).clone()


def _allocate_meta_buffer(size: int) -> Tensor:
    return from_dlpack(runtime.allocate_meta_buffer(_current_gpu(), size, torch.version.hip is not None))


def _get_graph_buffer_ipc_meta(fa: int) -> tuple[Tensor, list[int]]:
    handles = runtime.export_captured(fa)
    return _as_tensor(b"".join(handles)), [0] * len(handles)  # a handle denotes the input's own address


def _init_custom_qr(rank: int, world_size: int, max_bytes: int | None) -> int:
    return runtime.create_quick(_current_gpu(), rank, world_size, max_bytes)


def _qr_open_handles(fa: int, handles: list[Tensor]) -> None:
    if any(handle.dtype != torch.uint8 or handle.dim() != 1 for handle in handles):
        raise ValueError("qr_open_handles: expected one-dimensional uint8 tensors, from qr_get_handle")
    runtime.connect_quick(fa, [bytes(handle.tolist()) for handle in handles])


define_operator("allocate_meta_buffer(int _0) -> Tensor _0", _allocate_meta_buffer)
define_operator(
    "get_meta_buffer_ipc_handle(Tensor _0) -> Tensor _0",
    lambda tensor: _as_tensor(runtime.export_tensor(tensor)),
)
define_operator(
    "init_custom_ar(Tensor meta, Tensor rank_data, str[] handles, int[] offsets, int rank, "
    "bool full_nvlink) -> int",
    runtime.create_custom,
)
define_operator(
    "register_buffer(int fa, Tensor t, str[] handles, int[] offsets) -> ()", runtime.register_buffer
)
define_operator("get_graph_buffer_ipc_meta(int _0) -> (Tensor _0, int[] _1)", _get_graph_buffer_ipc_meta)
define_operator("register_graph_buffers(int _0, str[] _1, int[][] _2) -> ()", runtime.register_captured)
define_operator("init_custom_qr(int _0, int _1, int? _2) -> int _0", _init_custom_qr)
define_operator("qr_get_handle(int _0) -> Tensor _0", lambda fa: _as_tensor(runtime.export_quick(fa)))
define_operator("qr_open_handles(int _fa, Tensor[](b!) handles) -> ()", _qr_open_handles)
refuse_lazy_views("get_meta_buffer_ipc_handle", "init_custom_ar", "register_buffer")
