"""The place where SGLang finds a hook's target, and the calls that pass through it."""

import copy
import functools
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from sglk_sglang._refusal import Refusal
from sglk_sglang._sglang import Function, is_method, log, replace_function, sglang

_REQUIRED = inspect.Parameter.empty


def with_parts(layer: Any, **parts: Any) -> Any:
    """A shallow copy of the layer, with other values for those attributes."""
    twin = copy.copy(layer)
    vars(twin).update(parts)
    return twin


class Seam:
    """A function of SGLang, or a method of one layer."""

    def __init__(self, target: str, layer: Any) -> None:
        self._target, self._layer, self._name = target, layer, target.rpartition(".")[2]
        # SGLang's fused operators keep the method that they chose for the platform.
        if is_method(target) and hasattr(layer, "_forward_method"):
            self._name = "_forward_method"

    def current(self) -> Function:
        if not is_method(self._target):
            function: Function = sglang(self._target)
            return function
        method: Function = getattr(self._layer, self._name) or self._layer._resolve_forward_method()
        return method

    def original(self) -> Function:
        """SGLang's own, though another hook or model may have bound it."""
        current = self.current()
        return getattr(current, "sglk_original", current)

    def bind(self, run: Function, title: str, is_traceable: bool) -> None:
        """What `run` refuses goes to whatever was there before."""
        before = self.current()
        parameters = Parameters(before, run)

        @functools.wraps(before)
        def bound(*args: Any, **kwargs: Any) -> Any:
            is_compiling = torch.compiler.is_compiling()
            if is_traceable or not is_compiling:
                try:
                    return run(**parameters.ours(args, kwargs))
                except Refusal as refusal:
                    if not is_compiling and title not in _reported:
                        _reported.add(title)
                        log.info("sglk passes some calls of %s on: %s", title, refusal)
            return before(*args, **kwargs)

        bound.sglk_original = self.original()  # type: ignore[attr-defined]
        if is_method(self._target):
            setattr(self._layer, self._name, bound)
        else:
            replace_function(before, bound)


_reported: set[str] = set()


class Parameters:
    """Matches the parameters of SGLang's function with a hook's, by name."""

    def __init__(self, theirs: Function, ours: Function) -> None:
        named = [
            each
            for each in inspect.signature(theirs).parameters.values()
            if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        ]
        self._their_defaults = {each.name: each.default for each in named}
        self._positional = [each.name for each in named if each.kind != each.KEYWORD_ONLY]
        self._our_defaults = _defaults_of(ours)
        self._shared_defaults = {
            name: default
            for name, default in self._their_defaults.items()
            if name in self._our_defaults and default is not _REQUIRED
        }

    def missing(self) -> list[str]:
        """What the hook needs, and SGLang's function does not have."""
        return [
            name
            for name, default in self._our_defaults.items()
            if default is _REQUIRED and name not in self._their_defaults
        ]

    def ours(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The hook's arguments for a call. One that it does not know must be at its default, or None."""
        if len(args) > len(self._positional):
            raise Refusal("it has more arguments than we know")
        known = dict(self._shared_defaults)
        for name, value in (*zip(self._positional, args), *kwargs.items()):
            if name in self._our_defaults:
                known[name] = value
            elif not _is_default(value, self._their_defaults.get(name, _REQUIRED)):
                raise Refusal(f"`{name}` is set")
        return known

    def theirs(self, kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """SGLang's arguments for a trial."""
        return {name: None for name, default in self._their_defaults.items() if default is _REQUIRED} | dict(
            kwargs
        )


def _defaults_of(function: Function) -> dict[str, Any]:
    return {name: each.default for name, each in inspect.signature(function).parameters.items()}


def _is_default(value: Any, default: Any) -> bool:
    if default is _REQUIRED:
        return value is None
    return value is default or (type(value) is type(default) and value == default)
