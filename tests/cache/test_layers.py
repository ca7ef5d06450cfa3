import os
import re

import pytest

from support.sandbox import VARIANTS, digests

pytestmark = pytest.mark.simulator

FIRST, SECOND, THIRD, FOURTH = VARIANTS[:4]


def test_read_only_layers_are_searched_in_order_and_never_written(sandbox):
    upper = sandbox.bake([FIRST, SECOND, FOURTH], sandbox.root / "upper")
    lower = sandbox.bake([FIRST, SECOND], sandbox.root / "lower")
    sandbox.bake([FIRST])
    for variant in (SECOND, FOURTH):
        os.truncate(sandbox.entry(variant, upper), 100)
    before = {path: path.read_bytes() for path in (*upper.iterdir(), *lower.iterdir())}

    layers = f"{sandbox.root / 'absent'}:{upper}::{lower}:"
    result = sandbox.fetch(FIRST, SECOND, THIRD, FOURTH, SGLK_READONLY_CACHE_DIRS=layers)

    assert result.stdout == digests(FIRST, SECOND, THIRD, FOURTH)
    sources = [line.partition(" from ")[2] for line in result.log("loaded")]
    assert sources == [str(sandbox.entry(FIRST, upper)), str(sandbox.entry(SECOND, lower))]
    assert sandbox.files() == sorted(map(sandbox.entry, (FIRST, THIRD, FOURTH)))
    assert {path: path.read_bytes() for path in (*upper.iterdir(), *lower.iterdir())} == before


def test_a_forbidden_miss_says_what_each_layer_holds_and_writes_nothing(sandbox):
    empty, other, closed, damaged = (sandbox.root / name for name in ("empty", "other", "closed", "damaged"))
    sandbox.bake([], empty)
    sandbox.bake([SECOND], other)
    sandbox.bake([FIRST], closed).chmod(0)
    os.truncate(sandbox.entry(FIRST, sandbox.bake([FIRST], damaged)), 0)
    variables = {"SGLK_READONLY_CACHE_DIRS": f"{empty}:{other}:{closed}:{damaged}", "SGLK_NO_COMPILE": 1}

    error = sandbox.fetch("--unprivileged", FIRST, status=1, **variables).stderr
    assert (
        f"RuntimeError: {FIRST} for gfx942 is not in the cache, and SGLK_NO_COMPILE is set: "
        f"{empty} is empty; {other} has no entry for it; cannot list {closed}: Permission denied; "
        f"{sandbox.entry(FIRST, damaged)} is damaged: too short to be an entry; "
        f"{sandbox.cache} does not exist. Run `sglk prewarm --arch gfx942`"
    ) in error

    error = sandbox.fetch(FIRST, "--target", "gfx90a", status=1, **variables).stderr
    assert f"{other} holds only gfx942" in error
    assert "`sglk prewarm --arch gfx90a`" in error
    assert not sandbox.cache.exists()


def test_the_log_has_one_line_for_each_event(sandbox):
    sandbox.bake([FIRST, SECOND])
    os.truncate(sandbox.entry(SECOND), 0)
    lines = sandbox.fetch(FIRST, SECOND).stderr.splitlines()
    assert [re.match(r"sglk: (\w+) (\S+) for gfx942", line).groups() for line in lines] == [
        ("loaded", FIRST),
        ("compiled", SECOND),
        ("repaired", SECOND),
    ]
    assert sandbox.fetch(FIRST, THIRD, SGLK_LOG="off").stderr == ""


def test_a_mistyped_log_variable_costs_one_warning(sandbox):
    result = sandbox.fetch(FIRST, FIRST, SGLK_LOG="debug")
    assert result.stdout == digests(FIRST, FIRST)
    assert result.log("warning") == ["sglk: warning: SGLK_LOG is 'debug', expected 1 or 0; taking it as 1"]
    assert sandbox.files() == [sandbox.entry(FIRST)]


def test_a_mistyped_ban_on_compiling_does_not_allow_it(sandbox):
    assert "SGLK_NO_COMPILE is 'ture'" in sandbox.fetch(FIRST, status=1, SGLK_NO_COMPILE="ture").stderr
