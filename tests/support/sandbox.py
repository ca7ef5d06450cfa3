"""Real processes around a cache of their own, for the tests of the cache and of the command line."""

import functools
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import pytest

import sglk
from sglk._core.loader import runtime

TARGET = "gfx942"
CATALOGUE = [variant.name for variant in runtime.catalogue(TARGET)]
# Quick to compile, and reached by the simplest calls.
VARIANTS = [name for name in CATALOGUE if name.startswith("activate.")]

_HERE = Path(__file__).parent
_INHERITED = ("PATH", "PYTHONPATH", "LD_LIBRARY_PATH")
_TIMEOUT_S = 300


class Finished(NamedTuple):
    status: int
    stdout: str
    stderr: str

    def json(self):
        return json.loads(self.stdout)

    def log(self, word):
        """The loader's lines that start with `word`."""
        return [line for line in self.stderr.splitlines() if line.startswith(f"sglk: {word}")]


class Sandbox:
    """Keyword arguments in capitals set a child's variables, or with None unset them."""

    def __init__(self, root):
        self.root = root
        self.cache = root / "cache"
        self.temporary = root / "tmp"
        self.temporary.mkdir()
        self.temporary.chmod(0o1777)
        self.children = []
        self.variables = {name: os.environ.get(name) for name in _INHERITED} | {
            "HOME": root / "home",
            "TMPDIR": self.temporary,
            "SGLK_CACHE_DIR": self.cache,
            "SGLK_HIPRTC_LIBRARY": hiprtc(),
            "SGLK_LOG": "1",
        }

    def start(self, *arguments, umask=0o022, stdout=subprocess.PIPE, stderr=subprocess.PIPE, **variables):
        """Starts Python, in a process group of its own."""
        variables = self.variables | variables
        child = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            env={name: str(value) for name, value in variables.items() if value is not None},
            cwd=self.root,
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=stderr,
            text=True,
            umask=umask,
            start_new_session=True,
        )
        self.children.append(child)
        return child

    def python(self, code, status=0, **settings):
        return finish(self.start("-c", code, **settings), status)

    def start_fetch(self, *arguments, **settings):
        if "--unprivileged" in arguments:
            settings = open_to_strangers() | settings
        return self.start(_HERE / "fetch_child.py", *arguments, **settings)

    def fetch(self, *arguments, status=0, **settings):
        return finish(self.start_fetch(*arguments, **settings), status)

    def sglk(self, *arguments, status=0, **settings):
        return finish(self.start("-m", "sglk", *arguments, **{"SGLK_LOG": None} | settings), status)

    def bake(self, variants=CATALOGUE, folder=None):
        """Fills a cache with copies from the test run's own, which saves compiling them again."""
        folder = folder or self.cache
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o755)
        if variants is CATALOGUE:
            sglk.prewarm(TARGET, cache_dir=_shared_cache())
        for variant in variants:
            source = _shared_entry(variant)
            Path(shutil.copyfile(source, folder / source.name)).chmod(0o644)
        return folder

    def entry(self, variant, folder=None):
        return (folder or self.cache) / _shared_entry(variant).name

    def files(self, folder=None):
        return sorted((folder or self.cache).iterdir())


@pytest.fixture
def sandbox():
    # Not under tmp_path, which an unprivileged child could not enter.
    with tempfile.TemporaryDirectory(prefix="sglk-test-") as root:
        os.chmod(root, 0o755)
        box = Sandbox(Path(root).resolve())
        yield box
        for child in box.children:
            with child:
                child.kill()


def finish(child, status=0):
    if child.stdin and child.stdin.closed:
        child.stdin = None
    stdout, stderr = child.communicate(timeout=_TIMEOUT_S)
    assert child.returncode == status, f"{stdout}\n{stderr}"
    return Finished(child.returncode, stdout, stderr)


def digests(*variants):
    """What `Sandbox.fetch` prints if it gets the right code."""
    payloads = (runtime.read_entry(_shared_entry(variant))[1] for variant in variants)
    return "".join(f"{hashlib.sha256(payload).hexdigest()}\n" for payload in payloads)


def make_read_only(folder):
    for path in (*folder.iterdir(), folder):
        path.chmod(path.stat().st_mode & ~0o222)


def hiprtc():
    return runtime.compiler(True).libraries[0]


def fault(name):
    """The variables that give a child one of the faults of faults.cpp."""
    return {"LD_PRELOAD": _faults_library(name)}


@functools.cache
def open_to_strangers():
    """The variables that give a child copies of the package and the compiler which any user may read."""
    site, lib = _scratch_folder() / "site", _scratch_folder() / "lib"
    for package in ("sglk", "sgl_kernel"):
        shutil.copytree(Path(sglk.__file__).parents[1] / package, site / package)
    lib.mkdir()
    libraries = runtime.compiler(True).libraries
    linked = re.findall(r"=> (/\S+)", subprocess.check_output(["ldd", *libraries], text=True))
    for library in {*libraries, *map(Path, linked), *hiprtc().parent.glob("libhiprtc-builtins.so*")}:
        if not library.is_relative_to("/lib") and not library.is_relative_to("/usr"):
            shutil.copy(library, lib)
    path = os.pathsep.join(filter(None, [str(site), os.environ.get("PYTHONPATH")]))
    copy = lib / hiprtc().name
    return {"PYTHONPATH": path, "SGLK_HIPRTC_LIBRARY": copy if copy.exists() else hiprtc()}


def wait_until(condition):
    deadline = time.monotonic() + _TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def build_library(path, source, *options):
    path.parent.mkdir(parents=True, exist_ok=True)
    command = [os.environ.get("CXX", "c++"), "-shared", "-fPIC", "-o", path, "-xc++", "-", "-xnone", *options]
    subprocess.run(command, input=source, text=True, check=True)
    return path


@functools.cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="sglk-test-")


def _scratch_folder():
    os.chmod(_scratch().name, 0o755)
    return Path(_scratch().name)


@functools.cache
def _faults_library(name):
    # Named as the library that it stands in for, or it would be kept from the compiler's process.
    path = _scratch_folder() / name.replace(" ", "_") / "libc.so"
    return build_library(path, (_HERE / "faults.cpp").read_text(), f'-DFAULT="{name}"', "-ldl")


def _shared_cache():
    return runtime.cache_folders()[1] or _scratch_folder() / "cache"


@functools.cache
def _shared_entry(variant):
    runtime.prewarm(variant, TARGET, _shared_cache())
    wanted = runtime.key_fields(variant, TARGET)
    candidates = _shared_cache().glob(f"{TARGET}.{variant}.{'?' * 16}.sglk")
    return next(path for path in candidates if runtime.read_entry(path)[0] == wanted)
