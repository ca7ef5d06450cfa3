import warnings

import pytest

from sglk._core.architectures import choose_targets
from sglk._core.loader import runtime
from support.installs import install_hip
from support.sandbox import build_library

pytestmark = pytest.mark.simulator


@pytest.mark.parametrize(
    "written",
    [
        "gfx942,gfx90a",
        "gfx942;gfx90a;",
        " gfx942 ,\tgfx90a\n",
        "GFX942 Gfx90A gfx942",
        "gfx942:sramecc+:xnack-,gfx90a:xnack+;gfx90a:xnack-",
        '"gfx942;gfx90a"',
        ["gfx942", "gfx90a,gfx942"],
    ],
    ids=repr,
)
def test_lists_as_people_write_them(written):
    assert choose_targets(written) == ["gfx942", "gfx90a"]


def test_all_is_what_the_compiler_knows_and_warns_of_the_rest():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        targets = choose_targets("gfx942,ALL")
    warned = " ".join(str(warning.message) for warning in caught)
    for name in runtime.LISTED_TARGETS:
        known = runtime.compiler(True).knows(runtime.describe_target(name))
        assert (targets.count(name), name in warned) == (known, not known)


@pytest.mark.parametrize(
    "typo, meant",
    [
        ("gfx924", "gfx942"),
        ("gxf942", "gfx942"),
        ("942", "gfx942"),
        ("gfx9500", "gfx950"),
        ("gfx90", "gfx90a"),
        ("gfx942:xnak-", "gfx942"),
        ("gfx942:gfx950", "gfx942"),
        ("gfx942é", "gfx942"),
        ("MI300X", "gfx942"),
        ("al", "all"),
    ],
)
def test_a_typo_suggests_the_nearest_name(typo, meant):
    with pytest.raises(ValueError, match=f"Did you mean {meant}"):
        choose_targets(f"gfx90a,{typo}")


@pytest.mark.parametrize("nothing", ["", " ; ", []], ids=repr)
def test_an_empty_list_does_not_mean_the_default(nothing):
    with pytest.raises(ValueError, match="is empty"):
        choose_targets(nothing)


def test_a_typo_fails_before_anything_is_compiled(sandbox):
    assert "Did you mean gfx942?" in sandbox.sglk("prewarm", "--arch", "gfx90a,gfx924", status=2).stderr
    assert not sandbox.cache.exists()


def chosen(sandbox, *arguments, **variables):
    return sandbox.sglk("verify", "--json", *arguments, status=1, **variables).json()["targets"]


def test_the_order_of_the_defaults(sandbox):
    variables = {"SGLK_HIP_LIBRARY": install_hip(sandbox.root / "none.so", ""), "PYTORCH_ROCM_ARCH": ""}
    error = sandbox.sglk("prewarm", status=2, **variables).stderr
    assert "--arch gfx942" in error
    assert "sees none" in error

    for name, value, expected in [
        ("GPU_ARCHS", "gfx1030", ["gfx1030"]),
        ("AMDGPU_TARGET", "gfx1100;gfx1101", ["gfx1100", "gfx1101"]),
        ("PYTORCH_ROCM_ARCH", "gfx1201;", ["gfx1201"]),
        (
            "SGLK_HIP_LIBRARY",
            install_hip(sandbox.root / "hip.so", "gfx942,gfx90a,gfx942"),
            ["gfx942", "gfx90a"],
        ),
        ("SGLK_SIMULATE", "gfx90a", ["gfx90a"]),
    ]:
        variables[name] = value
        assert chosen(sandbox, **variables) == expected
    repeated = ("--arch", "gfx1100", "gfx942", "--arch=gfx1030")
    assert chosen(sandbox, *repeated, **variables) == ["gfx1100", "gfx942", "gfx1030"]


def test_a_runtime_that_crashes_counts_as_no_gpu(sandbox):
    crashing = build_library(sandbox.root / "hip.so", "static int crash = (__builtin_trap(), 0);")
    assert chosen(sandbox, SGLK_HIP_LIBRARY=crashing, GPU_ARCHS="gfx942") == ["gfx942"]
    error = sandbox.sglk("verify", status=2, SGLK_HIP_LIBRARY=crashing, GPU_ARCHS="native").stderr
    assert "GPU_ARCHS has 'native'" in error
