"""The time of a call on the GPU, as a graph would replay it."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

Launch = Callable[[], Tensor | list[Tensor]]  # a list has parts of the result's rows
Clock = Callable[[Sequence[Launch]], float]  # microseconds for each

_REPLAYS = 3
_LEAST_ROTATION, _ROTATION_BYTES = 4, 320 << 20


def rotation(count: int, bytes_of_each: int) -> list[int]:
    """Which of `count` layers to time in turn, so that the largest cache forgets each."""
    wanted = max(_LEAST_ROTATION, min(_ROTATION_BYTES // bytes_of_each + 1, count))
    return [index % count for index in range(wanted)]


class GraphClock:
    """`torch.cuda.graph` would empty the allocator each time, which takes longer than the timing."""

    def __init__(self) -> None:
        self._stream = torch.cuda.Stream()
        self._pool = torch.cuda.graph_pool_handle()
        self._last_graph: torch.cuda.CUDAGraph | None = None  # the pool lasts only while a graph has it

    def __call__(self, launches: Sequence[Launch]) -> float:
        events = [torch.cuda.Event(enable_timing=True) for _ in range(_REPLAYS + 1)]
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            launches[0]()  # a library sets itself up on its first call
            graph = torch.cuda.CUDAGraph()
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                for launch in launches:
                    launch()
            finally:
                graph.capture_end()
            self._last_graph = graph
            for event in events:
                graph.replay()
                event.record()
        events[-1].synchronize()
        times = sorted(start.elapsed_time(end) for start, end in pairwise(events))
        return float(times[_REPLAYS // 2] * 1000 / len(launches))
