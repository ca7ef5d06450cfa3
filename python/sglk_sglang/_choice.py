"""Chooses for each layer between a hook and SGLang's own code, once, before any graph is captured."""

import contextlib
import inspect
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sglk._core.preload import load_side_by_side
from sglk_sglang._agreement import Disagreement
from sglk_sglang._hook import Hook
from sglk_sglang._model import Model
from sglk_sglang._obstacles import misfit, unwanted
from sglk_sglang._ranks import failures_of_all_ranks
from sglk_sglang._refusal import Refusal
from sglk_sglang._seam import Seam
from sglk_sglang._self_check import SelfCheck, undisturbed
from sglk_sglang._settings import Settings
from sglk_sglang._sglang import is_method, log
from sglk_sglang._table import Row, report
from sglk_sglang._trial import Sides
from sglk_sglang._tuning import tune
from sglk_sglang.hooks import HOOKS
from sglk_sglang.packing import packed_workloads, rows_of_packed_layers


@dataclass
class _Choice:
    """One hook's part in a model."""

    hook: type[Hook]
    row: Row
    by_key: dict[Hashable, list[Hook]] = field(default_factory=dict)  # the layers that it would serve
    checks: dict[Hashable, SelfCheck] = field(default_factory=dict)

    def fail(self, reason: str) -> None:
        """Something is wrong that should not be, so none of its layers is trusted."""
        self.row.left, self.row.is_loss = [reason], True
        self.by_key, self.checks = {}, {}

    @contextlib.contextmanager
    def step(self, key: Hashable = None) -> Iterator[None]:
        try:
            yield
        except Refusal as refusal:
            self.row.left += [str(refusal)] * len(self.by_key.pop(key, [None]))
            self.checks.pop(key, None)
        except Disagreement as disagreement:
            self.fail(f"the self-check failed: {disagreement}")
        except Exception as error:  # another release may raise anything, and nothing has been bound yet
            log.debug("sglk could not check %s", self.hook.title, exc_info=True)
            self.fail(f"it could not be checked ({type(error).__name__}: {error})")


def prepare_to_load(runner: Any, settings: Settings) -> None:
    model = Model(runner, settings)
    for hook in HOOKS:
        has_work = inspect.getattr_static(hook, "before_loading") is not vars(Hook)["before_loading"]
        if has_work and not _obstacle(hook, model) and not misfit(hook):
            hook.before_loading(model)


def serve(runner: Any, settings: Settings) -> None:
    model = Model(runner, settings)
    choices = [_Choice(hook, Row(hook.title)) for hook in HOOKS]
    for choice in choices:
        with choice.step():
            _ask_each_layer(choice, model)
    _check(choices, model)
    _agree(choices, model)
    tuning = _tune(choices, model)
    for choice in choices:
        _bind(choice)
    report(
        type(runner.model).__name__,
        [*rows_of_packed_layers(model), *(choice.row for choice in choices), tuning],
    )


def _obstacle(hook: type[Hook], model: Model) -> str | None:
    if model.is_deterministic and not hook.is_exact:
        return "deterministic mode is on"
    return unwanted(hook, model.settings)


def _ask_each_layer(choice: _Choice, model: Model) -> None:
    if not (layers := choice.hook.layers(model)):
        return
    if reason := _obstacle(choice.hook, model):
        raise Refusal(reason)
    if reason := misfit(choice.hook):
        choice.fail(reason)
        return
    for layer in layers:
        try:
            hook = choice.hook(layer, model)
        except Refusal as refusal:
            choice.row.left.append(str(refusal))
        else:
            choice.by_key.setdefault(hook.key(), []).append(hook)


def _check(choices: list[_Choice], model: Model) -> None:
    with undisturbed(model):
        for choice, key in _each_key(choices):
            with choice.step(key):
                hook = choice.by_key[key][0]
                choice.checks[key] = SelfCheck(partial(hook.trials, _sides_of(hook)), choice.checks.values())
        variants = {name for choice in choices for check in choice.checks.values() for name in check.variants}
        load_side_by_side(variants, model.gpu_index)
        for choice, key in _each_key(choices):
            with choice.step(key):
                choice.checks[key].judge()


def _sides_of(hook: Hook) -> Sides:
    return Sides(Seam(hook.target, hook.layer).original(), hook)


def _tune(choices: list[_Choice], model: Model) -> Row:
    workloads = list(packed_workloads(model))
    for choice, key in _each_key(choices):
        first, *_ = alike = choice.by_key[key]
        workloads += first.workloads(_sides_of(first), alike)
    with undisturbed(model):
        row = tune(workloads, model)
    for choice, key in _each_key(choices):
        with choice.step(key):
            choice.by_key[key][0].expect_gain()
    return row


def _each_key(choices: list[_Choice]) -> Iterator[tuple[_Choice, Hashable]]:
    """Skips those that are dropped on the way."""
    return ((choice, key) for choice in choices for key in list(choice.by_key) if key in choice.by_key)


def _agree(choices: list[_Choice], model: Model) -> None:
    failures = failures_of_all_ranks(
        model.runner,
        {choice.hook.title: choice.row.left[0] for choice in choices if choice.row.is_loss},
        [choice.hook.title for choice in choices],
    )
    for choice in choices:
        if choice.by_key and choice.hook.title in failures:
            choice.fail(failures[choice.hook.title])


def _bind(choice: _Choice) -> None:
    for alike in choice.by_key.values():
        choice.row.served += len(alike)
        # All layers share a function, so one hook of each kind is bound to it.
        for hook in alike if is_method(choice.hook.target) else alike[:1]:
            Seam(hook.target, hook.layer).bind(hook.run, hook.title, hook.is_traceable)
