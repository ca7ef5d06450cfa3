"""Private hooks that work alike on the simulator and on a GPU."""

import contextlib
import struct

import pytest
import torch

from sglk._core.loader import runtime
from support import simulator


def gpu_index(device):
    return None if device.type == "cpu" else device.index or 0


@contextlib.contextmanager
def posing_as(device, compute_units=None, topk_lds_bytes=None):
    """Makes operators plan for a GPU of another size."""
    before = runtime.testing.pose_as(gpu_index(device), compute_units, topk_lds_bytes)
    try:
        yield
    finally:
        runtime.testing.pose_as(gpu_index(device), *before)


def capture(device, run):
    """Records the launches of `run` without running them, and returns a function that replays them."""
    if device.type == "cuda":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            run()
        return graph.replay

    def replay():
        assert simulator.library().sglkSimReplay() == 0

    simulator.library().sglkSimSetCapturing(1)
    try:
        run()
    finally:
        simulator.library().sglkSimSetCapturing(0)
    return replay


def assert_fault_is_reported(device, call, message):
    """For a fault that only a kernel can see. On a GPU the call that follows may be the one to raise."""

    def call_twice():
        call()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
            call()

    with pytest.raises(RuntimeError, match=message):
        call_twice()
    if device.type == "cuda":  # the second call has reported the fault again
        torch.cuda.synchronize(device)
        runtime.testing.forget_faults(gpu_index(device))


def run_probe(header, body, source, out, threads, blocks=1):
    """Runs device code that sees `in` and `out` as `void*`, and its thread's number as `i`."""
    text = f"""
        #include "kernel_sources/{header}"
        struct Pointers {{ void* in; void* out; }};
        namespace sglk {{ SGLK_DEVICE void body(void* in, void* out, u32 i) {{ {body} }} }}
        SGLK_ENTRY(probe, {threads}, 1, Pointers) {{
          sglk::body(args.in, args.out, sglk::block_index() * {threads} + sglk::thread_index());
        }}"""
    pointers = struct.pack("PP", source.data_ptr(), out.data_ptr())
    runtime.testing.launch_probe(gpu_index(out.device), text, blocks, threads, pointers)
    return out.cpu()
