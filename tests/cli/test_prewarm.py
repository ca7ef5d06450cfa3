import contextlib
import fcntl
import os
import pty
import signal
import time

import pytest

import sglk
from support.sandbox import CATALOGUE, VARIANTS, fault, finish, make_read_only

pytestmark = pytest.mark.simulator

PREWARM = ("prewarm", "--arch", "gfx942")
VERIFY = ("verify", "--arch", "gfx942")
ABSENT = VARIANTS[:3]


@pytest.fixture
def nearly_baked(sandbox):
    sandbox.bake()
    for variant in ABSENT:
        sandbox.entry(variant).unlink()
    return sandbox


def test_prewarm_compiles_only_what_is_missing_or_damaged(nearly_baked):
    box = nearly_baked
    os.truncate(box.entry(CATALOGUE[-1]), 100)
    first = box.sglk(*PREWARM, "--json", SGLK_NO_COMPILE=1)
    assert (first.json()["compiled"], first.json()["already_cached"]) == (4, len(CATALOGUE) - 4)
    assert first.stderr.splitlines()[0] == "sglk: compiling 4"
    assert first.stderr.splitlines()[-1].startswith("sglk: compiled 4 of 4")
    assert not {"\r", "\x1b"} & set(first.stderr)
    assert box.files() == sorted(map(box.entry, CATALOGUE))
    assert not box.variables["HOME"].exists()  # comgr has kept no copies

    box.sglk(*VERIFY)
    make_read_only(box.cache)
    assert f"gfx942: 0 compiled and {len(CATALOGUE)} already cached" in box.sglk(*PREWARM).stdout


def test_verify_fails_for_one_missing_entry_and_gives_the_fix(sandbox):
    folder = sandbox.bake(folder=sandbox.root / "baked")
    assert f"{len(CATALOGUE)} of {len(CATALOGUE)}" in sandbox.sglk(*VERIFY, "--cache-dir", folder).stdout
    sandbox.entry(VARIANTS[0], folder).unlink()
    lines = sandbox.sglk(*VERIFY, "--cache-dir", folder, status=1).stdout.splitlines()
    assert lines[0] == f"{VARIANTS[0]} for gfx942: {folder} has no entry for it"
    assert lines[-1] == f"Run `sglk prewarm --arch gfx942 --cache-dir {folder}`"


def test_layers_count_unless_one_folder_is_named(nearly_baked):
    box = nearly_baked
    layers = {"SGLK_READONLY_CACHE_DIRS": box.cache, "SGLK_CACHE_DIR": box.root / "top"}
    assert box.sglk(*PREWARM, "--json", **layers).json()["compiled"] == len(ABSENT)
    box.sglk(*VERIFY, **layers)
    alone = box.sglk(*VERIFY, "--json", "--cache-dir", box.root / "top", status=1, **layers)
    assert alone.json()["intact"] == len(ABSENT)


def test_jobs_run_side_by_side_and_ctrl_c_keeps_their_work(nearly_baked):
    box = nearly_baked
    with open(f"{box.entry(ABSENT[0])}.lock", "w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)  # holds up the job that takes the first entry
        child = box.start("-m", "sglk", *PREWARM, "--jobs", 2, SGLK_LOG=None)
        while not all(box.entry(variant).exists() for variant in ABSENT[1:]):
            assert child.poll() is None
            time.sleep(0.01)
        assert not box.entry(ABSENT[0]).exists()
        os.killpg(child.pid, signal.SIGINT)
    error = finish(child, status=130).stderr
    assert "run the command again" in error
    assert "Traceback" not in error
    assert list(box.temporary.iterdir()) == []

    assert box.sglk(*PREWARM, "--json").json()["compiled"] <= 1
    assert box.files() == sorted(map(box.entry, CATALOGUE))


def test_a_terminal_gets_a_bar(nearly_baked):
    screen, terminal = pty.openpty()
    finish(nearly_baked.start("-m", "sglk", *PREWARM, stderr=terminal, SGLK_LOG=None, COLUMNS=40))
    os.close(terminal)
    shown = b""
    with contextlib.suppress(OSError), open(screen, "rb", buffering=0) as output:
        while chunk := output.read(4096):
            shown += chunk
    frames = shown.decode().strip().split("\r")
    assert [frame.split()[2] for frame in frames] == ["0/3", "1/3", "2/3", "3/3"]
    assert "#" not in frames[0] and "#]" in frames[-1]
    assert max(map(len, frames)) < 40


@pytest.mark.parametrize(
    "variables, cause",
    [
        (lambda: fault("ENOSPC"), "No space left on device"),
        (lambda: fault("die in compiler"), "its process was killed"),
        (lambda: {"HIPRTC_COMPILE_OPTIONS_APPEND": "--no-such-option"}, "no-such-option"),
        (lambda: {"SGLK_CACHE_DIR": "/dev/null/cache"}, "cannot create /dev/null/cache"),
        (lambda: {"SGLK_CACHE_DIR": None, "HOME": None, **fault("no passwd entry")}, "Set SGLK_CACHE_DIR"),
    ],
    ids=["full disk", "killed job", "compile error", "bad folder", "no folder"],
)
def test_prewarm_fails_if_it_could_not_store_something(sandbox, variables, cause):
    result = sandbox.sglk(*PREWARM, status=1, **variables())
    assert cause in result.stderr
    assert "Traceback" not in result.stderr
    assert list(sandbox.root.rglob("*.sglk")) == []


def test_prewarm_from_a_script_with_no_main_guard(nearly_baked):
    script = nearly_baked.root / "script.py"
    script.write_text("import sglk\nprint(tuple(sglk.prewarm(['GFX942'], jobs=2, cache_dir='cache')))")
    result = finish(nearly_baked.start(script, SGLK_CACHE_DIR=None, SGLK_LOG=None))
    assert (result.stdout, result.stderr) == (f"(['gfx942'], 3, {len(CATALOGUE) - 3})\n", "")


def test_prewarm_from_python_refuses_no_jobs():
    with pytest.raises(ValueError, match="jobs is 0"):
        sglk.prewarm("gfx942", jobs=0)


def test_a_family_can_be_prewarmed_and_verified_alone(sandbox):
    chosen = "--arch", "gfx942", "--family", "Grammar;kvcacheio"
    assert "--family" in sandbox.sglk("verify", *chosen, status=1).stdout
    sandbox.sglk("prewarm", *chosen)
    assert {path.name.split(".")[1] for path in sandbox.files()} == {
        "mask_tokens",
        "mask_few_tokens",
        "transfer_items",
    }
    sandbox.sglk("verify", *chosen)
    assert "no family is named nrom" in sandbox.sglk("prewarm", *chosen, "nrom", status=2).stderr
