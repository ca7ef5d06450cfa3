"""Sets a report of `sglk bench --json` beside the times of peers, as Markdown tables."""

import argparse
import json
from pathlib import Path

from tools.benchmark import results

HERE = Path(__file__).parent


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.benchmark", description=__doc__)
    parser.add_argument("report", type=Path)
    parser.add_argument("peers", type=Path, help=f"a CSV file in {HERE}, or from tools.benchmark.upstream")
    options = parser.parse_args()

    report = json.loads(options.report.read_text())
    found = results.beside_peers(report["workloads"], options.peers)
    if not found:
        parser.error("the two files have no workload in common")
    print(results.summary(found), results.each_workload(found), sep="\n\n")


if __name__ == "__main__":
    main()
