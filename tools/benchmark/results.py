"""The benchmark's figures: as a CSV file, as Markdown tables and as a chart."""

import csv
import dataclasses
import math
from collections.abc import Iterable
from pathlib import Path
from statistics import geometric_mean

FAMILIES = {
    "activation": "Activations",
    "rope": "RoPE",
    "topk": "Top-k",
    "dsv4": "DeepSeek-V4 fusions",
    "moe_align": "MoE alignment",
    "gate": "MoE gates",
    "bitmask": "Grammar mask",
    "build_tree": "Tree building",
    "verify_tree": "Tree verification",
    "transfer": "KV transfers",
}


@dataclasses.dataclass(frozen=True)
class Result:
    """Times in microseconds; NaN where there is none."""

    workload: str
    us: float
    floor_us: float
    upstream_us: float = math.nan
    compiled_us: float = math.nan

    @property
    def family(self) -> str:
        return next(title for prefix, title in FAMILIES.items() if self.workload.startswith(prefix))


def read(path: Path) -> list[Result]:
    rows = csv.DictReader(path.read_text().splitlines())
    return [Result(row.pop("workload"), **{name: float(text) for name, text in row.items()}) for row in rows]


def write(results: list[Result], path: Path) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(field.name for field in dataclasses.fields(Result))
        writer.writerows(dataclasses.astuple(result) for result in results)


def _row(name: str, *numbers: float) -> str:
    return f"| {name:44} | " + " | ".join(f"{'' if math.isnan(n) else f'{n:.2f}':>8}" for n in numbers) + " |"


def _header(*titles: str) -> str:
    return f"| {' | '.join(titles)} |\n| --- |{' ---: |' * (len(titles) - 1)}"


def _known(ratios: Iterable[float]) -> list[float]:
    return [ratio for ratio in ratios if not math.isnan(ratio)]


def _summary_row(title: str, results: list[Result]) -> str:
    upstream = _known(result.upstream_us / result.us for result in results)
    compiled = _known(result.compiled_us / result.us for result in results)
    return _row(
        title,
        geometric_mean(upstream) if upstream else math.nan,
        min(upstream, default=math.nan),
        geometric_mean(compiled) if compiled else math.nan,
        geometric_mean(result.us / result.floor_us for result in results),
    )


WORKLOAD_HEADER = _header("Workload", "sglk, us", "Floor", "Upstream", "torch.compile", "Speed-up")


def workload_row(result: Result) -> str:
    times = (result.us, result.floor_us, result.upstream_us, result.compiled_us)
    return _row(result.workload, *times, result.upstream_us / result.us)


def summary(results: list[Result]) -> str:
    lines = [_header("Geometric mean", "Speed-up", "Least", "Over torch.compile", "Time over floor")]
    lines.append(_summary_row(f"All {len(results)} workloads", results))
    for family in dict.fromkeys(result.family for result in results):
        lines.append(_summary_row(family, [result for result in results if result.family == family]))
    return "\n".join(lines)


def draw(results: list[Result], title: str, path: Path) -> None:
    import matplotlib.pyplot as plt  # only the chart needs it

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sglk", "font.size": 8})
    figure, axes = plt.subplots(figsize=(8, 1.2 + 0.19 * len(results)), layout="constrained")
    names = [result.workload for result in results]
    axes.barh(
        names, [r.upstream_us / r.us - 1 for r in results], left=1, color="#3b7dd8", label="over upstream"
    )
    axes.plot(
        [r.compiled_us / r.us for r in results], names, "d", color="#e07b39", ms=4, label="over torch.compile"
    )
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.grid(axis="x", alpha=0.3)
    axes.set(title=title, xlabel="sglk's speed-up", ylim=(len(results) - 0.3, -0.7))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
