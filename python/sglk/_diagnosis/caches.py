"""The cache folders."""

import os
import stat
from pathlib import Path

from sglk._core.inventory import stored_files
from sglk._core.loader import runtime
from sglk._diagnosis import Findings
from sglk._diagnosis.machine import may_compile


def examine(findings: Findings) -> list[dict[str, object]]:
    read_only, writable = runtime.cache_folders()
    caches = []
    for folder in read_only:
        if not os.path.lexists(folder):
            findings.problems.append(f"{folder}, named in SGLK_READONLY_CACHE_DIRS, does not exist")
        caches.append(_describe(folder, False, findings))

    can_write = writable is not None and _can_write(writable)
    if writable:
        caches.append(_describe(writable, can_write, findings))
    if not can_write and may_compile():
        cause = f"{writable} cannot be written" if writable else "There is no home folder to keep a cache in"
        findings.problems.append(f"{cause}, so each process compiles what it misses. Set SGLK_CACHE_DIR")
    return caches


def _describe(folder: Path, writable: bool, findings: Findings) -> dict[str, object]:
    entries = [file for file in findings.attempt("cache", stored_files, folder) or [] if file.is_entry]
    if exposed := _open_to_everyone(folder):
        findings.problems.append(
            f"{exposed} is world-writable, so any user can replace or remove entries. Run `chmod o-w` on it"
        )
    if causes := [(entry.path, cause) for entry in entries if (cause := runtime.distrust(entry.path))]:
        findings.problems.append(
            f"{causes[0][0]} is not trusted, as {causes[0][1]}, and calls pass over it "
            f"({len(causes)} of {len(entries)} entries are so)"
        )
    return {
        "path": folder,
        "writable": writable,
        "entries": len(entries),
        "bytes": sum(entry.size for entry in entries),
        "targets": sorted({entry.target for entry in entries}),
    }


def _can_write(folder: Path) -> bool:
    """Whether it can be written, or else created."""
    folder = folder.absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)


def _open_to_everyone(folder: Path) -> Path | None:
    # A sticky parent, such as /tmp, lets nobody else replace the folder.
    parents = [path for path in Path(os.path.realpath(folder)).parents if not _mode(path) & stat.S_ISVTX]
    return next((path for path in (folder, *parents) if _mode(path) & stat.S_IWOTH), None)


def _mode(path: Path) -> int:
    try:
        return path.stat().st_mode
    except OSError:
        return 0
