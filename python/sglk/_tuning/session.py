"""Chooses for many problems: from the cache, or else by timing, within a time limit."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import torch

from sglk._core.preload import load_side_by_side
from sglk._tuning.clock import Clock
from sglk._tuning.problem import Choice, Problem, Way
from sglk._tuning.search import NoisyClock, Search
from sglk._tuning.store import Store

SECONDS = 8
_MOST_NOISY_TRIES = 6


@dataclass
class Outcome:
    choices: dict[str, Choice] = field(default_factory=dict)  # by problem; the rule stands for the others
    timed: int = 0
    obstacle: str | None = None


def choose(problems: Sequence[Problem], store: Store, make_clock: Callable[[], Clock]) -> Outcome:
    """The most important problem comes first. Only what has been stored is chosen, so a restart agrees."""
    deadline, outcome = time.monotonic() + SECONDS, Outcome()
    outcome.choices = {each.name: choice for each in problems if (choice := store.find(each))}
    if missing := [each for each in problems if each.name not in outcome.choices]:
        try:
            _time_and_store(missing, store, make_clock(), deadline, outcome)
        except torch.OutOfMemoryError:
            outcome.obstacle = "too little GPU memory is free"
    return outcome


def _time_and_store(
    problems: Sequence[Problem], store: Store, clock: Clock, deadline: float, outcome: Outcome
) -> None:
    unloaded, noisy_tries = load_side_by_side(variants_of(problems), problems[0].gpu_index), 0
    for problem in problems:
        choice = None
        while choice is None and time.monotonic() < deadline:
            try:
                choice = Search(problem, clock, unloaded).choose()
                outcome.timed += 1
            except NoisyClock:
                noisy_tries += 1
                if noisy_tries > _MOST_NOISY_TRIES + outcome.timed // 4:
                    outcome.obstacle = "the GPU is busy"
                    return
        if choice is None:  # the rule is stored, or each restart would tune further and change the bits
            choice, outcome.obstacle = Choice(problem.rule), f"{SECONDS} s have passed"
        if not store.put(problem, choice):
            outcome.obstacle = "the cache cannot be written"
            return
        outcome.choices[problem.name] = choice


def variants_of(problems: Sequence[Problem]) -> set[str]:
    variants = set()
    for problem in problems:
        launches = problem.workload.draw()
        variants |= {each[0] for method in problem.methods for each in problem.plan_of(Way(method), launches)}
        problem.bind(problem.rule)
    return variants
