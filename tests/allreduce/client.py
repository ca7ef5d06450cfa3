"""Sets the communicators up and calls them, in the order in which SGLang does."""

import contextlib

import torch
import torch.distributed as dist

from sgl_kernel import allreduce
from sglk._ranks.one_device import shareable

MIB = 1 << 20


class Custom:
    def __init__(self, rank, max_bytes=MIB, mailbox_bytes=MIB, full_nvlink=True):
        self.rank = rank
        self.meta = allreduce.allocate_meta_buffer(allreduce.meta_size() + mailbox_bytes)
        self.buffer = self.registrable(torch.empty(max_bytes, dtype=torch.uint8))
        handles, offsets = self.gather_handles(self.meta)
        self.rank_data = torch.full((MIB,), 0xA5, dtype=torch.uint8, device=rank.device)
        self.fa = allreduce.init_custom_ar(
            self.meta, self.rank_data, handles, offsets, rank.index, full_nvlink
        )
        self.register(self.buffer)

    def registrable(self, values):
        """A copy inside a larger allocation, as PyTorch's are, at an alignment that differs between ranks."""
        margin = 256 + self.rank.index
        whole = shareable(values.new_zeros(margin + values.numel()), self.rank.device)
        return whole[margin:].copy_(values)

    def gather_handles(self, tensor):
        return zip(*self.rank.gather((bytes(allreduce.get_meta_buffer_ipc_handle(tensor)), 0)))

    def register(self, tensor):
        allreduce.register_buffer(self.fa, tensor, *self.gather_handles(tensor))

    def register_graph_buffers(self):
        handle, offsets = allreduce.get_graph_buffer_ipc_meta(self.fa)
        allreduce.register_graph_buffers(self.fa, *zip(*self.rank.gather((bytes(handle), offsets))))
        return len(offsets)

    def unregistered(self, inp, out):
        allreduce.all_reduce_unreg(self.fa, inp, self.buffer, out)

    def registered(self, inp, out):
        allreduce.all_reduce_reg(self.fa, inp, out)

    def deterministic(self, inp, out):
        if inp.nbytes < self.buffer.nbytes:
            buffer = self.buffer[: inp.nbytes]
            allreduce.deterministic_all_reduce_unreg(self.fa, inp, buffer, out)
        else:
            self.register(inp)
            allreduce.deterministic_all_reduce_reg(self.fa, inp, out)

    def close(self):
        allreduce.dispose(self.fa)


class Quick:
    def __init__(self, rank, max_bytes=0):
        self.fa = allreduce.init_custom_qr(rank.size, rank.index, max_bytes)
        handle = allreduce.qr_get_handle(self.fa)
        handles = [torch.empty_like(handle) for _ in range(rank.size)]
        dist.all_gather(handles, handle, group=rank.group)
        allreduce.qr_open_handles(self.fa, handles)

    def reduce(self, inp, out, level):
        allreduce.qr_all_reduce(self.fa, inp, out, level, 1)

    def close(self):
        allreduce.qr_destroy(self.fa)


def custom(rank, **options):
    return contextlib.closing(Custom(rank, **options))


def quick(rank, **options):
    return contextlib.closing(Quick(rank, **options))
