"""Runs commands side by side, each after its own set-up, and prints each one's output whole when it ends."""

import os
import subprocess
import time
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path

from tools.toolchain import ROOT


@dataclass(frozen=True)
class Command:
    arguments: Sequence[str | Path]
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Job:
    name: str
    set_up: Callable[[], Command]  # fetches and builds what the command needs, unless another job has


def _passes(name: str, command: Command) -> bool:
    start = time.monotonic()
    result = subprocess.run(
        command.arguments,
        cwd=ROOT,
        env=os.environ | command.environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    verdict = "passed" if result.returncode == 0 else "FAILED"
    print(
        f"\n##### {name}: {verdict} in {time.monotonic() - start:.0f} s\n{result.stdout}".rstrip(), flush=True
    )
    return result.returncode == 0


def run_all(jobs: Sequence[Job]) -> list[str]:
    """A free core takes the first job that is set up. Returns the names of those that failed."""
    cores = len(os.sched_getaffinity(0))
    runs: dict[str, Future[bool]] = {}
    with ThreadPoolExecutor(len(jobs)) as setting_up, ThreadPoolExecutor(cores) as running:
        waiting = {job.name: setting_up.submit(job.set_up) for job in jobs}
        while waiting:
            busy = [run for run in runs.values() if not run.done()]
            unready = [set_up for set_up in waiting.values() if not set_up.done()]
            ready = [name for name, set_up in waiting.items() if set_up not in unready]
            if ready and len(busy) < cores:
                runs[ready[0]] = running.submit(_passes, ready[0], waiting.pop(ready[0]).result())
            else:
                wait(busy + unready, return_when=FIRST_COMPLETED)
    return [name for name, run in runs.items() if not run.result()]
