import os
import shutil
from pathlib import Path

import pytest

from sglk._core.loader import runtime
from support.installs import install_compiler, rebuild
from support.sandbox import VARIANTS, digests

pytestmark = pytest.mark.simulator

VARIANT = VARIANTS[0]


def another_release(sandbox, old, new):
    """Variables that swap the loader for a copy with some of its text changed."""
    image = Path(runtime.__file__).with_name("libsglk.so").read_bytes()
    assert old in image
    copy = sandbox.root / "libsglk.so"
    copy.write_bytes(image.replace(old, new))
    return {"LD_PRELOAD": copy}


def another_compiler(sandbox):
    library = install_compiler(sandbox.root / "rocm")
    rebuild(library)
    return {"SGLK_HIPRTC_LIBRARY": library}


CHANGES = {
    "the sources of another release": lambda box: another_release(box, b"host lays out", b"HOST lays out"),
    "the options of another release": lambda box: another_release(box, b"-DSGLK_FP8_", b"-DSGLK_FP9_"),
    "another compiler": another_compiler,
    "other compiler variables": lambda _: {"HIPRTC_COMPILE_OPTIONS_APPEND": "-DUNUSED"},
}


@pytest.mark.parametrize("cause", CHANGES)
def test_a_change_misses_and_is_named(sandbox, cause):
    sandbox.bake([VARIANT])
    error = sandbox.fetch(VARIANT, status=1, SGLK_NO_COMPILE=1, **CHANGES[cause](sandbox)).stderr
    assert f"{VARIANT} for gfx942 is not in the cache" in error
    assert [named for named in CHANGES if named in error] == [cause]
    assert "`sglk prewarm --arch gfx942`" in error


def test_two_compilers_share_a_folder(sandbox):
    sandbox.bake([VARIANT])
    other = another_compiler(sandbox)
    assert len(sandbox.fetch(VARIANT, **other).log("compiled")) == 1
    assert len(sandbox.files()) == 2
    for variables in ({}, other):
        assert len(sandbox.fetch(VARIANT, SGLK_NO_COMPILE=1, **variables).log("loaded")) == 1


def test_a_copied_moved_and_backdated_cache_hits_with_a_moved_compiler(sandbox):
    sandbox.fetch(VARIANT)
    copy = shutil.copytree(sandbox.cache, sandbox.root / "copy")
    moved = copy.rename(sandbox.root / "a folder with spaces and é")
    shutil.rmtree(sandbox.cache)
    library = install_compiler(sandbox.root / "rocm")
    for path in (*moved.iterdir(), moved, library):
        os.utime(path, (0, 0))
    result = sandbox.fetch(VARIANT, SGLK_NO_COMPILE=1, SGLK_CACHE_DIR=moved, SGLK_HIPRTC_LIBRARY=library)
    assert result.stdout == digests(VARIANT)


@pytest.mark.parametrize("reported", ["gfx942:sramecc+:xnack-", "gfx942:sramecc-:xnack+"])
def test_a_bare_name_serves_a_gpu_that_reports_features(sandbox, reported):
    sandbox.bake([VARIANT])
    assert sandbox.fetch(VARIANT, "--target", reported, SGLK_NO_COMPILE=1).stdout == digests(VARIANT)
