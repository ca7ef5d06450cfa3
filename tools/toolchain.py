"""Fetches what development needs: Debian packages with apt, and all else into a folder of its own."""

import contextlib
import functools
import hashlib
import os
import shutil
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

ROOT = Path(__file__).resolve().parents[1]
FOLDER = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "sglk-dev"

_Result = TypeVar("_Result")
_locks: defaultdict[Hashable, threading.Lock] = defaultdict(threading.Lock)

_INSTALL_CONDA_PACKAGES = """
import asyncio, os, sys, rattler

async def install(prefix, *specs):
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
    await rattler.install(records, prefix, show_progress=False)

asyncio.run(install(*sys.argv[1:]))
os._exit(0)  # rattler's threads can outlive the interpreter
"""


def run(*command: str | Path, cwd: Path = ROOT, env: dict[str, str] | None = None) -> None:
    subprocess.run(command, cwd=cwd, env=env, check=True)


def output_of(*command: str | Path, cwd: Path = ROOT) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


@contextlib.contextmanager
def step(title: str, lock: str) -> Iterator[None]:
    """A step of set-up, which prints its time. Steps that name the same lock take turns."""
    with _locks[lock]:
        start = time.monotonic()
        print(f"{title}...", flush=True)
        yield
        print(f"{title}: {time.monotonic() - start:.0f} s", flush=True)


def once(function: Callable[..., _Result]) -> Callable[..., _Result]:
    """As `functools.cache`, but threads that ask together wait for one call."""
    cached = functools.cache(function)

    @functools.wraps(function)
    def shared(*arguments: Hashable) -> _Result:
        with _locks[function, arguments]:
            return cached(*arguments)

    return shared


def prepared(name: str, recipe: str, make: Callable[[Path], None]) -> Path:
    """A folder that `make` has filled. It is made afresh after an interruption, or if `recipe` changes."""
    folder = FOLDER / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"
    finished = folder / ".finished"
    with _locks[folder]:
        if not finished.exists():
            with step(f"Setting up {folder}", name):
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir(parents=True)
                make(folder)
                finished.touch()
    return folder


def debian_packages(*names: str) -> None:
    """Installs those that are missing."""
    states = subprocess.run(
        ["dpkg-query", "-Wf", "${db:Status-Status} ", *names], capture_output=True, text=True
    )
    if states.returncode == 0 and set(states.stdout.split()) == {"installed"}:
        return
    apt = [
        *([] if os.geteuid() == 0 else ["sudo"]),
        "env",
        "DEBIAN_FRONTEND=noninteractive",
        "apt-get",
        "-qq",
    ]
    with step(f"Installing {' '.join(names)}", "apt"):
        run(*apt, "update")
        output_of(*apt, "install", "-y", "--no-install-recommends", *names)


def tools_bin() -> Path:
    """The programs of tools/requirements.txt, and the Python that has its libraries."""
    requirements = ROOT / "tools" / "requirements.txt"

    def make(folder: Path) -> None:
        run(sys.executable, "-m", "venv", folder)
        run(folder / "bin" / "pip", "install", "-q", "--disable-pip-version-check", "-r", requirements)

    return prepared("tools", sys.version + requirements.read_text(), make) / "bin"


def install_conda_packages(prefix: Path, specs: Sequence[str]) -> None:
    """From conda-forge, given specs such as `python 3.13.*`."""
    python = tools_bin() / "python"
    with _locks["conda"]:  # installs share one cache of packages
        run(python, "-c", _INSTALL_CONDA_PACKAGES, prefix, *specs)


def conda_prefix(name: str, specs: Sequence[str]) -> Path:
    return prepared(name, repr(specs), lambda folder: install_conda_packages(folder, specs))
