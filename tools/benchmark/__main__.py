"""Times `torch.ops.sgl_kernel` against the GPU's limits, upstream's package and torch.compile."""

import argparse
import math
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import torch
from tools.benchmark import results
from tools.benchmark.results import Result
from tools.benchmark.timing import Limits, device_us, host_us, input_sets, launch_of
from tools.benchmark.workloads import WORKLOADS, Call

import sgl_kernel  # noqa: F401  (registers the operators)

HERE = Path(__file__).parent


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m tools.benchmark", description=__doc__)
    parser.add_argument("only", nargs="*", help="run the workloads whose name contains one of these")
    parser.add_argument("--runs", type=int, default=3, help="report the median of this many (default: 3)")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--upstream-python", help="a Python with another sgl_kernel, to be timed as upstream")
    parser.add_argument("--csv", type=Path, help="also write the figures here")
    parser.add_argument("--chart", type=Path, help="also draw them here; needs matplotlib")
    options = parser.parse_args()
    options.names = [name for name in WORKLOADS if any(part in name for part in options.only or [""])]
    if not options.names:
        parser.error(f"no workload's name contains that; they are:\n{os.linesep.join(WORKLOADS)}")
    if options.runs < 1:
        parser.error("--runs must be at least 1")
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU, and the simulator does not model time")
    return options


def recorded_upstream() -> list[Result]:
    card = torch.cuda.get_device_name().lower()
    tables = [table for table in HERE.glob("upstream-*.csv") if table.stem.removeprefix("upstream-") in card]
    return results.read(tables[0]) if tables else []


def time_in_child(python: str, options: argparse.Namespace) -> list[Result]:
    """Two packages cannot register the same operators in one process."""
    print(f"Timing the sgl_kernel of {python}", flush=True)
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    with tempfile.NamedTemporaryFile() as table:
        arguments = (*options.only, "--no-compile", f"--runs={options.runs}", f"--csv={table.name}")
        command = (python, "-m", "tools.benchmark", *arguments)
        subprocess.run(command, cwd=HERE.parents[1], env=environment, stdout=subprocess.DEVNULL, check=True)
        return results.read(Path(table.name))


def time_operator(calls: list[Call], runs: int) -> float:
    try:
        return statistics.median(device_us([launch_of(call) for call in calls]) for _ in range(runs))
    except (AttributeError, RuntimeError) as error:  # another package may lack an operator, or refuse a shape
        print(f"{calls[0].op} failed: {error}", file=sys.stderr)
        return math.nan


def time_formula(calls: list[Call]) -> float:
    from tools.benchmark.formulas import compiled_formula  # needs sglk, which a child process lacks

    formula = compiled_formula(calls[0].op)
    return device_us([partial(formula, *call.args) for call in calls]) if formula else math.nan


def report_host_time() -> None:
    call = WORKLOADS["activation/silu_and_mul/1/14336"]()
    ours = host_us(launch_of(call))
    builtin = host_us(partial(torch.ops.aten.neg.out, call.args[0], out=call.args[0]))
    print(f"\nHost time of an eager call: {ours:.2f} us, {ours / builtin:.2f}x aten.neg's {builtin:.2f} us")


def main() -> None:
    options = parse_options()
    upstream = (
        time_in_child(options.upstream_python, options) if options.upstream_python else recorded_upstream()
    )
    upstream_us = {result.workload: result.us for result in upstream}
    card, limits = torch.cuda.get_device_name(), Limits.measure()
    print(f"{card}, PyTorch {torch.__version__}: {limits}\n\n{results.WORKLOAD_HEADER}")

    found = []
    for name in options.names:
        calls = input_sets(WORKLOADS[name])
        us = time_operator(calls, options.runs)
        compiled_us = math.nan if options.no_compile else time_formula(calls)
        found.append(
            Result(name, us, limits.floor_us(calls[0]), upstream_us.get(name, math.nan), compiled_us)
        )
        print(results.workload_row(found[-1]), flush=True)

    print("\n" + results.summary(found))
    report_host_time()
    if options.csv:
        results.write(found, options.csv)
    if options.chart:
        results.draw(found, card, options.chart)


if __name__ == "__main__":
    main()
