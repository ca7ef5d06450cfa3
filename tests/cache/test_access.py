import stat

import pytest

from support.sandbox import VARIANTS, digests, fault, make_read_only

pytestmark = pytest.mark.simulator

TWO = VARIANTS[:2]


def read_only_folder(sandbox):
    sandbox.cache.mkdir(0o555)
    return {}


def file_in_the_way(sandbox):
    sandbox.cache.touch()
    return {}


def read_only_home(sandbox):
    sandbox.variables["HOME"].mkdir(0o555)
    return {"SGLK_CACHE_DIR": None}


def failing_disk(error):
    def arrange(sandbox):
        sandbox.bake([]).chmod(0o777)
        return fault(error)

    return arrange


HOMELESS = {"SGLK_CACHE_DIR": None, "HOME": None}
OBSTACLES = {
    "read-only": (read_only_folder, "Permission denied"),
    "not a folder": (file_in_the_way, "cannot create"),
    "full": (failing_disk("ENOSPC"), "No space left"),
    "over quota": (failing_disk("EDQUOT"), "quota"),
    "read-only home": (read_only_home, "Permission denied"),
    "relative home": (lambda _: HOMELESS | {"HOME": "tmp"}, "no home folder"),
    "no home or passwd entry": (lambda _: HOMELESS | fault("no passwd entry"), "no home folder"),
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_an_unusable_cache_costs_one_warning_and_nothing_is_stored_elsewhere(sandbox, obstacle):
    arrange, cause = OBSTACLES[obstacle]
    variables = arrange(sandbox)
    result = sandbox.fetch("--unprivileged", *TWO, SGLK_LOG=None, **variables)
    assert result.stdout == digests(*TWO)
    (warning,) = result.stderr.splitlines()
    assert cause in warning
    assert "SGLK_CACHE_DIR" in warning
    assert list(sandbox.root.rglob("*sglk*")) == []


def test_an_unprivileged_user_is_served_by_a_baked_cache_with_nowhere_to_write(sandbox):
    sandbox.fetch(*TWO)
    make_read_only(sandbox.cache)
    result = sandbox.fetch("--unprivileged", *TWO, HOME=None, TMPDIR=sandbox.root / "absent", SGLK_LOG=None)
    assert (result.stdout, result.stderr) == (digests(*TWO), "")


def test_a_hit_changes_nothing(sandbox):
    sandbox.bake(TWO)

    def times():
        return [path.stat().st_ctime_ns for path in (sandbox.cache, *sandbox.files())]

    before = times()
    assert len(sandbox.fetch(*TWO).log("loaded")) == 2
    assert times() == before


@pytest.mark.parametrize("umask", [0o022, 0o002, 0o077], ids=oct)
def test_entries_and_folders_follow_the_umask(sandbox, umask):
    sandbox.fetch(TWO[0], umask=umask)
    assert stat.S_IMODE(sandbox.cache.stat().st_mode) == 0o777 & ~umask
    assert stat.S_IMODE(sandbox.entry(TWO[0]).stat().st_mode) == 0o666 & ~umask


@pytest.mark.parametrize(
    "variables, folder",
    [
        ({}, "home/.cache/sglk"),
        ({"XDG_CACHE_HOME": "~/xdg"}, "home/xdg/sglk"),
        ({"XDG_CACHE_HOME": "relative"}, "home/.cache/sglk"),
        ({"SGLK_CACHE_DIR": "~/kernels"}, "home/kernels"),
        ({"SGLK_CACHE_DIR": '"~/my kernels"'}, "home/my kernels"),
        ({"SGLK_CACHE_DIR": "'$HOME/kernels'"}, "home/kernels"),
        ({"SGLK_CACHE_DIR": '"${HOME}"/$USER', "USER": "me"}, "home/me"),
        ({"SGLK_CACHE_DIR": "relative"}, "relative"),
        ({"XDG_CACHE_HOME": '"$HOME/xdg"'}, "home/xdg/sglk"),
        ({"SGLK_READONLY_CACHE_DIRS": '"/absent:$HOME/baked"'}, "home/baked"),
        ({"SGLK_READONLY_CACHE_DIRS": "/absent, ~/baked"}, "home/baked"),
        ({"SGLK_CACHE_DIR": '""'}, "home/.cache/sglk"),
        ({"SGLK_CACHE_DIR": " "}, "home/.cache/sglk"),
    ],
)
def test_where_the_cache_is(sandbox, variables, folder):
    sandbox.bake(TWO, sandbox.root / folder)
    result = sandbox.fetch(*TWO, **{"SGLK_CACHE_DIR": None, "SGLK_NO_COMPILE": 1} | variables)
    assert result.stdout == digests(*TWO)


@pytest.mark.parametrize(
    "variable", ["SGLK_CACHE_DIR", "SGLK_READONLY_CACHE_DIRS", "SGLK_HIPRTC_LIBRARY", "TMPDIR"]
)
@pytest.mark.parametrize(
    "text, cause",
    [
        ("$UNSET/x", "UNSET is not set"),
        ('"/x', "stray quote"),
        ("$(pwd)/x", "only a shell"),
        ("~me/x", "only a shell"),
    ],
)
def test_a_path_that_cannot_be_expanded_is_refused_by_name(sandbox, variable, text, cause):
    error = sandbox.fetch(TWO[0], status=1, **{variable: text}).stderr
    assert f"{variable} is '{text}'" in error
    assert cause in error
    assert {path.name for path in sandbox.root.iterdir()} <= {"tmp", "cache"}


def test_a_relative_path_does_not_follow_the_working_folder(sandbox):
    code = "import os; from sglk._core.loader import runtime; os.chdir('tmp')\n"
    code += f"runtime.testing.code_object({TWO[0]!r}, 'gfx942')"
    sandbox.python(code, SGLK_CACHE_DIR="cache")
    assert sandbox.files() == [sandbox.entry(TWO[0])]
    assert list(sandbox.temporary.iterdir()) == []


def test_the_commands_expand_their_folder_too(sandbox):
    sandbox.bake(TWO, sandbox.root / "home/baked")
    assert len(sandbox.sglk("list", "--json", "--cache-dir", '"$HOME/baked"').json()["entries"]) == 2
    assert "UNSET is not set" in sandbox.sglk("list", "--cache-dir", "$UNSET/baked", status=2).stderr
