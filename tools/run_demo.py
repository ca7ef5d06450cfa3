"""A first call that compiles, then a second process that finds the kernel in the cache."""

import argparse
import os
import tempfile

from tools import stacks
from tools.installation import install
from tools.toolchain import ROOT, run


def main() -> None:
    argparse.ArgumentParser(prog="tools/demo", description=__doc__).parse_args()
    torch = stacks.own_torch() or stacks.fetched_torch(stacks.NEWEST_TORCH)
    environment = os.environ | install(torch) | {"SGLK_LOG": "1"}
    if not torch.has_gpu:
        hiprtc = stacks.own_hiprtc(torch) or stacks.oldest_hiprtc()
        target = os.environ.get("SGLK_SIMULATE") or "gfx942"
        environment |= {"SGLK_SIMULATE": target, "SGLK_HIPRTC_LIBRARY": str(hiprtc.library)}
        print(f"There is no GPU, so hiprtc's code for {target} runs on the simulator.")

    with tempfile.TemporaryDirectory() as cache:
        for title in ("First process, with an empty cache", "Second process"):
            print(f"\n{title}:", flush=True)
            run(
                torch.python, ROOT / "examples" / "first_call.py", env=environment | {"SGLK_CACHE_DIR": cache}
            )


if __name__ == "__main__":
    main()
