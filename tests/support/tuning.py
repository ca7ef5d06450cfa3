"""Every way of doing a call that tuning could choose."""

import contextlib

from sglk._core.loader import runtime
from support.devices import gpu_index


@contextlib.contextmanager
def tuned(device, problem, method, doublings=(0, 0)):
    runtime.set_tuning(gpu_index(device), problem, method, doublings)
    try:
        yield
    finally:
        runtime.set_tuning(gpu_index(device), problem, None, (0, 0))


def check_every_method(device, rng, launch, check):
    """Calls `check` under each method of the one operator that `launch` calls, with random doublings."""
    for problem, methods in runtime.rehearse(launch)[1].items():
        for method in methods:
            doublings = [rng.choice([0, 0, -1, 1, -2, 2, -16, 16]) for _ in range(2)]
            with tuned(device, problem, method, doublings):
                try:
                    check()
                except AssertionError as error:
                    raise AssertionError(f"{problem}, by {method} with {doublings}") from error
