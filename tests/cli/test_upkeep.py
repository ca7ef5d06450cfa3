"""`sglk list` and `sglk prune`."""

import os
import time

import pytest

from sglk._core.loader import runtime
from sglk._core.metadata import read_metadata
from support.installs import install_compiler, rebuild
from support.sandbox import VARIANTS

pytestmark = pytest.mark.simulator

DAY = 24 * 3600
FOUR = VARIANTS[:4]


def age(path, days):
    then = time.time() - days * DAY
    os.utime(path, (then, then), follow_symlinks=False)


def pruned(sandbox, *arguments):
    before = set(sandbox.files())
    report = sandbox.sglk("prune", "--json", *arguments).json()
    assert {file["path"] for file in report["removed"]} == set(map(str, before - set(sandbox.files())))
    return before - set(sandbox.files())


@pytest.fixture
def mixed(sandbox):
    """Four entries, of which the first is damaged, and one by another compiler, whose path this returns."""
    library = install_compiler(sandbox.root / "rocm")
    rebuild(library)
    sandbox.fetch(FOUR[1], SGLK_HIPRTC_LIBRARY=library)
    (outdated,) = sandbox.files()
    sandbox.bake(FOUR)
    os.truncate(sandbox.entry(FOUR[0]), 100)
    return outdated


def test_list_shows_each_entry_with_its_state_registers_and_lds(sandbox, mixed):
    entries = {entry["path"]: entry for entry in sandbox.sglk("list", "--json").json()["entries"]}
    states = [entries[str(path)]["state"] for path in (mixed, *map(sandbox.entry, FOUR))]
    assert states == ["outdated", "damaged", "usable", "usable", "usable"]

    path = sandbox.entry(FOUR[2])
    kernel = read_metadata(runtime.read_entry(path)[1])
    assert 0 < kernel.vgprs <= 512 and 0 < kernel.sgprs <= 112
    rows = [line.split() for line in sandbox.sglk("list").stdout.splitlines()]
    assert rows[0] == ["TARGET", "VARIANT", "STATE", "VGPRS", "SGPRS", "LDS", "+DYNAMIC", "BYTES"]
    figures = (kernel.vgprs, kernel.sgprs, kernel.static_lds_bytes, 0, path.stat().st_size)
    assert ["gfx942", FOUR[2], "usable", *map(str, figures)] in rows
    assert "0 entries" in sandbox.sglk("list", "--arch", "gfx90a").stdout


def test_without_a_compiler_list_works_and_prune_does_not_guess(sandbox):
    sandbox.bake(FOUR)
    sandbox.variables["SGLK_HIPRTC_LIBRARY"] = "/absent.so"
    entries = sandbox.sglk("list", "--json").json()["entries"]
    assert [(entry["state"], entry["vgprs"] > 0) for entry in entries] == [("unknown", True)] * 4
    assert "nothing was removed" in sandbox.sglk("prune", "--unusable", status=1).stderr
    assert len(sandbox.files()) == 4


def test_prune_removes_what_this_release_and_compiler_cannot_use(sandbox, mixed):
    sandbox.fetch(FOUR[2], "--target", "gfx90a")
    sandbox.fetch(FOUR[2], HIPRTC_COMPILE_OPTIONS_APPEND="-DUNUSED")
    rehearsal = sandbox.sglk("prune", "--unusable", "--dry-run").stdout
    assert f"would remove {mixed.name} (outdated)" in rehearsal
    assert "would remove 2 files" in rehearsal
    assert pruned(sandbox, "--unusable") == {mixed, sandbox.entry(FOUR[0])}


def test_prune_by_age_then_by_size_takes_the_oldest(sandbox):
    sandbox.bake(FOUR)
    paths = [sandbox.entry(variant) for variant in FOUR]
    for path, days in zip(paths, (1, 40, 3, 2)):
        age(path, days)
    assert pruned(sandbox, "--older-than", "6w", "--max-size", "1.5MiB") == set()
    assert pruned(sandbox, "--older-than", "30d") == {paths[1]}
    two_newest = paths[0].stat().st_size + paths[3].stat().st_size
    assert pruned(sandbox, "--max-size", two_newest) == {paths[2]}
    assert pruned(sandbox, "--max-size", two_newest - 1) == {paths[3]}


def test_prune_removes_only_our_own_files_in_the_writable_cache(sandbox):
    layer = sandbox.bake(FOUR, sandbox.root / "layer")
    sandbox.variables["SGLK_READONLY_CACHE_DIRS"] = layer
    nested = sandbox.bake(FOUR, sandbox.cache / "nested")
    entry, link, folder, _ = map(sandbox.entry, FOUR)
    link.symlink_to(sandbox.entry(FOUR[1], layer))
    folder.mkdir()
    foreign = [sandbox.cache / name for name in ("notes.txt", "model.sglk", "poetry.lock", "upload.tmp")]
    abandoned = [entry.with_name(entry.name + suffix) for suffix in (".lock", ".0123456789abcdef.tmp")]
    for path in (entry, *foreign, *abandoned):
        path.write_text("text")
    for path in sandbox.files():
        age(path, 9)
    link.with_name(link.name + ".lock").touch()  # its holder may be at work

    assert pruned(sandbox, "--max-size", "0", "--older-than", "0s", "--unusable") == {entry, link, *abandoned}
    assert len(sandbox.files(layer)) == len(sandbox.files(nested)) == 4


def test_an_absent_cache_is_empty_and_stays_absent(sandbox):
    assert sandbox.sglk("list", "--json").json() == {"entries": []}
    assert sandbox.sglk("prune", "--unusable", "--json").json()["removed"] == []
    assert not sandbox.cache.exists()


def test_a_capital_m_is_refused_as_ambiguous(sandbox):
    sandbox.bake(FOUR)
    age(sandbox.entry(FOUR[0]), 1)
    assert "minutes or months" in sandbox.sglk("prune", "--older-than", "6M", status=2).stderr
    assert pruned(sandbox, "--older-than", "6mo") == set()


def test_files_whose_names_start_with_no_target_are_not_ours(sandbox):
    sandbox.bake(FOUR)
    entry = sandbox.entry(FOUR[0])
    for name in (
        f"backup_{entry.name}",
        f"old.{entry.name}",
        f".{entry.name}",
        f"notes{entry.name[6:]}.lock",
    ):
        entry.with_name(name).write_text("mine")
        age(entry.with_name(name), 1)
    assert pruned(sandbox, "--unusable") == set()


def test_an_error_about_a_path_that_is_not_utf8_names_its_cause(sandbox):
    file = sandbox.root / os.fsdecode(b"caf\xe9")
    file.touch()
    assert "Not a directory" in sandbox.sglk("list", "--cache-dir", file, status=1).stderr


def test_json_to_a_full_disk_is_a_plain_error(sandbox):
    with open("/dev/full", "w") as full:
        message = sandbox.sglk("list", "--json", stdout=full, status=1).stderr
    assert "No space left" in message and "Traceback" not in message
