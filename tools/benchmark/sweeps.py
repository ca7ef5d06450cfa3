"""Looks for cliffs: a shape that is slower than a slightly larger one, or time that outgrows the work."""

import argparse
from collections.abc import Callable
from itertools import pairwise

import torch
from tools.benchmark import workloads as w
from tools.benchmark.timing import device_us, launch_of

import sgl_kernel  # noqa: F401  (registers the operators)

F16 = torch.float16
SIZE = "N"  # the argument that varies
HEAD_SIZES = [32, 34, 36, 40, 48, 62, 64, 72, 80, 96, 120, 124, 126, 128, 192, 256]


def ladder(first: int, last: int) -> list[int]:
    """Powers of two, their neighbours, and the sizes half-way between them."""
    powers = [1 << bit for bit in range(last.bit_length())]
    sizes = {size for power in powers for size in (power - 1, power, power + 1, power * 3 // 2)}
    return sorted({first, last, *(size for size in sizes if first <= size <= last)})


SWEEPS: list[tuple[Callable[..., w.Call], tuple, list[int]]] = [
    (w.activation, ("silu_and_mul", SIZE, 14336, F16), ladder(1, 81920)),
    (w.activation, ("silu_and_mul", 8192, SIZE), ladder(64, 143360)),
    (w.activation, ("gelu_and_mul", 4096, SIZE, F16), ladder(64, 32768)),
    (w.activation, ("gelu_quick", 8192, SIZE), ladder(64, 51200)),
    (w.rope, (SIZE, 32, 8, 128, True, F16), ladder(1, 81920)),
    (w.rope, (8192, SIZE, 1, 64, False), ladder(1, 1280)),
    (w.rope, (8192, 32, 8, SIZE, True), HEAD_SIZES),
    (w.rope, (8192, 32, 8, SIZE, False), HEAD_SIZES),
    (w.topk, ("plain", 1, SIZE), ladder(2048, 1310720)),
    (w.topk, ("plain", SIZE, 32768), ladder(1, 20480)),
    (w.topk, ("paged", 128, SIZE), ladder(2048, 262144)),
    (w.topk, ("ragged", 4096, SIZE), ladder(2048, 81920)),
    (w.topk, ("dsv4", SIZE, 8192), ladder(1, 10240)),
    (w.dsv4_q, (SIZE,), ladder(1, 81920)),
    (w.dsv4_k, (SIZE,), ladder(1, 81920)),
    (w.dsv4_indexer, (SIZE,), ladder(1, 81920)),
    (w.moe_align, (SIZE, 8, 256, 64), ladder(1, 327680)),
    (w.moe_align, (8192, 8, SIZE, 64), ladder(8, 2560)),
    (w.gate, ("topk_softmax", SIZE, 128, 8, F16), ladder(1, 81920)),
    (w.gate, ("topk_softmax", 64, SIZE, 8), ladder(8, 5120)),
    (w.gate, ("topk_sigmoid", 8192, SIZE, 8, F16), ladder(8, 3840)),
    (w.bitmask, (SIZE, 151936, torch.float32, 0.01), ladder(1, 2560)),
    (w.bitmask, (256, SIZE, F16, 0.5), ladder(16384, 1519360)),
    (w.verify_tree, (SIZE, 8), ladder(1, 640)),
    (w.verify_tree, (8, SIZE), ladder(2, 80)),
    (w.build_tree, (1, 16, 5, SIZE), ladder(2, 640)),
]


def time_us(call: w.Call) -> float:
    launches = max(2, min(32, (1 << 28) // call.least_bytes))
    return device_us([launch_of(call)] * launches, samples=3)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.benchmark.sweeps", description=__doc__)
    parser.add_argument(
        "only", nargs="*", default=[""], help="run the sweeps whose name contains one of these"
    )
    parser.add_argument("--verbose", action="store_true", help="print every time")
    options = parser.parse_args()

    print(f"{'sweep':44}{'worst over the next size':>30}{'worst growth over the work':>32}")
    for make, shape, sizes in SWEEPS:
        name = w.label(make, shape)
        if not any(part in name for part in options.only):
            continue
        times = {n: time_us(make(*(n if part is SIZE else part for part in shape))) for n in sizes}
        cliff, cliff_at = max((times[a] / times[b], a) for a, b in pairwise(sizes))
        growth, growth_at = max((times[b] / times[a] * a / b, b) for a, b in pairwise(sizes))
        print(
            f"{name:44}{f'{cliff:.2f}x at {cliff_at}':>30}{f'{growth:.2f}x at {growth_at}':>32}", flush=True
        )
        if options.verbose:
            print("   ", " ".join(f"{size}:{us:.1f}" for size, us in times.items()))


if __name__ == "__main__":
    main()
