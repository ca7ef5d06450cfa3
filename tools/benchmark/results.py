"""The benchmark's figures beside a peer's, as Markdown tables."""

import csv
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean
from typing import Any


@dataclass(frozen=True)
class Result:
    """Times in microseconds."""

    workload: str
    family: str
    us: float
    floor_us: float
    formula_us: float | None
    peer_us: float


_TIMING_KEYS = ("workload", "family", "us", "floor_us", "formula_us")


def beside_peers(timings: list[dict[str, Any]], peers: Path) -> list[Result]:
    by_name = {timing["workload"]: timing for timing in timings}
    rows = csv.DictReader(peers.read_text().splitlines())
    return [
        Result(*(by_name[row["workload"]][key] for key in _TIMING_KEYS), peer_us=float(row["us"]))
        for row in rows
        if row["workload"] in by_name
    ]


def _table(titles: list[str], rows: list[tuple[Any, ...]]) -> str:
    lines = [titles, ["---", *["---:"] * (len(titles) - 1)]]
    lines += [[name, *("" if n is None else f"{n:.2f}" for n in numbers)] for name, *numbers in rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def each_workload(results: list[Result]) -> str:
    rows = [(r.workload, r.us, r.floor_us, r.peer_us, r.formula_us, r.peer_us / r.us) for r in results]
    return _table(["Workload", "sglk, us", "Floor", "Peer", "Formula", "Speed-up"], rows)


def summary(results: list[Result]) -> str:
    groups = {f"All {len(results)} workloads": results}
    for result in results:
        groups.setdefault(result.family, []).append(result)
    rows = []
    for title, group in groups.items():
        speed_ups = [r.peer_us / r.us for r in group]
        rows.append(
            (
                title,
                geometric_mean(speed_ups),
                min(speed_ups),
                geometric_mean(r.us / r.floor_us for r in group),
            )
        )
    return _table(["Geometric mean", "Speed-up", "Least", "Time over floor"], rows)
