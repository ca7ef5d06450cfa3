"""Defines the three DMA transfers. They take lists, which PyTorch 2.9's C interface cannot pass."""

from collections.abc import Callable

import torch
from torch import Tensor

from sgl_kernel._operators import define_operator
from sglk._core.loader import runtime


def _define(schema: str, copy: Callable[..., None]) -> None:
    def body(
        sources: list[Tensor],
        destinations: list[Tensor],
        src_indices: Tensor,
        dst_indices: Tensor,
        *scalars: int,
    ) -> None:
        copy(sources, destinations, src_indices.cpu(), dst_indices.cpu(), *scalars)
        torch.autograd.graph.increment_version(destinations)

    define_operator(schema, body)


_define(
    "transfer_kv_direct(Tensor[] src_layers, Tensor(a!)[] dst_layers, Tensor src_indices, "
    "Tensor dst_indices, int page_size) -> ()",
    runtime.transfer_slots,
)
_define(
    "transfer_kv_per_layer_direct_pf_lf(Tensor[] src_ptrs, Tensor(a!)[] dst_ptrs, Tensor src_indices, "
    "Tensor dst_indices, int layer_id, int page_size) -> ()",
    runtime.load_pages,
)
_define(
    "transfer_kv_all_layer_direct_lf_pf(Tensor[] src_ptrs, Tensor(a!)[] dst_ptrs, Tensor src_indices, "
    "Tensor dst_indices, int page_size) -> ()",
    runtime.store_pages,
)
