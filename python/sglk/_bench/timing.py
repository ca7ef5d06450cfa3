"""How a call is timed, and the least time that it could take."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch

from sglk._cases._case import Call

Launch = Callable[[], object]
BEYOND_L2 = 256 << 20
HOT_BELOW = 8 << 20  # inputs this small were just produced by the previous kernel, so they stay in L2


def device_us(launches: Sequence[Launch], samples: int = 15) -> float:
    """Median time of one launch, from replays of a graph that holds them all."""
    for launch in launches:
        launch()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for launch in launches:
            launch()
    times: list[float] = []
    for _ in range(samples):
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()  # keeps the queue full, so that the host's launch gap is not timed
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) * 1e3 / len(launches))
    return statistics.median(times)


def _host_us(launch: Launch) -> float:
    times = []
    for _ in range(21):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(200):
            launch()
        times.append((time.perf_counter() - start) * 1e6 / 200)
    return statistics.median(times)


def eager_call_us() -> tuple[float, float]:
    """The host's time for a warm `silu_and_mul`, and for a simple operator of PyTorch's own."""
    out, input = (torch.zeros(1, width, dtype=torch.bfloat16, device="cuda") for width in (4096, 8192))
    ours = _host_us(partial(torch.ops.sgl_kernel.silu_and_mul.default, out, input))
    return ours, _host_us(partial(torch.ops.aten.neg.out, out, out=out))


@dataclass(frozen=True)
class Limits:
    launch_us: float
    memory_bytes_per_us: float
    host_link_bytes_per_us: float
    flops_per_us: float

    @classmethod
    def measure(cls) -> "Limits":
        size = 1 << 29 if torch.cuda.mem_get_info()[0] > 2 << 30 else 1 << 26
        a, b = (torch.randint(256, (size,), dtype=torch.uint8, device="cuda") for _ in range(2))
        pinned = a[: size // 8].cpu().pin_memory()
        copy = partial(torch.bitwise_not, a.view(torch.int32), out=b.view(torch.int32))
        upload = partial(a[: size // 8].copy_, pinned, non_blocking=True)
        square = torch.randn(4096, 8192, dtype=torch.bfloat16, device="cuda")
        return cls(
            launch_us=device_us([partial(torch.cuda._sleep, 0)] * 100),
            memory_bytes_per_us=2 * size / device_us([copy] * 4),
            host_link_bytes_per_us=size / 8 / device_us([upload] * 2),
            flops_per_us=2 * 4096 * square.numel() / device_us([partial(torch.mm, square, square.T)] * 2),
        )

    def floor_us(self, call: Call) -> float:
        """An empty launch, the call's bytes at copy speed, or its arithmetic at the library's best rate."""
        speed = self.host_link_bytes_per_us if call.over_host_link else self.memory_bytes_per_us
        return max(self.launch_us, call.least_bytes / speed, call.flops / self.flops_per_us)

    def __str__(self) -> str:
        memory, link = self.memory_bytes_per_us / 1e3, self.host_link_bytes_per_us / 1e3
        return (
            f"launch {self.launch_us:.2f} us, memory {memory:.0f} GB/s, host link {link:.0f} GB/s, "
            f"bfloat16 {self.flops_per_us / 1e6:.0f} TFLOP/s"
        )


def input_sets(make: Callable[[], Call]) -> list[Call]:
    """The calls of one graph: one small input again and again, or enough large ones to outgrow L2."""
    torch.manual_seed(0)
    first = make()
    if first.over_host_link:
        return [first] * 4
    if first.least_bytes < HOT_BELOW and not first.flops:
        return [first] * 64
    sets = [first] + [
        replace(make(), for_formula=first.for_formula)
        for _ in range(min(BEYOND_L2 // first.least_bytes, 255))
    ]
    return sets * -(-8 // len(sets))


def call_us(calls: Sequence[Call], samples: int = 15) -> float:
    return device_us([partial(call.operator, *call.args) for call in calls], samples)
