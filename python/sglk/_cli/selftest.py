import textwrap
import time
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch

import sgl_kernel  # noqa: F401  (registers the operators)
from sglk._cases import FAMILY_NAMES, family
from sglk._cli.arguments import use_only
from sglk._cli.device import choose_device
from sglk._cli.output import Report
from sglk._core.loader import runtime
from sglk._core.words import choose_families
from sglk._ranks.across_gpus import check_across

_ACROSS_GPUS = "allreduce across GPUs"


class _Outcome(NamedTuple):
    family: str
    passed: bool
    seconds: float
    error: str | None
    skipped: str | None = None  # the reason


def run(options: Namespace) -> Report:
    families = choose_families(options.families, FAMILY_NAMES)
    use_only(options.cache_dir)
    device, description = choose_device(options.gpu)
    checks: dict[str, Callable[[], None]] = {name: partial(_check_family, name, device) for name in families}
    gpus = torch.cuda.device_count() if device.type == "cuda" and options.gpu is None else 1
    if "allreduce" in checks and gpus > 1:
        checks[_ACROSS_GPUS] = partial(check_across, [torch.device("cuda", index) for index in range(gpus)])

    outcomes = []
    for name, check in checks.items():
        obstacle = _obstacle(name, device)
        outcomes.append(_Outcome(name, True, 0, None, obstacle) if obstacle else _timed(name, check))
        if not options.json:  # at once, so that a GPU fault that ends the process can be placed
            print(_line(outcomes[-1], max(map(len, checks))), flush=True)

    failed = [outcome.family for outcome in outcomes if not outcome.passed]
    others = " other" if any(outcome.skipped for outcome in outcomes) else ""
    verdict = f"FAILED: {', '.join(failed)}" if failed else f"Every{others} family passed"
    return Report(
        {
            "device": description,
            "passed": not failed,
            "families": [outcome._asdict() for outcome in outcomes],
        },
        [f"{verdict} on {description}"],
        succeeded=not failed,
    )


def _obstacle(name: str, device: torch.device) -> str | None:
    if name.startswith("allreduce"):
        return runtime.all_reduce_obstacle(device.index)
    target = runtime.target_of(device.index)
    return None if family(name).runs_on(target) else f"{target.name} has no matrix instructions"


def _check_family(name: str, device: torch.device) -> None:
    torch.manual_seed(0)
    family(name).check(device)
    if device.type == "cuda":
        torch.cuda.synchronize(device)


def _timed(name: str, check: Callable[[], None]) -> _Outcome:
    start, failure = time.monotonic(), None
    try:
        check()
    except Exception as error:  # one family's failure must not hide the others' verdicts
        failure = f"{type(error).__name__}: {error}"
    return _Outcome(name, failure is None, round(time.monotonic() - start, 2), failure)


def _line(outcome: _Outcome, width: int) -> str:
    verdict = "skipped" if outcome.skipped else "passed" if outcome.passed else "FAILED"
    line, reason = (
        f"{outcome.family:{width}}  {verdict:7} {outcome.seconds:5.1f} s",
        outcome.error or outcome.skipped,
    )
    return line if reason is None else f"{line}\n{textwrap.indent(reason, '    ')}"
