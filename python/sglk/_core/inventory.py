"""The files in a cache folder, and whether each is of any use."""

import enum
import functools
import stat
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from sglk._core.loader import runtime
from sglk._version import __version__


class State(enum.Enum):
    USABLE = "usable"
    OUTDATED = "outdated"  # from another release or compiler
    DAMAGED = "damaged"
    UNREADABLE = "unreadable"  # by this user; its owner may need it
    UNTRUSTED = "untrusted"  # usable, but a stranger could have written it
    UNKNOWN = "unknown"  # intact, but there is no compiler to compare it with


class StoredFile(NamedTuple):
    path: Path
    target: str
    variant: str
    is_entry: bool  # or else a lock or a temporary file
    size: int
    written: float

    @property
    def is_tuning(self) -> bool:
        return self.variant.startswith(runtime.TUNING_PREFIX)


def searched_folders(chosen: Path | None) -> list[Path]:
    if chosen:
        return [chosen]
    read_only, writable = runtime.cache_folders()
    return list(dict.fromkeys([*read_only, writable] if writable else read_only))


def stored_files(folder: Path) -> list[StoredFile]:
    """Only files that are named as ours are, sorted by name."""
    files = []
    for path, label, is_entry in sorted(runtime.stored_files(folder)):
        target, _, variant = label.partition(".")
        try:
            status = path.lstat()
        except FileNotFoundError:
            continue  # another process is at work
        if not stat.S_ISDIR(status.st_mode):
            files.append(StoredFile(path, target, variant, is_entry, status.st_size, status.st_mtime))
    return files


def examine(entry: StoredFile) -> tuple[State, bytes]:
    """Its state, and its code object or tuned choice if it is intact."""
    try:
        fields, payload = runtime.read_entry(entry.path)
    except runtime.UnreadableEntry:
        return State.UNREADABLE, b""
    except runtime.DamagedEntry:
        return State.DAMAGED, b""
    if not entry.is_tuning and entry.variant not in variants_of(entry.target):
        return State.OUTDATED, payload
    target = runtime.describe_target(entry.target)
    if compiler_error(target.is_amd):
        return State.UNKNOWN, payload
    # An entry made under other compiler variables, or tuned on another GPU, still serves those who have them.
    if entry.is_tuning:
        wanted = runtime.TuningKey(entry.variant, target, __version__, fields.get("machine", "")).fields()
    else:
        wanted = runtime.key_fields(entry.variant, entry.target)
    wanted["environment"] = fields.get("environment", "")
    if fields != wanted:
        return State.OUTDATED, payload
    return State.UNTRUSTED if runtime.distrust(entry.path) else State.USABLE, payload


def stored_tunings(chosen: Path | None, targets: Sequence[str]) -> list[StoredFile]:
    files = (file for folder in searched_folders(chosen) for file in stored_files(folder))
    return [file for file in files if file.is_entry and file.is_tuning and file.target in targets]


@functools.cache
def compiler_error(is_amd: bool) -> str | None:
    try:
        runtime.compiler(is_amd)
    except RuntimeError as error:
        return str(error)
    return None


@functools.cache
def variants_of(target: str) -> dict[str, runtime.Variant]:
    return {variant.name: variant for variant in runtime.catalogue(target)}
