"""Runs a function in a process that poses as a Radeon, and has imported SGLang but loaded nothing.

SGLang is slow to import, and loads one model in a process. So this process imports it, and forks for each
function.
"""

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
    loading.import_only(config["model_type"] for config in models.MODELS.values())
    loading.benchmark()


def in_child(function, *arguments, variables=None, fresh=False, **keywords):
    """A `fresh` child has imported nothing, and must call `pose` itself."""
    if not fresh:
        pose()
    call = functools.partial(function, *arguments, **keywords)
    with tempfile.NamedTemporaryFile("w+") as log, tempfile.NamedTemporaryFile() as result:
        child = multiprocessing.get_context("spawn" if fresh else "fork").Process(
            target=_run, args=(call, variables or {}, log.name, result.name)
        )
        child.start()
        child.join(TIMEOUT)
        child.kill()
        text = log.read()
        assert child.exitcode == 0, text[-5000:]
        return Outcome(pickle.load(result), text)


def _run(call, variables, log, result):
    os.environ.update({name: str(value) for name, value in variables.items()})
    sys.stdout = sys.stderr = open(log, "w", buffering=1)  # noqa: SIM115  (for the rest of the process)
    for descriptor in 1, 2:
        os.dup2(sys.stderr.fileno(), descriptor)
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
