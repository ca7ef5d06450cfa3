"""A few modules of SGLang import AITER though it is off. For them, that import waits until its first use.

Other modules try the import to learn whether AITER exists, so nothing here goes into `sys.modules`. This is
not in the plugin, because SGLang's workers import these modules, just after this package, before any plugin.
"""

import builtins
import functools
import pkgutil
from collections.abc import Sequence
from types import ModuleType, SimpleNamespace
from typing import Any

from sglk._core.import_hooks import before_import

_MODULES = (
    "quantization.quark_int4fp8_moe",
    "quantization.quark.schemes.quark_w4a4_mxfp4",
    "quantization.quark.schemes.quark_w4a4_mxfp4_moe",
    "rocm_linear_utils",
)


class _Deferred:
    def __init__(self, module: str, name: str) -> None:
        self._path = f"{module}:{name}"

    @functools.cached_property
    def _real(self) -> Any:
        try:
            return pkgutil.resolve_name(self._path)
        except ImportError as error:
            raise ImportError(
                f"this model needs {self._path}, and AITER cannot be imported ({error})"
            ) from None

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._real(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._real, name)


def _defer_in(module: ModuleType) -> None:
    def import_(
        name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] = (), level: int = 0
    ) -> Any:
        if fromlist and level == 0 and name.partition(".")[0] == "aiter":
            return SimpleNamespace(**{each: _Deferred(name, each) for each in fromlist})
        return builtins.__import__(name, globals, locals, fromlist, level)

    if not pkgutil.resolve_name("sglang.srt.environ:envs").SGLANG_USE_AITER.get():
        vars(module)["__builtins__"] = vars(builtins) | {"__import__": import_}


for _name in _MODULES:
    before_import(f"sglang.srt.layers.{_name}", _defer_in)
