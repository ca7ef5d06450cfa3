"""What `sglk info` looks at, and the problems that it can notice."""

from collections.abc import Callable
from typing import TypeVar

_Result = TypeVar("_Result")


class Findings:
    def __init__(self) -> None:
        self.problems: list[str] = []

    def attempt(self, subject: str, look: Callable[..., _Result], *arguments: object) -> _Result | None:
        """Whatever goes wrong is itself a finding."""
        try:
            return look(*arguments)
        except Exception as error:
            self.problems.append(f"{subject[0].upper()}{subject[1:]}: {error}")
            return None
