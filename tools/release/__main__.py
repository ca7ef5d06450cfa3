"""Builds the sdist, from it the one wheel, and a package index that serves both, all in dist/."""

import argparse
import os
import re
import shutil
import sys
from pathlib import Path

from tools.release import DIST, INDEX, PYTHONS, python_specs
from tools.release.index import write_index
from tools.toolchain import conda_prefix, output_of, run, tools_bin

MOST_WHEEL_BYTES = 2_000_000
UBUNTU_22_04_GLIBC = (2, 35)


def build() -> tuple[Path, Path]:
    pythons = [
        conda_prefix(f"python-{version}", python_specs(version)) / "bin" / "python" for version in PYTHONS
    ]
    definition = f"cmake.define.SGLK_RELEASE_PYTHONS={';'.join(map(str, pythons))}"
    run(
        *(tools_bin() / "python", "-m", "build", "--no-isolation", "--outdir", DIST, f"-C{definition}"),
        env=os.environ | {"PATH": f"{tools_bin()}:{os.environ['PATH']}"},
    )
    return next(DIST.glob("*.whl")), next(DIST.glob("*.tar.gz"))


def retag(wheel: Path) -> Path:
    """For every CPython that it has a module for, and the platform that auditwheel confirms."""
    programs = conda_prefix("wheel-tools", ["auditwheel 6.*", "wheel"]) / "bin"
    report = " ".join(output_of(programs / "auditwheel", "show", wheel).split())
    platform = re.search(r'consistent with the following platform tag: "(manylinux_(\d+)_(\d+)_\w+)"', report)
    if not platform or (int(platform[2]), int(platform[3])) > UBUNTU_22_04_GLIBC:
        sys.exit(
            f"Ubuntu 22.04 would refuse this wheel; build it there or on Debian 12. auditwheel: {report}"
        )

    # Naming the ABIs too keeps it from free-threaded Pythons, for which it has no module.
    pythons = ".".join(f"cp{version.replace('.', '')}" for version in PYTHONS)
    tags = ("--python-tag", pythons, "--abi-tag", pythons, "--platform-tag", platform[1])
    return DIST / output_of(programs / "wheel", "tags", "--remove", *tags, wheel)


def main() -> None:
    argparse.ArgumentParser(prog="python3 -m tools.release", description=__doc__).parse_args()
    shutil.rmtree(DIST, ignore_errors=True)
    wheel, sdist = build()
    wheel = retag(wheel)
    if wheel.stat().st_size > MOST_WHEEL_BYTES:
        sys.exit(f"{wheel} has {wheel.stat().st_size} bytes, more than {MOST_WHEEL_BYTES}")
    write_index(INDEX, [wheel, sdist], requires_python=f">={PYTHONS[0]}")
    for path in (wheel, sdist):
        print(f"{path} ({path.stat().st_size:,} bytes)")
    print(f"Serve {DIST}, and give pip its {INDEX.name}/ as --index-url")


if __name__ == "__main__":
    main()
