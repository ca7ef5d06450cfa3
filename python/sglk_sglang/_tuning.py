"""Tunes a model's products and attention, alike on all its ranks. See docs/tuning.md."""

import json
from collections.abc import Sequence
from importlib import metadata

import torch

from sglk._core.loader import runtime
from sglk._tuning import session, store
from sglk._tuning.clock import GraphClock
from sglk._tuning.problem import Problem, Workload
from sglk_sglang._model import Model
from sglk_sglang._ranks import from_first_rank
from sglk_sglang._table import Row

make_clock = GraphClock


def obstacle_to_tuning(model: Model) -> str | None:
    if runtime.environment_text("SGLK_TUNE") and not runtime.environment_flag("SGLK_TUNE"):
        return "SGLK_TUNE is off"
    if model.is_deterministic:
        return "deterministic mode is on"
    return "the simulator has no clock" if model.gpu_index is None and make_clock is GraphClock else None


def tune(workloads: Sequence[tuple[int, Workload]], model: Model) -> Row:
    if not workloads:
        return Row("tuning")
    if obstacle := obstacle_to_tuning(model):
        return Row("tuning", remark=f"none: {obstacle}")
    try:
        problems = [Problem(each, model.gpu_index) for _, each in sorted(workloads, key=lambda pair: pair[0])]
    except torch.OutOfMemoryError:
        problems = []
    # Kinds of layer may pose the same problem.
    distinct = list({each.name: each for each in problems}.values())
    outcome = session.Outcome(obstacle=None if problems else "too little GPU memory is free")

    def choose() -> str:
        nonlocal outcome
        if distinct:
            machine = f"{store.describe_machine(model.gpu_index)}, SGLang {metadata.version('sglang')}"
            outcome = session.choose(distinct, store.Store(machine), make_clock)
        return json.dumps({name: store.encode(choice) for name, choice in outcome.choices.items()})

    payloads, gains = json.loads(from_first_rank(choose) or "{}"), {}
    for problem in problems:
        choice = store.decode(payloads.get(problem.name, ""))
        problem.bind(choice.way if choice else problem.rule)
        if choice and choice.way != problem.rule:
            gains[problem.name] = choice.speed_up

    remark = f"{len(gains)} of {len(distinct)} calls beat the rule"
    remark += f", by up to {max(gains.values()):.2f}x" if gains else ""
    remark += f"; {outcome.timed} were timed now" + (
        f", until {outcome.obstacle}" if outcome.obstacle else ""
    )
    return Row("tuning", remark=remark)
