"""Reaches into SGLang by name. A path is under `sglang`, as in "srt.layers.sampler.Sampler.forward"."""

import functools
import logging
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

from sglk._core.import_hooks import after_import

Function = Callable[..., Any]

RUNNER = "srt.model_executor.model_runner.ModelRunner"

log = logging.getLogger("sglk")


def sglang(path: str) -> Any:
    return pkgutil.resolve_name(f"sglang.{path}")


def has(path: str) -> bool:
    try:
        sglang(path)
    except (ImportError, AttributeError):
        return False
    return True


def short_name(path: str) -> str:
    return ".".join(path.split(".")[-2:])


def is_a(thing: object, class_name: str) -> bool:
    """`isinstance` with no import, which also finds a class that a release has moved."""
    return any(each.__name__ == class_name for each in type(thing).__mro__)


def replace_function(old: Function, new: Function) -> None:
    """Under each name that a module of SGLang has for it."""
    for name, module in list(sys.modules.items()):
        if name.startswith("sglang.") and module is not None:
            names = vars(module)
            names.update({alias: new for alias, value in names.items() if value is old})


def is_method(path: str) -> bool:
    return path.split(".")[-2][0].isupper()


def wrap(path: str, around: Function) -> None:
    """Has a function, or a plain method of a class, call `around(original, *args, **kwargs)`."""
    original = sglang(path)

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    if is_method(path):
        owner, _, name = path.rpartition(".")
        setattr(sglang(owner), name, wrapped)
    else:
        replace_function(original, wrapped)


def wrap_on_import(path: str, around: Function, or_else: str | None) -> None:
    """`or_else` says what users lose if this release has no such function, unless SGLang would tell them."""

    def wrap_or_warn() -> None:
        if has(path):
            wrap(path, around)
        elif or_else:
            log.warning("sglk: this release of SGLang has no %s, so %s", short_name(path), or_else)

    after_import(f"sglang.{path.rsplit('.', 2 if is_method(path) else 1)[0]}", wrap_or_warn)


def after_loading(change: Callable[[Any], None], or_else: str) -> None:
    """`change` gets each model once its weights are loaded, before any is packed or hooked."""

    def load_model(original: Function, runner: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(runner, *args, **kwargs)
        change(runner.model)
        return result

    wrap_on_import(f"{RUNNER}.load_model", load_model, or_else)
