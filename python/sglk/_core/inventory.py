"""The files in a cache folder, and whether each is of any use."""

import enum
import functools
import stat
from pathlib import Path
from typing import NamedTuple

from sglk._core.loader import runtime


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
    """Its state, and its code object if it is intact."""
    try:
        fields, code_object = runtime.read_entry(entry.path)
    except runtime.UnreadableEntry:
        return State.UNREADABLE, b""
    except runtime.DamagedEntry:
        return State.DAMAGED, b""
    if entry.variant not in variants_of(entry.target):
        return State.OUTDATED, code_object
    if compiler_error(runtime.describe_target(entry.target).is_amd):
        return State.UNKNOWN, code_object
    # An entry made under other compiler variables still serves the processes that set them.
    wanted = runtime.key_fields(entry.variant, entry.target) | {"environment": fields.get("environment")}
    if fields != wanted:
        return State.OUTDATED, code_object
    return State.UNTRUSTED if runtime.distrust(entry.path) else State.USABLE, code_object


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
