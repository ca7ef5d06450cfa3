"""Measures prewarming, cache hits, first calls and importing, on two cores.

Run it with a Python that has sglk and PyTorch. Calls go to the simulator if SGLK_SIMULATE is set, and to the
first GPU if not. Each measurement gets a new process. It prints the table of docs/deployment.md.
"""

import argparse
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import TypeVar

Result = TypeVar("Result")

REPEATS = 5


def in_new_process(measure: Callable[..., Result], *arguments: object) -> Result:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def seconds(action: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def sglk(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "sglk", *map(str, arguments)], check=True, capture_output=True)


def gpu_index() -> int | None:
    return None if os.environ.get("SGLK_SIMULATE") else 0


def start_device() -> None:
    from sglk._core.loader import runtime

    runtime.testing.pose_as(gpu_index(), None, None)


def disk_hit(target: str, entries: int, baked: Path, folder: Path) -> float:
    """The median over real entries, in a folder that is padded with entries of other keys."""
    from sglk._core.loader import runtime

    folder.mkdir()
    real = [Path(shutil.copy(path, folder)) for path in sorted(baked.iterdir())[:100]]
    for number in range(entries - len(real)):
        os.link(real[number % len(real)], folder / f"{target}.padding.{number:016x}.sglk")
    variants = [runtime.read_entry(path)[0]["variant"] for path in real]
    os.environ |= {"SGLK_CACHE_DIR": str(folder), "SGLK_NO_COMPILE": "1"}
    return median(seconds(runtime.testing.code_object, variant, target) for variant in variants)


def warm_first_call() -> float:
    """Its time over the second call's. Opening the compiler counts, and starting the device does not."""
    import torch

    import sgl_kernel
    from sglk._core.gpus import uses_amd
    from sglk._core.loader import runtime

    os.environ["SGLK_NO_COMPILE"] = "1"
    input = torch.ones(4, 256, dtype=torch.bfloat16, device="cpu" if gpu_index() is None else "cuda")
    opening = seconds(runtime.compiler, uses_amd())
    start_device()
    first, second = (seconds(sgl_kernel.silu_and_mul, input) for _ in range(2))
    return opening + first - second


def cold_first_calls(folder: Path) -> dict[str, float]:
    """For each variant: compiling, storing and loading."""
    import sgl_kernel  # noqa: F401
    from sglk._core.loader import runtime

    os.environ["SGLK_CACHE_DIR"] = str(folder)
    start_device()
    variants = runtime.catalogue(runtime.target_of(gpu_index()).name)
    return {each.name: seconds(runtime.load_variant, gpu_index(), each.name) for each in variants}


def resident() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def very_first_call(folder: Path) -> float:
    """With an empty cache. Starting the compiler's process counts, and starting the device does not."""
    import torch

    import sgl_kernel

    os.environ["SGLK_CACHE_DIR"] = str(folder)
    input = torch.ones(4, 256, dtype=torch.bfloat16, device="cpu" if gpu_index() is None else "cuda")
    start_device()
    return seconds(sgl_kernel.silu_and_mul, input)


def first_compile_memory(target: str, folder: Path) -> int:
    """The resident bytes that it adds to the server. The simulator, which loads LLVM, is left out."""
    import sgl_kernel  # noqa: F401
    from sglk._core.loader import runtime

    os.environ["SGLK_CACHE_DIR"] = str(folder)
    before = resident()
    runtime.testing.code_object(runtime.catalogue(target)[0].name, target)
    return resident() - before


def importing() -> tuple[float, int]:
    """The time and the resident bytes that `import sgl_kernel` adds to `import torch`."""
    import torch  # noqa: F401

    before = resident()
    return seconds(__import__, "sgl_kernel"), resident() - before


def measure(root: Path) -> list[tuple[str, str, str]]:
    from sglk._core.architectures import choose_targets

    target = choose_targets(None)[0]
    baked = root / "two jobs"
    os.environ["SGLK_CACHE_DIR"] = str(baked)
    prewarm = ("prewarm", "--arch", target)
    one_job = seconds(sglk, *prewarm, "--jobs", 1, "--cache-dir", root / "one job")
    two_jobs = seconds(sglk, *prewarm, "--jobs", 2)
    again = median(seconds(sglk, *prewarm) for _ in range(REPEATS))
    few, many = (in_new_process(disk_hit, target, count, baked, root / str(count)) for count in (100, 10_000))
    warm = median(in_new_process(warm_first_call) for _ in range(REPEATS))
    cold = in_new_process(cold_first_calls, root / "cold")
    first = median(in_new_process(very_first_call, root / f"first {n}") for n in range(REPEATS))
    compile_bytes = in_new_process(first_compile_memory, target, root / "memory")
    slowest = max(cold, key=cold.__getitem__)
    import_seconds, import_bytes = map(median, zip(*(in_new_process(importing) for _ in range(REPEATS))))
    return [
        (f"Prewarming {target} ({len(cold)} variants) with two jobs", f"{two_jobs:.1f} s", "60 s"),
        ("Speed of two jobs over one", f"{one_job / two_jobs:.2f}x", "at least 1.6x"),
        ("Prewarming again", f"{again:.2f} s", "1 s"),
        ("A disk hit among 100 entries", f"{few * 1e3:.2f} ms", "2 ms"),
        ("A disk hit among 10,000 entries", f"{many * 1e3:.2f} ms", "2 ms"),
        ("A first call from a warm cache, over the second", f"{warm * 1e3:.0f} ms", "50 ms"),
        ("A cold first call: the median variant", f"{median(cold.values()):.2f} s", "0.2 s"),
        (f"A cold first call: the slowest, `{slowest}`", f"{cold[slowest]:.2f} s", "1.5 s"),
        ("A process's very first call, from an empty cache", f"{first:.2f} s", "0.5 s"),
        ("The server's memory that its first compile adds", f"{compile_bytes / 1e6:.1f} MB", "10 MB"),
        ("`import sgl_kernel` after `import torch`: time", f"{import_seconds * 1e3:.0f} ms", "50 ms"),
        ("`import sgl_kernel` after `import torch`: memory", f"{import_bytes / 1e6:.1f} MB", "10 MB"),
    ]


def main() -> None:
    argparse.ArgumentParser(prog="python -m tools.benchmark.startup", description=__doc__).parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    os.environ |= {"SGLK_NO_COMPILE": "0", "SGLK_READONLY_CACHE_DIRS": ""}
    with tempfile.TemporaryDirectory() as root:
        rows = measure(Path(root))
    for row in [("What", "Measured", "Budget"), ("---", "---:", "---:"), *rows]:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
