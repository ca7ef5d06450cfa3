"""All-reduce with every rank in one process and on one device, for tests and benchmarks."""

import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import torch
from torch import Tensor

from sgl_kernel import allreduce
from sglk._core.loader import runtime

QUICK_WORLD_SIZES = (2, 4, 8)


def shareable(values: Tensor, device: torch.device) -> Tensor:
    """Return a copy on `device` that can be registered, which on the simulator takes shared memory."""
    copy = values.to(device, copy=True)
    if device.type == "cpu":
        copy.share_memory_()
    return copy


def _gather(tensors: Sequence[Tensor]) -> tuple[list[bytes], list[int]]:
    return [bytes(allreduce.get_meta_buffer_ipc_handle(tensor)) for tensor in tensors], [0] * len(tensors)


class LocalRanks:
    """Each rank's communicators. A rank is a thread on the simulator, and a stream on a GPU."""

    def __init__(self, device: torch.device, size: int) -> None:
        self.device = device
        self.size = size
        self.custom: list[int] = []
        self.quick: list[int] = []
        self.buffers: list[Tensor] = []
        self.streams: list[torch.cuda.Stream] = []
        if device.type == "cuda":
            # Ranks that share a hardware queue would wait for each other. Priorities do not share them.
            self.streams = [torch.cuda.Stream(device, priority=-(rank % 2)) for rank in range(size)]

    def register(self, tensors: Sequence[Tensor]) -> None:
        handles, offsets = _gather(tensors)
        for fa, tensor in zip(self.custom, tensors):
            allreduce.register_buffer(fa, tensor, handles, offsets)

    def register_captured(self) -> None:
        handles, offsets = zip(*map(allreduce.get_graph_buffer_ipc_meta, self.custom))
        blobs = [bytes(joined.tolist()) for joined in handles]
        for fa in self.custom:
            allreduce.register_graph_buffers(fa, blobs, offsets)

    def run(self, body: Callable[[int], object]) -> None:
        """Run `body(rank)` on all ranks at once, and wait.

        On a GPU it must not synchronize, nor be the first to use a PyTorch kernel, as loading one does.
        """
        if self.device.type == "cpu":
            with ThreadPoolExecutor(self.size) as pool:
                list(pool.map(body, range(self.size)))
            return
        torch.cuda.synchronize(self.device)
        for rank, stream in enumerate(self.streams):
            with torch.cuda.stream(stream):
                body(rank)
        torch.cuda.synchronize(self.device)


@contextlib.contextmanager
def _sharing(device: torch.device, size: int, compute_units: int | None) -> Iterator[None]:
    """Make each rank plan for its share of the device, so that all of them are resident together."""
    index = None if device.type == "cpu" else device.index or 0
    whole, _ = runtime.testing.pose_as(index, None, None)
    runtime.testing.pose_as(index, compute_units or max(whole // size, 1), None)
    try:
        yield
    finally:
        runtime.testing.pose_as(index, whole, None)


@contextlib.contextmanager
def local_ranks(
    device: torch.device,
    size: int,
    *,
    max_bytes: int = 1 << 20,
    mailbox_bytes: int | None = None,
    compute_units: int | None = None,
    full_nvlink: bool = True,
    timeout_s: float = 60,
) -> Iterator[LocalRanks]:
    """Connect `size` ranks. `max_bytes` limits `all_reduce_unreg`, and by default sizes its mailboxes."""
    ranks = LocalRanks(device, size)
    meta_bytes = allreduce.meta_size() + (max_bytes if mailbox_bytes is None else mailbox_bytes)
    timeout = mock.patch.dict(os.environ, SGLK_ALLREDUCE_TIMEOUT_S=str(timeout_s))
    with contextlib.ExitStack() as cleanup:
        with timeout, _sharing(device, size, compute_units):
            metas = [allreduce.allocate_meta_buffer(meta_bytes) for _ in range(size)]
            tables = torch.empty(size, 1 << 17, dtype=torch.uint8, device=device)
            handles, offsets = _gather(metas)
            for rank in range(size):
                fa = allreduce.init_custom_ar(metas[rank], tables[rank], handles, offsets, rank, full_nvlink)
                cleanup.callback(allreduce.dispose, fa)
                ranks.custom.append(fa)
                if size in QUICK_WORLD_SIZES:
                    ranks.quick.append(allreduce.init_custom_qr(size, rank))
                    cleanup.callback(allreduce.qr_destroy, ranks.quick[-1])
            quick_handles = [allreduce.qr_get_handle(fa) for fa in ranks.quick]
        for fa in ranks.quick:
            allreduce.qr_open_handles(fa, quick_handles)
        ranks.buffers = [shareable(torch.empty(max_bytes, dtype=torch.uint8), device) for _ in range(size)]
        ranks.register(ranks.buffers)
        yield ranks
