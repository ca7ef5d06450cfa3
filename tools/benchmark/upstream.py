"""Prints the times of another `sgl_kernel`, such as upstream's ROCm wheel, as CSV, under its Python."""

import importlib
import sys
import types
from pathlib import Path
from unittest import mock

UPSTREAMS_FAMILIES = ["activation", "rope", "topk", "dsv4", "moe", "grammar", "speculative", "kvcacheio"]


def main() -> None:
    # The cases come from this checkout, without the loader that `import sglk` would need.
    sys.modules["sglk"] = types.ModuleType("sglk")
    sys.modules["sglk"].__path__ = [str(Path(__file__).parents[2] / "python" / "sglk")]
    sys.modules["sglk._core.loader"] = mock.Mock()
    importlib.import_module("sgl_kernel")
    from sglk._bench.timing import call_us
    from sglk._bench.workloads import all_workloads

    print("workload,us")
    for workload in all_workloads(UPSTREAMS_FAMILIES):
        try:
            print(f"{workload.name},{call_us(workload.calls()):.2f}", flush=True)
        except (AttributeError, RuntimeError) as error:  # it may lack an operator, or refuse a shape
            print(f"{workload.name}: {error}", file=sys.stderr)


if __name__ == "__main__":
    main()
