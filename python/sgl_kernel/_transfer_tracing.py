"""Keeps pools in place under torch.compile, which may run an operator on a copy of what it writes.

Inductor makes such a copy whenever one call writes two inputs that share an allocation, as keys and values
often do, and in PyTorch 2.9 it copies the wrong bytes. So a traced transfer is one call for each destination.

A copy of a host pool would be out of the GPU's reach, and be read back before the transfer had finished. So a
traced call that touches the host goes through a private operator that does not declare writes to host pools.
It claims to write a small shared tensor instead, which keeps every such call in the graph, and in order.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

import sgl_kernel._direct_transfers  # noqa: F401  (defines operators)
from sgl_kernel._operators import define_operator, ops

with torch.inference_mode(False):
    _ORDER = torch.zeros(1, device="cpu")


def _call(name: str, sources: Sequence[Tensor], destinations: Sequence[Tensor], *rest: Tensor | int) -> None:
    operator = getattr(ops, name).default
    if "direct" in name:
        operator(sources, destinations, *rest)
    elif "mla" in name:
        operator(sources[0], destinations[0], *rest)
    else:  # a pair that is given as both keys and values is copied once
        operator(sources[0], destinations[0], sources[-1], destinations[-1], *rest)


def _transfer_in_order(
    order: Tensor,
    name: str,
    sources: list[Tensor],
    gpu_destinations: list[Tensor],
    host_destinations: list[Tensor],
    indices: list[Tensor],
    scalars: list[int],
) -> None:
    _call(name, sources, gpu_destinations + host_destinations, *indices, *scalars)


define_operator(
    "_transfer_in_order(Tensor(a!) order, str name, Tensor[] sources, Tensor(b!)[] gpu_destinations, "
    "Tensor[] host_destinations, Tensor[] indices, SymInt[] scalars) -> ()",
    _transfer_in_order,
    namespace="sglk",
)


def _find_host_pools(pools: list[Tensor], indices: Tensor) -> list[bool]:
    # On the simulator, where nothing is on a GPU, CPU tensors stand for device memory.
    uses_gpu = indices.is_cuda or any(pool.is_cuda for pool in pools)
    return [uses_gpu and not pool.is_cuda for pool in pools]


def _trace(
    name: str, sources: list[Tensor], destination: Tensor, indices: list[Tensor], scalars: list[int]
) -> None:
    on_host = _find_host_pools([*sources, destination], indices[0])
    if any(on_host):
        declared, hidden = ([], [destination]) if on_host[-1] else ([destination], [])
        torch.ops.sglk._transfer_in_order.default(_ORDER, name, sources, declared, hidden, indices, scalars)
    else:
        _call(name, sources, [destination], *indices, *scalars)


def transfer(
    name: str,
    sources: Sequence[Tensor],
    destinations: Sequence[Tensor],
    src_indices: Tensor,
    dst_indices: Tensor,
    scalars: list[int],
) -> None:
    """Call the transfer operator `name`, whose destinations are pools and not tables."""
    if not torch.compiler.is_compiling():
        _call(name, sources, destinations, src_indices, dst_indices, *scalars)
        return

    loads_pages, stores_pages = name.endswith("direct_pf_lf"), name.endswith("direct_lf_pf")
    pools, layers = (sources, destinations) if loads_pages else (destinations, sources)
    share = len(layers) // len(pools) if pools and (loads_pages or stores_pages) else 1
    if share == 0 or share * len(pools) != len(layers):
        _call(name, sources, destinations, src_indices, dst_indices, *scalars)  # which refuses these lists
        return

    indices = [src_indices, dst_indices]
    for i, destination in enumerate(destinations):
        if loads_pages:
            layer_id, page_size = scalars
            _trace(name, [sources[i // share]], destination, indices, [layer_id + i % share, page_size])
        else:
            _trace(name, list(sources[i * share : (i + 1) * share]), destination, indices, scalars)
