"""Draws the README's chart from the output of `tools.sglang_harness.clients`. Needs matplotlib."""

import argparse
import csv
from pathlib import Path

import matplotlib.pyplot as plt

BARS = {"off": ("SGLang alone", "#a9b0b8", -0.2), "on": ("With sglk's plugin", "#3b7dd8", 0.2)}
TITLES = {"llama-awq": "Llama-3-8B, AWQ", "llama": "Llama-3-8B, bfloat16"}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.benchmark.chart", description=__doc__)
    parser.add_argument("speeds", type=Path)
    parser.add_argument("chart", type=Path, help="an SVG file")
    parser.add_argument("--gpu", default="an NVIDIA H100")
    options = parser.parse_args()
    rows = csv.DictReader(options.speeds.read_text().splitlines())
    speeds = {(row["clients"], row["model"], row["plugin"]): int(row["tokens_a_second"]) for row in rows}
    counts, models = (list(dict.fromkeys(key[part] for key in speeds)) for part in (0, 1))

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "sglk", "font.size": 9})
    figure, (panels,) = plt.subplots(
        1, len(counts), figsize=(8, 2.4), sharey=True, squeeze=False, layout="constrained"
    )
    for panel, clients in zip(panels, counts):
        for plugin, (label, colour, shift) in BARS.items():
            lengths = [speeds[clients, model, plugin] for model in models]
            places = [place + shift for place in range(len(models))]
            panel.bar_label(
                panel.barh(places, lengths, 0.38, color=colour, label=label), fmt="{:,.0f}", padding=3
            )
        panel.set(
            title=f"{clients} client{'s' * (clients != '1')}", xticks=[], ylim=(len(models) - 0.5, -0.5)
        )
        panel.set_yticks(range(len(models)), [TITLES.get(model, model) for model in models])
        panel.margins(x=0.15)
        panel.tick_params(length=0)
        panel.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle(f"Tokens a second through SGLang's server, along its Radeon path, on {options.gpu}")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(options.chart, metadata={"Date": None})


if __name__ == "__main__":
    main()
