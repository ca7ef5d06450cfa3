"""Runs a function of this package in a child process, since a broken GPU runtime takes its process with it.

`multiprocessing` would not do: a fork is unsafe once HIP has started, and a spawn runs the caller's main
module again.
"""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable
from typing import TypeVar

_Result = TypeVar("_Result")

_BOOT = "import sys; sys.path[:] = sys.argv[1:]; from sglk._core.isolation import serve; serve()"


def isolated(function: Callable[..., _Result], *arguments: object, timeout_s: float = 60) -> _Result:
    """Raises RuntimeError if the function raises, crashes or hangs."""
    try:
        child = subprocess.run(
            [sys.executable, "-c", _BOOT, *map(str, sys.path)],
            input=pickle.dumps((function, arguments)),
            stdout=subprocess.PIPE,
            timeout=timeout_s,
            start_new_session=True,  # Ctrl-C reaches the parent alone, which kills the child
        )
    except subprocess.TimeoutExpired:
        raise RuntimeError(f"a child process gave no answer within {timeout_s} s") from None
    if child.returncode != 0 or not child.stdout:
        status = child.returncode
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise RuntimeError(f"a child process died ({cause})")
    result: _Result
    error, result = pickle.loads(child.stdout)
    if error is not None:
        raise RuntimeError(error)
    return result


def serve() -> None:
    answer = os.dup(sys.stdout.fileno())
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # a library's chatter must not corrupt the answer
    outcome: tuple[str | None, object]
    try:
        function, arguments = pickle.load(sys.stdin.buffer)
        outcome = None, function(*arguments)
    except Exception as error:
        outcome = str(error), None
    with open(answer, "wb") as pipe:
        pickle.dump(outcome, pipe)
    os._exit(0)  # a GPU runtime can crash or hang as it shuts down
