"""Times the all-reduce kernels with the ranks as streams of one GPU.

No link is involved, so this times the kernels and not an interconnect. Each figure is the median time of
one call on all ranks, from replays of one graph for each rank.

    python -m tools.benchmark.allreduce [--ranks 2 4 8]
"""

import argparse
import os
import statistics
from collections.abc import Callable
from functools import partial

import torch

from sglk._cases import allreduce as reference
from sglk._ranks.one_device import LocalRanks, local_ranks

KIB, MIB = 1 << 10, 1 << 20
LEVELS = ("FP", "INT8", "INT6", "INT4")


def time_us(ranks: LocalRanks, body: Callable[[int], object], calls: int) -> float:
    graphs = [torch.cuda.CUDAGraph() for _ in ranks.streams]
    for rank, (graph, stream) in enumerate(zip(graphs, ranks.streams)):
        with torch.cuda.stream(stream):
            graph.capture_begin()
            for _ in range(calls):
                body(rank)
            graph.capture_end()
    ranks.register_captured()

    def sample() -> float:
        starts, ends = ([torch.cuda.Event(enable_timing=True) for _ in graphs] for _ in range(2))
        # The first replay keeps the queues full, so that the host's launch gaps are not timed.
        for events in (starts, ends):
            for graph, stream, event in zip(graphs, ranks.streams, events):
                with torch.cuda.stream(stream):
                    graph.replay()
                    event.record()
        torch.cuda.synchronize()
        return max(start.elapsed_time(end) for start, end in zip(starts, ends)) * 1e3 / calls

    return statistics.median(sample() for _ in range(7))


def copy_us(messages: torch.Tensor) -> float:
    """One plain copy of every rank's message."""
    copies = torch.empty_like(messages)
    times = []
    for _ in range(7):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        copies.copy_(messages)
        start.record()
        for _ in range(5):
            copies.copy_(messages)
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3 / 5)
    return statistics.median(times)


def report(ranks: LocalRanks, name: str, reduce: reference.Reduce, message_bytes: int) -> None:
    inputs = torch.randn(ranks.size, message_bytes // 2, dtype=torch.bfloat16, device=ranks.device)
    outs = torch.empty_like(inputs)
    is_large = message_bytes >= 16 * MIB
    us = time_us(ranks, lambda rank: reduce(ranks, rank, inputs[rank], outs[rank]), 10 if is_large else 200)
    total = inputs.float().sum(0)
    error = float(((outs.float() - total).norm(dim=1) / total.norm()).max())
    size = f"{message_bytes // MIB} MiB" if message_bytes >= MIB else f"{message_bytes // KIB} KiB"
    over_copy = f"{us / copy_us(inputs):.2f}" if is_large else ""
    print(f"| {ranks.size} | {name} | {size} | {us:.1f} | {over_copy} | {error:.4f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--ranks", type=int, nargs="+", default=[2, 4, 8], choices=[2, 4, 8])
    sizes = parser.parse_args().ranks
    # Each rank needs a hardware queue of its own.
    for variable in ("CUDA_DEVICE_MAX_CONNECTIONS", "GPU_MAX_HW_QUEUES"):
        os.environ.setdefault(variable, "32")
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU")

    print(f"{torch.cuda.get_device_name()}, bfloat16. Ranks are streams: this times no interconnect.\n")
    print("| Ranks | Operator | Message | Time, us | Over a copy | Relative L2 error |")
    print("| --- | --- | --- | --- | --- | --- |")
    for size in sizes:
        with local_ranks(torch.device("cuda"), size, max_bytes=16 * MIB, timeout_s=5) as ranks:
            for level, name in enumerate(LEVELS):
                report(ranks, f"quick, {name}", partial(reference.reduce_quick, level=level), 64 * MIB)
            for message_bytes in (16 * MIB, MIB, 16 * KIB):
                report(ranks, "custom, registered", reference.reduce_registered, message_bytes)
                report(ranks, "custom, unregistered", reference.reduce_unregistered, message_bytes)


if __name__ == "__main__":
    main()
