"""A hook: which function of SGLang it stands in for, and when."""

import hashlib
import inspect
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from sglk_sglang._known_sources import DIGESTS
from sglk_sglang._proof import Proof
from sglk_sglang._server import log, server

Function = Callable[..., Any]

# As a default in a hook's signature, this matches whatever SGLang's is.
ANY: Any = object()

# What a hook returns where SGLang's function returns None.
DONE = object()

_reported: set[str] = set()


@dataclass(frozen=True)
class Hook:
    """`function` has the signature of the target, a path under `sglang`. It returns one of:

    - the result;
    - None, to have SGLang's own code run. So does an operator's refusal, and so it
      must change nothing before its last call;
    - a `partial` that gives the result, for steps that must not run twice.

    With `is_scope` it is a context manager instead, which is entered around SGLang's own code.
    """

    family: str
    target: str
    function: Function
    proofs: Sequence[Proof]
    relies_on: Sequence[str] = ()  # functions whose steps it assumes, which must be as in `DIGESTS`
    replaces_aiter: bool = False  # where AITER is on
    is_exact: bool = False  # it gives SGLang's bits, so it serves deterministic mode too
    is_traceable: bool = False  # otherwise it leaves torch.compile to fuse SGLang's own code
    is_scope: bool = False

    @property
    def name(self) -> str:
        owner, name = self.target.split(".")[-2:]
        return f"{owner}.{name}" if owner[0].isupper() else name

    @property
    def is_of_a_model(self) -> bool:
        return self.target.startswith("srt.models.")

    def is_wanted(self) -> bool:
        left_to_aiter = self.replaces_aiter and server.uses_aiter and not server.settings.replaces_aiter
        return self.family in server.settings.families and not left_to_aiter

    def mismatch(self) -> str | None:
        """Why it does not fit this SGLang. Imports the target's module."""
        try:
            theirs = inspect.signature(pkgutil.resolve_name(f"sglang.{self.target}"))
        except Exception as error:
            return f"its target cannot be had ({type(error).__name__}: {error})"
        if not _are_alike(inspect.signature(self.function), theirs):
            return "its target has another signature"
        changed = changed_among(self.relies_on)
        return f"{changed} has changed" if changed else None

    def around(self, original: Function, /, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() and not self.is_traceable:
            return original(*args, **kwargs)
        if self.is_scope:
            with self.function(*args, **kwargs):
                return original(*args, **kwargs)
        try:
            result = self.function(*args, **kwargs) if self.is_exact or not server.promises_bits() else None
        except RuntimeError as error:
            from sglk._core.loader import runtime

            if not runtime.is_refusal(str(error)):
                raise
            result = None
            if self.target not in _reported:
                _reported.add(self.target)
                log.info("sglk leaves a call of %s to SGLang, and any like it: %s", self.name, error)
        if result is None:
            return original(*args, **kwargs)
        if isinstance(result, partial):
            return result()
        return None if result is DONE else result


def hook_into(hooks: list[Hook], family: str) -> Callable[..., Callable[[Function], Function]]:
    """A decorator that takes a target, proofs and the options of `Hook`, and adds to `hooks`."""

    def hook(target: str, *proofs: Proof, **options: Any) -> Callable[[Function], Function]:
        def add(function: Function) -> Function:
            hooks.append(Hook(family, target, function, proofs, **options))
            return function

        return add

    return hook


def digest_of(path: str) -> str:
    source = inspect.getsource(pkgutil.resolve_name(f"sglang.{path}"))
    return hashlib.sha256("".join(source.split()).encode()).hexdigest()[:12]


def changed_among(paths: Sequence[str]) -> str | None:
    for path in paths:
        try:
            if digest_of(path) != DIGESTS[path]:
                return path
        except Exception:
            return path
    return None


def _are_alike(ours: inspect.Signature, theirs: inspect.Signature) -> bool:
    return len(ours.parameters) == len(theirs.parameters) and all(
        their.name in (our.name, "self")
        and our.kind == their.kind
        and (our.default is ANY or our.default == their.default)
        for our, their in zip(ours.parameters.values(), theirs.parameters.values())
    )
