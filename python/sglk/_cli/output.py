"""Results go to stdout, as text or as JSON; everything else goes to stderr."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Report(NamedTuple):
    data: Mapping[str, object]
    lines: Sequence[str]
    succeeded: bool = True


def print_report(report: Report, as_json: bool) -> None:
    print(json.dumps(report.data, indent=2, default=str) if as_json else "\n".join(report.lines), flush=True)


def tell(message: str) -> None:
    print(f"sglk: {message}", file=sys.stderr, flush=True)


def table(rows: Sequence[Sequence[object]]) -> list[str]:
    """Columns that hold numbers are aligned right."""
    columns = list(zip(*rows))
    widths = [max(len(str(cell)) for cell in column) for column in columns]
    sides = [">" if any(isinstance(cell, int) for cell in column) else "<" for column in columns]
    return [
        "  ".join(f"{cell!s:{side}{width}}" for cell, side, width in zip(row, sides, widths)).rstrip()
        for row in rows
    ]


def counted(number: int, one: str, many: str) -> str:
    return f"{number} {one if number == 1 else many}"


def readable_size(size: float) -> str:
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{round(size, 1):g} {unit}"
        size /= 1024
    return f"{size:.1f} GiB"
