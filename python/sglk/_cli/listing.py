from argparse import Namespace
from datetime import datetime, timezone
from typing import Any

from sglk._cli.output import Report, counted, readable_size, table
from sglk._core.architectures import split_names
from sglk._core.inventory import State, StoredFile, examine, searched_folders, stored_files, variants_of
from sglk._core.loader import runtime
from sglk._core.metadata import read_metadata

_COLUMNS = {
    "target": "TARGET",
    "variant": "VARIANT",
    "state": "STATE",
    "vgprs": "VGPRS",
    "sgprs": "SGPRS",
    "static_lds_bytes": "LDS",
    "dynamic_lds_limit": "+DYNAMIC",
    "bytes": "BYTES",
}


def run(options: Namespace) -> Report:
    wanted = split_names(options.arch or "all")
    entries, lines = [], []
    for folder in searched_folders(options.cache_dir):
        found = [
            _describe(file)
            for file in stored_files(folder)
            if file.is_entry and ("all" in wanted or file.target in wanted)
        ]
        entries += found
        if found:
            rows = [["-" if entry[name] is None else entry[name] for name in _COLUMNS] for entry in found]
            lines += table([list(_COLUMNS.values()), *rows])
        size = readable_size(sum(entry["bytes"] for entry in found))
        lines.append(f"{folder}: {counted(len(found), 'entry', 'entries')}, {size}")
    return Report({"entries": entries}, lines or ["There is no cache folder. Set SGLK_CACHE_DIR"])


def _describe(file: StoredFile) -> dict[str, Any]:
    state, code_object = examine(file)
    try:
        metadata = read_metadata(code_object)
    except ValueError:
        metadata = None  # damaged, NVIDIA's, or no kernel
    dynamic_lds_limit = None
    if state is State.USABLE and not file.is_tuning:
        variant = variants_of(file.target)[file.variant]
        dynamic_lds_limit = variant.dynamic_lds_limit(runtime.describe_target(file.target))
    return {
        "path": file.path,
        "target": file.target,
        "variant": file.variant,
        "state": state.value,
        "vgprs": metadata and metadata.vgprs,
        "sgprs": metadata and metadata.sgprs,
        "static_lds_bytes": metadata and metadata.static_lds_bytes,
        "dynamic_lds_limit": dynamic_lds_limit,
        "bytes": file.size,
        "written": datetime.fromtimestamp(file.written, timezone.utc).isoformat(timespec="seconds"),
    }
