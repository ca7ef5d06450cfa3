"""Acts when a module is imported, so that the plugin need not import it."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

Scope = Callable[[], AbstractContextManager[object]]


class _Watcher:
    def __init__(self) -> None:
        self.scopes: dict[str, list[Scope]] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self.scopes else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_in_scopes(module: ModuleType) -> None:
            with contextlib.ExitStack() as stack:
                for scope in reversed(self.scopes[name]):  # so that they end in the order given
                    stack.enter_context(scope())
                execute(module)

        spec.loader.exec_module = execute_in_scopes  # type: ignore[method-assign]
        return spec


_watcher = _Watcher()


def around_import(name: str, scope: Scope) -> None:
    """Has a package's module run inside `scope()`, unless it has run already."""
    _watcher.scopes.setdefault(name, []).append(scope)
    if _watcher not in sys.meta_path:
        sys.meta_path.insert(0, _watcher)


def after_import(name: str, action: Callable[[], None]) -> None:
    """At once, if it has been imported."""

    @contextlib.contextmanager
    def then_act() -> Iterator[None]:
        yield
        action()

    if name in sys.modules:
        action()
    else:
        around_import(name, then_act)
