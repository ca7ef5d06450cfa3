import os

import pytest

import sglk
from sglk._bench.workloads import matching
from sglk._core.words import choose_families
from support.installs import ahead_on_path, install_torch
from support.sandbox import VARIANTS, finish

pytestmark = pytest.mark.simulator

COMMANDS = ["prewarm", "verify", "info", "list", "prune", "selftest"]


def test_the_public_surface():
    assert sglk.__all__ == ["__version__", "prewarm"]
    assert {name for name in vars(sglk) if not name.startswith("_")} | {"ops"} == {"ops", "prewarm"}


def test_version_and_help(sandbox):
    assert sandbox.sglk("--version").stdout == f"sglk {sglk.__version__}\n"
    overview = sandbox.sglk("--help").stdout
    for command in COMMANDS:
        assert command in overview
        assert "--json" in sandbox.sglk(command, "--help").stdout


@pytest.mark.parametrize(
    "arguments, complaint",
    [
        ([], "COMMAND"),
        (["warm"], "invalid choice"),
        (["prewarm", "--jobs", "0"], "from 1 up"),
        (["prewarm", "--cache-dir", ""], "empty"),
        (["prune"], "say what to remove"),
        (["prune", "--max-size", "lots"], "a size such as"),
        (["prune", "--older-than", "30"], "an age such as"),
        (["list", "--arch", "mi300"], "not a GPU architecture"),
        (["selftest", "activations"], "no family is named activations"),
    ],
)
def test_bad_usage_exits_with_2(sandbox, arguments, complaint):
    result = sandbox.sglk(*arguments, status=2)
    assert complaint in result.stderr
    assert "Traceback" not in result.stderr


def test_an_error_is_json_too(sandbox):
    result = sandbox.sglk("verify", "--arch", "gfx942", "--json", status=1, SGLK_HIPRTC_LIBRARY="/absent.so")
    assert "SGLK_HIPRTC_LIBRARY" in result.json()["error"]


def test_only_the_commands_that_run_operators_import_torch(sandbox):
    install_torch(sandbox.root / "site")
    ahead_on_path(sandbox, sandbox.root / "site")
    sandbox.bake()
    sandbox.entry(VARIANTS[0]).unlink()
    for arguments in (["prewarm"], ["verify"], ["info"], ["list"], ["prune", "--unusable"]):
        assert "was imported" not in "".join(sandbox.sglk(*arguments, GPU_ARCHS="gfx942")[1:])
    for command in ("selftest", "bench"):
        assert "PyTorch was imported" in sandbox.sglk(command, status=1).stderr


def test_a_closed_pipe_is_no_traceback(sandbox):
    reader, writer = os.pipe()
    os.close(reader)
    child = sandbox.start("-m", "sglk", "list", stdout=writer)
    os.close(writer)
    assert finish(child, status=141).stderr == ""


def test_importing_loads_no_compiler_and_writes_nothing(sandbox):
    maps = sandbox.python("import sgl_kernel; print(open('/proc/self/maps').read())", SGLK_SIMULATE="gfx942")
    for library in ("libhiprtc", "libamd_comgr", "libamdhip64", "libsglk_simulator"):
        assert library not in maps.stdout
    assert not sandbox.cache.exists()


@pytest.mark.parametrize(
    "typed", ["norm;rope", " NORM , Rope ", "'norm' 'rope'", "[norm, rope]", "norm|rope;"]
)
def test_a_list_of_names_may_have_any_separator(typed):
    known = ["norm", "quant", "rope"]
    assert choose_families([typed], known) == matching(known, [typed]) == ["norm", "rope"]


@pytest.mark.parametrize("typed", [[], ["all"], [" ALL"], ["norm,all"]])
def test_all_names_every_family_and_workload(typed):
    known = ["norm", "small"]
    assert choose_families(typed, known) == matching(known, typed) == known
