"""What tuning would choose for a workload, and what it has chosen for this machine's servers."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from sglk._cases._case import Call
from sglk._core.inventory import State, examine, stored_tunings
from sglk._core.loader import runtime
from sglk._tuning import store
from sglk._tuning.clock import GraphClock
from sglk._tuning.problem import Choice, Launches, Problem, Workload
from sglk._tuning.search import NoisyClock, Search

Finding = dict[str, Any]


def _finding(problem: str, choice: Choice) -> Finding:
    return {"problem": problem, **choice.way._asdict(), "speed_up": choice.speed_up}


def _launch(call: Call, input: Tensor) -> Tensor:
    """Every operator that can be tuned takes its result first, and its input next."""
    out = torch.empty_like(call.args[0])
    call.operator(out, input, *call.args[2:])
    return out


def tune(calls: Sequence[Call]) -> Finding | None:
    """None if there is only one way, or the GPU is busy. Nothing is stored, and the rule stays."""
    if not runtime.rehearse(calls[0].run)[1]:
        return None

    def draw() -> Launches:
        input = torch.randn_like(calls[0].args[1])
        return Launches([partial(_launch, call, input) for call in calls])

    problem = Problem(Workload(draw), calls[0].args[0].device.index)
    try:
        return _finding(problem.name, Search(problem, GraphClock()).choose()) | {"rule": problem.rule.method}
    except NoisyClock:
        return None


def stored_findings(cache_dir: Path | None, target: str) -> list[Finding]:
    findings = []
    for file in stored_tunings(cache_dir, [target]):
        state, payload = examine(file)
        if state is State.USABLE and (choice := store.decode(payload)):
            findings.append(_finding(file.variant.removeprefix(runtime.TUNING_PREFIX), choice))
    return findings
