"""Child processes that run functions of this package.

hiprtc compiles one program at a time in a process, and a broken compiler or GPU runtime takes its process
with it. `multiprocessing` would not do: a fork is unsafe once HIP has started, and a spawn runs the caller's
main module again.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

_Result = TypeVar("_Result")

_BOOT = "import sys; sys.path[:] = sys.argv[2:]; from sglk._worker import serve; serve(int(sys.argv[1]))"
_STDERR = 2
_EXIT_PATIENCE_S = 5
_ANSWER_PATIENCE_S = 60


class Worker:
    def __init__(self, variables: Mapping[str, str] | None = None) -> None:
        self._connection, theirs = Pipe()
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOT, str(theirs.fileno()), *map(str, sys.path)],
                pass_fds=[theirs.fileno()],
                env={**os.environ, **(variables or {})},
                stdin=subprocess.DEVNULL,
                stdout=_STDERR,  # a library's chatter must not spoil --json
                start_new_session=True,  # Ctrl-C stops the parent, and each worker then finishes cleanly
            )

    def fileno(self) -> int:
        """Readable once `result` would not block."""
        return self._connection.fileno()

    def submit(self, function: Callable[..., object], *arguments: object) -> None:
        try:
            self._connection.send((function, arguments))
        except OSError:
            raise self._death() from None

    def result(self, patience_s: float | None = None) -> Any:
        """What the function returned. Raises RuntimeError if it raised, or if the process died."""
        try:
            if not self._connection.poll(patience_s):
                raise RuntimeError(f"a child process gave no answer within {patience_s} s")
            error, value = self._connection.recv()
        except (EOFError, OSError):
            raise self._death() from None
        if error is not None:
            raise RuntimeError(error)
        return value

    def close(self) -> None:
        self._connection.close()
        try:
            self._process.wait(_EXIT_PATIENCE_S)
        except subprocess.TimeoutExpired:
            self._process.kill()

    def _death(self) -> RuntimeError:
        status = self._process.wait()
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        return RuntimeError(f"a child process died ({cause})")


def isolated(function: Callable[..., _Result], *arguments: object) -> _Result:
    """Calls `function` in a process of its own, so that a crash or a hang becomes a RuntimeError."""
    worker = Worker()
    try:
        worker.submit(function, *arguments)
        result: _Result = worker.result(_ANSWER_PATIENCE_S)
        return result
    finally:
        worker.close()


def serve(descriptor: int) -> None:
    """A worker's life. It ends when the parent hangs up or dies."""
    connection = Connection(descriptor)
    try:
        while True:
            connection.send(_outcome(*connection.recv()))
    except (EOFError, OSError):
        return


def _outcome(function: Callable[..., object], arguments: tuple[object, ...]) -> tuple[str | None, object]:
    try:
        return None, function(*arguments)
    except Exception as error:
        return str(error), None
