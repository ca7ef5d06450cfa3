"""Runs a function in a process that poses as a Radeon, and has imported SGLang but loaded nothing.

SGLang is slow to import, and loads one model in a process. So this process imports it, and forks for each
function.
"""

import contextlib
import faulthandler
import functools
import multiprocessing
import os
import pickle
import sys
import tempfile
import traceback
from typing import Any, NamedTuple

TIMEOUT = 300


class Outcome(NamedTuple):
    result: Any
    log: str


@functools.cache
def pose():
    from tools.sglang_harness import loading, models, on_simulator

    on_simulator.install()
    loading.import_only(config["model_type"] for config in models.CONFIGS.values())
    loading.benchmark()


@contextlib.contextmanager
def started(call, variables=None, fresh=False):
    """Yields a function that waits for the outcome. A `fresh` child has imported nothing."""
    if not fresh:
        pose()
    with tempfile.NamedTemporaryFile("w+") as log, tempfile.NamedTemporaryFile() as result:
        child = multiprocessing.get_context("spawn" if fresh else "fork").Process(
            target=_run, args=(call, variables or {}, log.name, result.name)
        )

        def outcome():
            child.join(TIMEOUT)
            text = log.read()
            assert child.exitcode == 0, text[-5000:]
            return Outcome(pickle.load(result), text)

        child.start()
        try:
            yield outcome
        finally:
            child.kill()


def in_child(function, *arguments, variables=None, fresh=False, **keywords):
    with started(functools.partial(function, *arguments, **keywords), variables, fresh) as outcome:
        return outcome()


def on_two_ranks(function, folder):
    """Each gets its rank. They meet in a file of that folder."""
    variables = {"HARNESS_STORE": folder / "store"}
    with (
        started(functools.partial(function, 0), variables) as first,
        started(functools.partial(function, 1), variables) as second,
    ):
        return first(), second()


def _run(call, variables, log, result):
    os.environ.update({name: str(value) for name, value in variables.items()})
    sys.stdout = sys.stderr = open(log, "w", buffering=1)  # noqa: SIM115  (for the rest of the process)
    for descriptor in 1, 2:
        os.dup2(sys.stderr.fileno(), descriptor)
    faulthandler.dump_traceback_later(TIMEOUT - 1, file=sys.stderr)
    try:
        with open(result, "wb") as file:
            pickle.dump(call(), file)
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)


def runs_in_child(test):
    """For a test whose own body loads a model."""

    @functools.wraps(test)
    def run(**fixtures):
        in_child(test, **fixtures)

    return run
