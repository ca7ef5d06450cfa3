import time
from argparse import Namespace

from sglk._cli.output import Report, counted, readable_size, tell
from sglk._core.filling import writable_folder
from sglk._core.inventory import State, StoredFile, compiler_error, examine, stored_files

# A younger lock or temporary file may belong to a process that is at work.
_ABANDONED_AFTER_S = 3600


def run(options: Namespace) -> Report:
    if not options.unusable and options.older_than is None and options.max_size is None:
        raise ValueError("say what to remove: --unusable, --older-than AGE or --max-size SIZE")
    folder = writable_folder(options.cache_dir)
    files = stored_files(folder)
    doomed = _choose(files, options)
    removed = {file: reason for file, reason in doomed.items() if options.dry_run or _remove(file)}
    kept = [file for file in files if file.is_entry and file not in removed]
    freed_bytes, kept_bytes = sum(file.size for file in removed), sum(file.size for file in kept)

    verb = "would remove" if options.dry_run else "removed"
    lines = [f"{verb} {file.path.name} ({reason})" for file, reason in removed.items()]
    lines.append(
        f"{folder}: {verb} {counted(len(removed), 'file', 'files')} ({readable_size(freed_bytes)}), "
        f"leaving {counted(len(kept), 'entry', 'entries')} ({readable_size(kept_bytes)})"
    )
    data = {
        "cache_dir": folder,
        "dry_run": options.dry_run,
        "removed": [{"path": file.path, "bytes": file.size, "reason": why} for file, why in removed.items()],
        "freed_bytes": freed_bytes,
        "kept_entries": len(kept),
        "kept_bytes": kept_bytes,
    }
    return Report(data, lines, succeeded=len(removed) == len(doomed))


def _choose(files: list[StoredFile], options: Namespace) -> dict[StoredFile, str]:
    """The files to remove, each with the reason."""
    now = time.time()
    doomed = {}
    for file in files:
        age = now - file.written
        if not file.is_entry:
            if age > _ABANDONED_AFTER_S:
                doomed[file] = "abandoned"
        elif options.unusable and (state := _judge(file)) in (State.OUTDATED, State.DAMAGED):
            doomed[file] = state.value
        elif options.older_than is not None and age > options.older_than:
            doomed[file] = "too old"

    if options.max_size is not None:
        total = 0
        for file in sorted(files, key=lambda file: file.written, reverse=True):
            if file.is_entry and file not in doomed:
                total += file.size
                if total > options.max_size:
                    doomed[file] = "over the size"
    return doomed


def _judge(file: StoredFile) -> State:
    state, _ = examine(file)
    if state is State.UNKNOWN:
        cause = compiler_error(file.target.startswith("gfx"))
        raise RuntimeError(
            f"nothing was removed, as only the compiler tells which entries are usable: {cause}"
        )
    return state


def _remove(file: StoredFile) -> bool:
    try:
        file.path.unlink(missing_ok=True)
    except OSError as error:
        tell(f"error: cannot remove {file.path}: {error.strerror}")
        return False
    return True
