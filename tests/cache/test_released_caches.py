"""Each folder of released/ holds entries as a release wrote them, and is named for its format and commit."""

import shutil
from pathlib import Path

import pytest

from support.sandbox import VARIANTS, digests

pytestmark = pytest.mark.simulator

RELEASED = sorted(Path(__file__).with_name("released").iterdir())


@pytest.fixture(params=RELEASED, ids=lambda folder: folder.name)
def old_entries(request, sandbox):
    sandbox.bake([])
    return sorted(Path(shutil.copyfile(path, sandbox.cache / path.name)) for path in request.param.iterdir())


def test_they_are_listed_whole(sandbox, old_entries):
    entries = sandbox.sglk("list", "--json").json()["entries"]
    assert [Path(entry["path"]) for entry in entries] == old_entries
    assert all(entry["state"] in ("usable", "outdated") and entry["vgprs"] > 0 for entry in entries)


def test_verify_says_why_they_miss_and_calls_leave_them_alone(sandbox, old_entries):
    before = [path.read_bytes() for path in old_entries]
    missing = sandbox.sglk("verify", "--arch", "gfx942", "--json", status=1).json()["missing"]
    reason = next(entry["reason"] for entry in missing if entry["variant"] == "activate.bf16.silu")
    assert "of another release" in reason
    assert sandbox.fetch(*VARIANTS[:2]).stdout == digests(*VARIANTS[:2])
    assert [path.read_bytes() for path in old_entries] == before


@pytest.mark.parametrize("rule", [["--unusable"], ["--max-size", "0"], ["--older-than", "0s"]], ids=" ".join)
def test_they_can_be_pruned(sandbox, old_entries, rule):
    assert len(sandbox.sglk("prune", "--json", *rule).json()["removed"]) == len(old_entries) > 0
    assert sandbox.files() == []
