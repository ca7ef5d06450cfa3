"""Acts when a module is imported, and does not import it."""

import sys
from collections import defaultdict
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_before: defaultdict[str, list[Callable[[ModuleType], None]]] = defaultdict(list)
_after: defaultdict[str, list[Callable[[], None]]] = defaultdict(list)


class _Watcher:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _before or name in _after else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_act(module: ModuleType) -> None:
            for prepare in _before[name]:
                prepare(module)
            execute(module)
            for action in _after.pop(name, ()):
                action()

        spec.loader.exec_module = execute_and_act  # type: ignore[method-assign]
        return spec


def _watch() -> None:
    if _Watcher not in sys.meta_path:
        sys.meta_path.insert(0, _Watcher)


def before_import(name: str, prepare: Callable[[ModuleType], None]) -> None:
    """`prepare` gets the module while it is still empty."""
    _before[name].append(prepare)
    _watch()


def after_import(name: str, action: Callable[[], None]) -> None:
    """At once, if it has been imported."""
    if name in sys.modules:
        action()
    else:
        _after[name].append(action)
        _watch()
