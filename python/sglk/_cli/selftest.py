"""The one command that imports PyTorch."""

import importlib
import pkgutil
import textwrap
import time
from argparse import Namespace
from typing import TYPE_CHECKING, NamedTuple

from sglk import _selftest
from sglk._cli.arguments import use_only
from sglk._cli.output import Report

if TYPE_CHECKING:
    import torch


class _Outcome(NamedTuple):
    family: str
    passed: bool
    seconds: float
    error: str | None


def run(options: Namespace) -> Report:
    families = _choose_families(options.families)
    use_only(options.cache_dir)
    device, description = _choose_device(options.gpu)

    outcomes = []
    for family in families:
        outcomes.append(_check(family, device))
        if not options.json:  # at once, so that a GPU fault that ends the process can be placed
            print(_line(outcomes[-1], max(map(len, families))), flush=True)

    failed = [outcome.family for outcome in outcomes if not outcome.passed]
    verdict = f"FAILED: {', '.join(failed)}" if failed else "Every family passed"
    return Report(
        {
            "device": description,
            "passed": not failed,
            "families": [outcome._asdict() for outcome in outcomes],
        },
        [f"{verdict} on {description}"],
        succeeded=not failed,
    )


def _choose_families(chosen: list[str]) -> list[str]:
    families = [module.name for module in pkgutil.iter_modules(_selftest.__path__) if module.name[0] != "_"]
    if unknown := [name for name in chosen if name not in families]:
        raise ValueError(f"no family is named {', '.join(unknown)}. There are {', '.join(families)}")
    return list(dict.fromkeys(chosen)) or families


def _choose_device(index: int | None) -> tuple["torch.device", str]:
    import torch

    from sglk._gpus import simulated_gpu

    if index is None and (simulated := simulated_gpu()):
        return torch.device("cpu"), f"the simulator, posing as {simulated.target}"
    if not torch.cuda.is_available():
        raise RuntimeError(
            f"PyTorch {torch.__version__} sees no GPU. `sglk info` may say why; "
            "to test on the simulator instead, set SGLK_SIMULATE=gfx942"
        )
    index = index or 0
    if not 0 <= index < torch.cuda.device_count():
        raise ValueError(f"there is no GPU {index}: PyTorch sees {torch.cuda.device_count()}")
    torch.cuda.set_device(index)
    return torch.device("cuda", index), f"GPU {index}, {torch.cuda.get_device_name(index)}"


def _check(family: str, device: "torch.device") -> _Outcome:
    import torch

    torch.manual_seed(0)
    start = time.monotonic()
    failure = None
    try:
        importlib.import_module(f"{_selftest.__name__}.{family}").check(device)
        if device.type == "cuda":
            torch.cuda.synchronize(device)
    except Exception as error:  # one family's failure must not hide the others' verdicts
        failure = f"{type(error).__name__}: {error}"
    return _Outcome(family, failure is None, round(time.monotonic() - start, 2), failure)


def _line(outcome: _Outcome, width: int) -> str:
    line = f"{outcome.family:{width}}  {'passed' if outcome.passed else 'FAILED'}  {outcome.seconds:5.1f} s"
    return line if outcome.error is None else f"{line}\n{textwrap.indent(outcome.error, '    ')}"
