"""Finds a way that is right, and clearly and repeatably faster than the rule's."""

from collections.abc import Collection
from operator import itemgetter

import torch

from sglk._tuning.clock import Clock
from sglk._tuning.problem import RIVAL, Choice, Problem, Way

CLEAR_WIN = 1.02  # of its slowest timing over the rule's fastest
_MOST_NOISE = 1.08  # among the rule's own timings
_WORTH_REFINING = 2.5  # times the best method's time
_ROUNDS, _REPEATS = 3, 2  # only a winner is repeated
_FINALISTS = 4


class NoisyClock(Exception):
    """Something else is using the GPU."""


class Search:
    def __init__(self, problem: Problem, clock: Clock, unloaded: Collection[str] = ()) -> None:
        """`unloaded` are the variants that could not be had."""
        self._problem, self._clock, self._unloaded = problem, clock, unloaded
        self._launches = problem.workload.draw()
        self._tried: dict[object, tuple[float, Way]] = {}  # by plan

    def choose(self) -> Choice:
        """Leaves the rule bound."""
        try:
            self._explore()
            return self._decide()
        finally:
            self._problem.bind(self._problem.rule)

    def _time(self, way: Way) -> float:
        return self._clock(self._problem.launches_of(way, self._launches))

    def _try(self, way: Way) -> float:
        plan = self._problem.plan_of(way, self._launches)
        if any(variant in self._unloaded for variant, *_ in plan):
            return float("inf")
        if plan not in self._tried:
            self._tried[plan] = self._time(way), way
        return self._tried[plan][0]

    def _explore(self) -> None:
        times = {method: self._try(Way(method)) for method in self._problem.methods}
        times.pop(RIVAL, None)
        for method in sorted(times, key=times.__getitem__)[:_FINALISTS]:
            if times[method] <= _WORTH_REFINING * min(times.values()):
                self._climb(self._climb(Way(method), (1, 0)), (0, 1))

    def _climb(self, way: Way, step: tuple[int, int]) -> Way:
        """Doubles while that helps, and then halves."""
        for sign in (1, -1):
            while True:
                first, second = (count + sign * change for count, change in zip(way.doublings, step))
                further = Way(way.method, (first, second))
                if self._try(further) >= self._try(way):
                    break
                way = further
        return way

    def _decide(self) -> Choice:
        rule = self._problem.rule
        ranked = sorted(self._tried.values(), key=itemgetter(0))
        way = next(
            (way for time, way in ranked if time * CLEAR_WIN < self._try(rule) and self._is_right(way)), None
        )
        rule_times, times = [], []
        for _ in range(_REPEATS):
            for _ in range(_ROUNDS):
                rule_times.append(self._time(rule))
                times += [self._time(way)] if way else []
            if max(rule_times) > _MOST_NOISE * min(rule_times):
                raise NoisyClock
            if way is None or max(times) * CLEAR_WIN > min(rule_times):
                return Choice(rule)
        return Choice(way or rule, round(sum(rule_times) / sum(times), 3))

    def _is_right(self, way: Way) -> bool:
        """On new inputs, so that no result of the timing can be left in memory that it fails to write."""
        launches = self._problem.workload.draw()
        results = (self._problem.launches_of(each, launches)[0]() for each in (self._problem.rule, way))
        want, got = (torch.cat(each, -1) if isinstance(each, list) else each for each in results)
        error, size = (each.norm(dim=-1) for each in (got.float() - want.float(), want.float()))
        return bool((error <= 4 * torch.finfo(want.dtype).eps * size).all())
