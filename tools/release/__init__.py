"""`python3 -m tools.release` builds the release, and `python3 -m tools.release.check` tries it."""

from tools.toolchain import ROOT

DIST = ROOT / "dist"
INDEX = DIST / "simple"
PROJECT = "sglang-kernel"
PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")


def python_specs(version: str) -> list[str]:
    """The ordinary build of that CPython, not the free-threaded one."""
    return [f"python {version}.*", f"python_abi {version}.* *_cp{version.replace('.', '')}"]
