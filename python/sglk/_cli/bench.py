import dataclasses
import statistics
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import torch

import sgl_kernel
from sglk._bench.constants import current_constants
from sglk._bench.sweeps import all_sweeps, time_sweep
from sglk._bench.timing import Limits, eager_call_us
from sglk._bench.tuning import stored_findings
from sglk._bench.workloads import Timing, all_workloads, matching, time_workload
from sglk._cases import FAMILY_NAMES, family
from sglk._cli.arguments import use_only
from sglk._cli.device import choose_gpu
from sglk._cli.output import Report, table, tell
from sglk._cli.progress import Progress
from sglk._core.loader import runtime

_Result = TypeVar("_Result")


def run(options: Namespace) -> Report:
    everything = {each.name: each for each in (all_sweeps() if options.sweeps else all_workloads())}
    chosen = {name: everything[name] for name in matching(list(everything), options.names)}
    use_only(options.cache_dir)
    device, _ = choose_gpu(options.gpu, "; the simulator does not model time")
    target = runtime.target_of(device.index)
    absent = [case for each in map(family, FAMILY_NAMES) if not each.runs_on(target) for case in each.cases]
    chosen = {name: each for name, each in chosen.items() if each.case not in absent}
    machine = _describe(device)
    data, lines = (_sweep if options.sweeps else _time)(chosen, options)
    stored = stored_findings(options.cache_dir, target.name)
    return Report(
        {"machine": machine, **data, "stored_tunings": stored},
        [", ".join(f"{k} {v}" for k, v in machine.items()), *lines],
    )


def _describe(device: torch.device) -> dict[str, object]:
    """Nothing here identifies the machine or its user."""
    gpu = torch.cuda.get_device_properties(device)
    return {
        "gpu": gpu.name,
        "architecture": gpu.gcnArchName if torch.version.hip else f"sm_{gpu.major}{gpu.minor}",
        "compute_units": gpu.multi_processor_count,
        "pytorch": str(torch.__version__),
        "sglk": sgl_kernel.__version__,
    }


def time_each(chosen: Mapping[str, Any], time: Callable[[Any], _Result]) -> tuple[list[_Result], list[str]]:
    """The results, and the names of those that did not fit in memory."""
    results, skipped, progress = [], [], Progress("timing", "timed")
    try:
        for done, (name, each) in enumerate(chosen.items()):
            progress.show(done, len(chosen))
            try:
                results.append(time(each))
            except torch.OutOfMemoryError:
                skipped.append(name)
            torch.cuda.empty_cache()
        progress.show(len(chosen), len(chosen))
    finally:
        progress.close()
    if skipped:
        tell(f"skipped for lack of GPU memory: {', '.join(skipped)}")
    return results, skipped


def _figures(*numbers: float | None) -> Sequence[object]:
    return ["" if number is None else f"{number:10.2f}" for number in numbers]


def _advice(timings: Sequence[Timing]) -> list[str]:
    """What each change of a constant that helped some workload did to all that it moved."""
    effects: dict[str, dict[str, float]] = {}
    for timing in timings:
        for name, value, tried, speed_up in timing.changes:
            effects.setdefault(f"{name} = {tried}, not {value}", {})[timing.workload] = speed_up
    lines = [
        f"With {change}: " + ", ".join(f"{name} {speed_up:.2f}x" for name, speed_up in moved.items())
        for change, moved in effects.items()
        if max(moved.values()) > 1
    ]
    return lines or ["No workload gained from halving or doubling a constant"]


def _time(chosen: Mapping[str, Any], options: Namespace) -> tuple[dict[str, object], list[str]]:
    limits = Limits.measure()
    time = partial(time_workload, limits=limits, runs=options.runs, compiled=options.compile)
    timings, skipped = time_each(chosen, time)
    formula = "compiled" if options.compile else "eager"
    titles = ["workload", *(f"{title:>10}" for title in ("us", "floor", formula, "over floor", "speed-up"))]
    rows = [
        [
            t.workload,
            *_figures(
                t.us, t.floor_us, t.formula_us, t.us / t.floor_us, t.formula_us and t.formula_us / t.us
            ),
        ]
        for t in timings
    ]
    lines = [str(limits), "", *table([titles, *rows])]
    if timings:
        over_floor = statistics.geometric_mean(timing.us / timing.floor_us for timing in timings)
        lines += ["", f"Geometric mean: {over_floor:.2f} times the floor"]
    lines += _advice(timings)
    lines += [
        f"Tuning gains {t.tuning['speed_up']:.2f}x on {t.workload}, with {t.tuning['method']}"
        for t in timings
        if t.tuning and t.tuning["speed_up"] > 1
    ]
    ours, builtin = eager_call_us()
    lines.append(f"An eager call takes the host {ours:.2f} us, {ours / builtin:.2f} times what aten.neg does")
    return {
        "limits": dataclasses.asdict(limits),
        "host_us": {"silu_and_mul": ours, "aten.neg": builtin},
        "formula": formula,
        "constants": current_constants(),
        "workloads": [t._asdict() | {"changes": [each._asdict() for each in t.changes]} for t in timings],
        "skipped": skipped,
    }, lines


def _sweep(chosen: Mapping[str, Any], _: Namespace) -> tuple[dict[str, object], list[str]]:
    sweeps, skipped = time_each(chosen, time_sweep)
    rows = [[s.sweep, f"{s[1]:.2f}x at {s[2]}", f"{s[3]:.2f}x at {s[4]}"] for s in sweeps]
    lines = table([["sweep", "worst over the next size", "worst growth over the work"], *rows])
    return {"sweeps": [sweep._asdict() for sweep in sweeps], "skipped": skipped}, ["", *lines]
