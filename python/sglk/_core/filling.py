"""Compiling what the cache lacks. Each thread drives a compiler process of its own."""

import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import NamedTuple

from sglk._core.loader import runtime
from sglk._core.words import choose_families

# Each job holds about 200 MB, and a container sees all its host's CPUs, whatever its limits.
_MAX_DEFAULT_JOBS = 8


class Wanted(NamedTuple):
    variant: str
    target: str

    def __str__(self) -> str:
        return f"{self.variant} for {self.target}"


def wanted_entries(targets: Sequence[str], families: str | Iterable[str] = ()) -> list[Wanted]:
    """Each target's catalogue, or the part of it that these families have."""
    variants = [(variant, target) for target in targets for variant in runtime.catalogue(target)]
    chosen = choose_families(families, sorted({variant.family for variant, _ in variants}))
    return [Wanted(variant.name, target) for variant, target in variants if variant.family in chosen]


def missing_entries(wanted: Sequence[Wanted], folder: Path | None) -> list[Wanted]:
    """What `folder` lacks, or with None, what a kernel call would find in none of its caches."""
    return [entry for entry in wanted if not runtime.is_cached(*entry, folder)]


def folder_as_typed(option: str, text: str | os.PathLike[str]) -> Path:
    """Without the quotes, and with the `~` and `$NAME`, that no shell has dealt with."""
    try:
        return runtime.expand_path(option, os.fspath(text)).absolute()
    except RuntimeError as error:
        raise ValueError(str(error)) from None


def writable_folder(chosen: Path | None) -> Path:
    folder = chosen or runtime.cache_folders()[1]
    if folder is None:
        raise RuntimeError("there is no home folder to keep a cache in. Set SGLK_CACHE_DIR")
    return folder


def fill_cache(
    wanted: Sequence[Wanted],
    folder: Path | None,
    jobs: int | None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> tuple[int, int]:
    """Returns how many entries were compiled, and how many were there already."""
    if jobs is None:
        jobs = min(len(os.sched_getaffinity(0)), _MAX_DEFAULT_JOBS)
    if jobs < 1:
        raise ValueError(f"jobs is {jobs}, expected at least 1")

    missing = missing_entries(wanted, folder)
    compiled = 0
    if missing:
        destination = writable_folder(folder)
        on_progress(0, len(missing))
        pool = ThreadPoolExecutor(jobs)
        try:
            stores = [pool.submit(_store, entry, destination) for entry in missing]
            for done, store in enumerate(as_completed(stores), start=1):
                compiled += store.result()
                on_progress(done, len(missing))
        finally:
            pool.shutdown(cancel_futures=True)
    return compiled, len(wanted) - compiled


def _store(entry: Wanted, folder: Path) -> bool:
    """Returns whether it had to be compiled."""
    try:
        had_to_compile = runtime.prewarm(*entry, folder)
    except RuntimeError as error:
        raise RuntimeError(f"could not prewarm {entry}: {error}") from None
    if not runtime.is_cached(*entry, folder):
        raise RuntimeError(f"{entry} cannot be read back: {runtime.explain_miss(*entry, folder)}")
    return had_to_compile
