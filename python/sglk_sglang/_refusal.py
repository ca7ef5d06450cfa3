"""The one way in which a hook hands a layer, or a call, back to SGLang."""

from typing import Any

import torch

from sglk._core.loader import runtime
from sglk_sglang._sglang import Function


class Refusal(Exception):
    """Raise it only before any side effect, since SGLang's own code then does the whole job."""


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Refusal(otherwise)


def attempt(operator: Function, *args: Any, **kwargs: Any) -> Any:
    """Calls an operator. If that refuses its arguments, so does the hook. Any other error stays an error."""
    if torch.compiler.is_compiling():
        return operator(*args, **kwargs)
    try:
        return operator(*args, **kwargs)
    except RuntimeError as error:
        if runtime.is_refusal(str(error)):
            raise Refusal(str(error)) from None
        raise
