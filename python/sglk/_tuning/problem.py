"""A call that can be done in several ways."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sglk._core.loader import runtime
from sglk._tuning.clock import Launch

RIVAL = "sglang"  # the method of code that is not ours


class Way(NamedTuple):
    method: str
    doublings: tuple[int, int] = (0, 0)  # see runtime/device/tunings.h


class Choice(NamedTuple):
    way: Way
    speed_up: float = 1.0  # over the rule


class Launches(NamedTuple):
    """One kind of call, on so many weights that none stays in a cache. Each returns its result."""

    ours: Sequence[Launch]
    rivals: Sequence[Launch] = ()  # the same calls


@dataclass(frozen=True)
class Workload:
    draw: Callable[[], Launches]  # with new random inputs each time
    rule_is_rival: bool = False  # ours serves only once it has won
    take: Callable[[bool], None] = lambda _: None  # is told whether ours serves


class Problem:
    def __init__(self, workload: Workload, gpu_index: int | None) -> None:
        self.workload, self.gpu_index = workload, gpu_index
        launches = workload.draw()
        workload.take(True)
        _, problems = runtime.rehearse(launches.ours[0])
        ((self.name, self.methods),) = problems.items()
        if launches.rivals:
            self.methods.insert(0 if workload.rule_is_rival else len(self.methods), RIVAL)
        self.rule = Way(self.methods[0])
        self.bind(self.rule)

    def launches_of(self, way: Way, launches: Launches) -> Sequence[Launch]:
        """They run in that way until the next is asked for."""
        self.bind(way)
        return launches.rivals if way.method == RIVAL else launches.ours

    def plan_of(self, way: Way, launches: Launches) -> tuple[tuple[str, int, int], ...]:
        """The variants and grids that it launches. Doublings past a limit change nothing."""
        return () if way.method == RIVAL else tuple(runtime.rehearse(self.launches_of(way, launches)[0])[0])

    def bind(self, way: Way) -> None:
        self.workload.take(way.method != RIVAL)
        is_ruled = way.method == RIVAL or way == self.rule
        runtime.set_tuning(self.gpu_index, self.name, None if is_ruled else way.method, way.doublings)
