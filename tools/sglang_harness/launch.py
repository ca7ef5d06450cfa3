"""`sglang.launch_server`, posing as a Radeon. Its workers import this module again, so they pose too."""

import json
import os
import runpy
import sys
from pathlib import Path

from tools.sglang_harness import loading


def pose() -> None:
    folder = Path(sys.argv[sys.argv.index("--model-path") + 1])
    loading.machine().install()
    loading.import_only([json.loads((folder / "config.json").read_text())["model_type"]])
    if setup := os.environ.get("HARNESS_SETUP"):
        from sglk._core.import_hooks import after_import

        name, fill = "sglang.srt.model_loader.loader", loading.Setup(**json.loads(setup)).fill
        after_import(name, lambda: setattr(sys.modules[name], "initialize_dummy_weights", fill))
    if seconds := os.environ.get("HARNESS_RCCL_SECONDS"):  # ours is timed in a child, which this misses
        from sglk._ranks import link_trial

        link_trial.seconds_for_each = lambda *_: float(seconds)


pose()
if __name__ == "__main__":
    runpy.run_module("sglang.launch_server", run_name="__main__")
