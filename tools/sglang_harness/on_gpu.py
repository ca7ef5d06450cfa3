"""Times SGLang on a GPU. An NVIDIA one takes SGLang's Radeon path."""

import collections
import json
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import triton

AMD_LAUNCH_OPTIONS = ("waves_per_eu", "matrix_instr_nonkdim", "kpack")
KINDS = {  # by kernel name; the first match wins
    "attention": "^sglk_(attend|merge_parts)|^_fwd_.*kernel|attention",
    "matmul": r"^sglk_(\w+_product|add_parts|add_choices|dequantize)"
    "|nvjet|Cijk_|gemm(?!a)|gemv|cublas|splitKreduce|fused_moe_kernel|matmul",
    "sglk": "^sglk_",
    "other": "",
}


def install() -> None:
    if torch.version.hip:
        return
    from tools.sglang_harness import radeon

    torch.cuda.init()
    radeon.pose(torch.cuda.get_device_properties(0))
    run = triton.JITFunction.run
    triton.JITFunction.run = lambda *args, **kw: run(
        *args, **{k: kw[k] for k in kw if k not in AMD_LAUNCH_OPTIONS}
    )

    # SGLang's own JIT picks the kernels that it would for hipcc, and builds them with nvcc.
    from sglang.kernels.jit.utils import arch
    from sglang.kernels.jit.utils.compile import cache, loader, toolchain

    for module in arch, cache, loader, toolchain:
        module.is_hip_runtime = lambda: False


def milliseconds(step: Callable[[], object], in_a_row: int, repeats: int) -> float:
    times = []
    for _ in range(repeats):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(in_a_row):
            step()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1000 / in_a_row)
    return round(statistics.median(times), 3)


def split(events: list[dict[str, Any]]) -> dict[str, object]:
    """GPU time and launches in a step, by kind and by kernel. Sampling is all that the sampler launches."""
    spans = [e for e in events if e.get("cat") == "user_annotation" and e["name"] == "sample"]
    calls = [e for e in events if e.get("cat") in ("cuda_runtime", "cuda_driver")]
    sampling = {
        e["args"]["correlation"] for e in calls if any(0 <= e["ts"] - s["ts"] <= s["dur"] for s in spans)
    }
    kinds, kernels = collections.defaultdict(list), collections.defaultdict(list)
    for event in events:
        if event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset"):
            kind = next(kind for kind, pattern in KINDS.items() if re.search(pattern, event["name"]))
            kind = "sampling" if event["args"]["correlation"] in sampling else kind
            kinds[kind].append(event["dur"])
            kernels[f"{kind}: {event['name'].replace('at::native::', '')[:110]}"].append(event["dur"])

    def totals(groups: dict[str, list[float]]) -> dict[str, object]:
        ranked = sorted(groups.items(), key=lambda item: -sum(item[1]))
        return {
            k: {"ms": round(sum(us) / 1000 / len(spans), 3), "launches": len(us) / len(spans)}
            for k, us in ranked
        }

    return {"split": totals(kinds), "kernels": totals(kernels)}


def measure(runner: Any, step: Callable[[], object]) -> dict[str, object]:
    times = {"waited_step_ms": milliseconds(step, 1, 15), "step_ms": milliseconds(step, 15, 3)}
    labelled = torch.profiler.record_function("sample")(runner.sample)
    with mock.patch.object(runner, "sample", labelled), torch.profiler.profile() as profile:
        milliseconds(step, 5, 1)
    with tempfile.TemporaryDirectory() as folder:
        profile.export_chrome_trace(f"{folder}/trace.json")
        events = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
    return {"gpu": torch.cuda.get_device_name(), **times, **split(events)}
