"""Compiling what the cache lacks, in parallel processes."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from multiprocessing.connection import wait
from pathlib import Path
from typing import NamedTuple

from sglk._loader import runtime
from sglk._prewarm import Prewarmed
from sglk._worker import Worker

# Each job holds about 200 MB, and a container sees all its host's CPUs, whatever its limits.
_MOST_DEFAULT_JOBS = 8


class Wanted(NamedTuple):
    variant: str
    target: str

    def __str__(self) -> str:
        return f"{self.variant} for {self.target}"


def missing_entries(targets: Sequence[str], folder: Path | None) -> list[Wanted]:
    """What `folder` lacks, or with None, what a kernel call would find in none of its caches."""
    wanted = (Wanted(variant, target) for target in targets for variant in runtime.variant_names())
    return [entry for entry in wanted if not runtime.is_cached(*entry, folder)]


def writable_folder(chosen: Path | None) -> Path:
    folder = chosen or runtime.cache_folders()[1]
    if folder is None:
        raise RuntimeError("there is no home folder to keep a cache in. Set SGLK_CACHE_DIR")
    return folder


def fill_cache(
    targets: list[str],
    folder: Path | None,
    jobs: int | None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Prewarmed:
    if jobs is None:
        jobs = min(len(os.sched_getaffinity(0)), _MOST_DEFAULT_JOBS)
    if jobs < 1:
        raise ValueError(f"jobs is {jobs}, expected at least 1")

    missing = missing_entries(targets, folder)
    compiled = 0
    if missing:
        destination = writable_folder(folder)
        on_progress(0, len(missing))
        with ExitStack() as stack:
            variables = _worker_variables(targets)
            workers = [stack.enter_context(closing(Worker(variables))) for _ in missing[:jobs]]
            for done, had_to_compile in enumerate(_distribute(missing, destination, workers), start=1):
                compiled += had_to_compile
                on_progress(done, len(missing))
    return Prewarmed(targets, compiled, len(targets) * len(runtime.variant_names()) - compiled)


def _worker_variables(targets: Sequence[str]) -> dict[str, str]:
    # comgr's own cache would leave a second copy of everything in the image, and has no checksums.
    variables = {"AMD_COMGR_CACHE": "0"}
    if any(runtime.describe_target(target).is_amd for target in targets):
        variables["SGLK_HIPRTC_LIBRARY"] = str(runtime.compiler(True).libraries[0])
    return variables


def _distribute(entries: Sequence[Wanted], folder: Path, workers: Sequence[Worker]) -> Iterator[bool]:
    """Keeps every worker busy, and yields for each entry whether it had to be compiled."""
    waiting = iter(entries)
    running: dict[int, tuple[Worker, Wanted]] = {}

    def start_next(worker: Worker) -> None:
        if entry := next(waiting, None):
            worker.submit(_store, entry, folder)
            running[worker.fileno()] = worker, entry

    for worker in workers:
        start_next(worker)
    while running:
        ready = wait(list(running))
        for worker, entry in [running.pop(descriptor) for descriptor in list(running) if descriptor in ready]:
            had_to_compile = _collect(worker, entry, folder)
            start_next(worker)
            yield had_to_compile


def _store(entry: Wanted, folder: Path) -> bool:
    return runtime.prewarm(*entry, folder)


def _collect(worker: Worker, entry: Wanted, folder: Path) -> bool:
    try:
        had_to_compile: bool = worker.result()
    except RuntimeError as error:
        raise RuntimeError(f"could not prewarm {entry}: {error}") from None
    if not runtime.is_cached(*entry, folder):
        raise RuntimeError(f"{entry} cannot be read back: {runtime.explain_miss(*entry, folder)}")
    return had_to_compile
