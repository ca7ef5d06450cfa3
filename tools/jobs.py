"""Runs commands side by side, and prints each one's output whole when it ends."""

import os
import subprocess
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field
from pathlib import Path

from tools.toolchain import ROOT


@dataclass(frozen=True)
class Job:
    name: str
    command: Sequence[str | Path]
    environment: dict[str, str] = field(default_factory=dict)


def _passes(job: Job) -> tuple[bool, str]:
    start = time.monotonic()
    result = subprocess.run(
        job.command,
        cwd=ROOT,
        env=os.environ | job.environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    verdict = "passed" if result.returncode == 0 else "FAILED"
    return (
        result.returncode == 0,
        f"\n##### {job.name}: {verdict} in {time.monotonic() - start:.0f} s\n{result.stdout}",
    )


def run_all(jobs: Sequence[Job]) -> list[str]:
    """Starts them in order, one for each core. Returns the names of those that failed."""
    failed = []
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        names = {pool.submit(_passes, job): job.name for job in jobs}
        for future in as_completed(names):
            passed, report = future.result()
            print(report.rstrip(), flush=True)
            if not passed:
                failed.append(names[future])
    return failed
