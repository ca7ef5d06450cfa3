"""Installs the wheel in dist/ through its index, on each Python, and makes a first call on the simulator."""

import argparse
import functools
import os
import sys
import tempfile
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tools import stacks
from tools.release import DIST, INDEX, PROJECT, PYTHONS, python_specs
from tools.toolchain import conda_prefix, output_of, run

TORCH_FOR_PYTHON = {
    "3.10": stacks.OLDEST_TORCH,
    "3.11": "2.12.1",
    "3.12": "2.13.0",
    "3.13": stacks.NEWEST_TORCH,
    "3.14": "2.10.0",
}

FIRST_CALL = """
import torch, sgl_kernel
x = torch.randn(4, 256, dtype=torch.bfloat16)
gate, value = x.float().chunk(2, -1)
torch.testing.assert_close(sgl_kernel.silu_and_mul(x), (torch.nn.functional.silu(gate) * value).bfloat16())
"""


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass


def python_with_torch(version: str) -> Path:
    torch = TORCH_FOR_PYTHON[version]
    if torch in (stacks.OLDEST_TORCH, stacks.NEWEST_TORCH):
        return stacks.fetched_torch(torch).python
    specs = [*python_specs(version), f"pytorch =={torch} cpu*", "numpy"]
    return conda_prefix(f"torch-{torch}", specs) / "bin" / "python"


def check(version: str, index_url: str, folder: Path) -> None:
    run(python_with_torch(version), "-m", "venv", "--system-site-packages", folder / "venv")
    programs = folder / "venv" / "bin"
    pip = (programs / "pip", "--isolated", "--disable-pip-version-check", "--no-cache-dir")

    def packages() -> set[str]:
        return set(output_of(*pip, "list", "--format=freeze").splitlines())

    before = packages()
    run(*pip, "install", "--quiet", "--only-binary=:all:", "--index-url", index_url, PROJECT)
    changed = sorted(before ^ packages())
    if [line.partition("==")[0] for line in changed] != [PROJECT]:
        sys.exit(f"Python {version}: installing should add {PROJECT} alone, but changed {changed}")

    variables = {
        "PATH": os.environ["PATH"],
        "SGLK_CACHE_DIR": str(folder / "cache"),
        "SGLK_HIPRTC_LIBRARY": str((stacks.own_hiprtc(None) or stacks.oldest_hiprtc()).library),
        "SGLK_SIMULATE": "gfx942",
        "SGLK_LOG": "1",
    }
    run(programs / "python", "-c", FIRST_CALL, cwd=folder, env=variables)
    run(programs / "sglk", "selftest", cwd=folder, env=variables | {"SGLK_LOG": "0"})
    print(f"Python {version} with PyTorch {TORCH_FOR_PYTHON[version]}: {changed[0]} passed\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tools.release.check", description=__doc__)
    parser.add_argument("--python", nargs="+", choices=PYTHONS, default=PYTHONS, help="only these versions")
    options = parser.parse_args()
    if not INDEX.exists():
        parser.error("there is no release to check: run `python3 -m tools.release` first")

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(QuietHandler, directory=DIST)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for version in options.python:
            with tempfile.TemporaryDirectory() as folder:
                check(version, f"http://127.0.0.1:{server.server_port}/{INDEX.name}/", Path(folder))
        server.shutdown()


if __name__ == "__main__":
    main()
