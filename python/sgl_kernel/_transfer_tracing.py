"""Keeps host pools in place under torch.compile.

The compiler may run an operator on a copy of what it writes, and copy that back afterwards. A copy of a host
pool would be huge, out of the GPU's reach, and read before the transfer had finished. So while tracing, a
transfer that touches the host goes through a private operator that does not declare its writes to host pools.
It claims to write a small shared tensor instead, which keeps every such transfer in the graph, and in order.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

import sgl_kernel._direct_transfers  # noqa: F401  (defines operators)
from sgl_kernel._operators import define_operator, ops

with torch.inference_mode(False):
    _ORDER = torch.zeros(1, device="cpu")


def _call(
    name: str, sources: Sequence[Tensor], destinations: Sequence[Tensor], *indices_and_scalars: Tensor | int
) -> None:
    operator = getattr(ops, name).default
    if "direct" in name:
        operator(sources, destinations, *indices_and_scalars)
    elif len(sources) == 1:
        operator(sources[0], destinations[0], *indices_and_scalars)
    else:
        operator(sources[0], destinations[0], sources[1], destinations[1], *indices_and_scalars)


def _transfer_in_order(
    order: Tensor,
    name: str,
    sources: list[Tensor],
    gpu_destinations: list[Tensor],
    host_destinations: list[Tensor],
    is_on_host: list[bool],
    src_indices: Tensor,
    dst_indices: Tensor,
    scalars: list[int],
) -> None:
    on_gpu, on_host = iter(gpu_destinations), iter(host_destinations)
    destinations = [next(on_host if flag else on_gpu) for flag in is_on_host]
    _call(name, sources, destinations, src_indices, dst_indices, *scalars)


define_operator(
    "_transfer_in_order(Tensor(a!) order, str name, Tensor[] sources, Tensor(b!)[] gpu_destinations, "
    "Tensor[] host_destinations, bool[] is_on_host, Tensor src_indices, Tensor dst_indices, "
    "SymInt[] scalars) -> ()",
    _transfer_in_order,
    namespace="sglk",
)


def _find_host_pools(pools: list[Tensor], indices: Tensor) -> list[bool]:
    # On the simulator, where nothing is on a GPU, CPU tensors stand for device memory.
    uses_gpu = indices.is_cuda or any(pool.is_cuda for pool in pools)
    return [uses_gpu and not pool.is_cuda for pool in pools]


def transfer(
    name: str,
    sources: Sequence[Tensor],
    destinations: Sequence[Tensor],
    src_indices: Tensor,
    dst_indices: Tensor,
    scalars: list[int],
) -> None:
    """Call the transfer operator `name`, whose destinations are pools and not tables."""
    on_host = (
        _find_host_pools([*sources, *destinations], src_indices) if torch.compiler.is_compiling() else []
    )
    if not any(on_host):
        _call(name, sources, destinations, src_indices, dst_indices, *scalars)
        return
    is_on_host = on_host[len(sources) :]
    gpu_pools = [pool for pool, flag in zip(destinations, is_on_host) if not flag]
    host_pools = [pool for pool, flag in zip(destinations, is_on_host) if flag]
    torch.ops.sglk._transfer_in_order.default(
        _ORDER, name, sources, gpu_pools, host_pools, is_on_host, src_indices, dst_indices, scalars
    )
