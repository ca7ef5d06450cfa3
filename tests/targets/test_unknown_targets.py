"""hiprtc crashes on an architecture that it does not know, so none may reach it."""

import re

import pytest

from sglk._core.architectures import split_names
from sglk._core.loader import runtime
from sglk._core.metadata import read_metadata

pytestmark = pytest.mark.simulator

VARIANT = runtime.catalogue("gfx942")[0].name


@pytest.mark.parametrize("name", runtime.LISTED_TARGETS)
def test_a_listed_target_compiles_or_the_compiler_is_called_too_old(name):
    compiler = runtime.compiler(True)
    if compiler.knows(runtime.describe_target(name)):
        assert runtime.testing.code_object(VARIANT, name).startswith(b"\x7fELF")
    else:
        with pytest.raises(RuntimeError, match=f"is too old for {name}. Install a newer ROCm"):
            runtime.testing.code_object(VARIANT, name)


def test_an_unlisted_target_that_the_compiler_knows_is_not_refused():
    assert "gfx1031" not in runtime.LISTED_TARGETS
    assert runtime.testing.code_object(VARIANT, "gfx1031").startswith(b"\x7fELF")


@pytest.mark.parametrize(
    "name, complaint",
    [
        ("gfx999", "does not know the architecture gfx999"),
        ("gfx11-generic", "not a GPU architecture"),
        ("gfx942,gfx950", "not a GPU architecture"),
        ("", "not a GPU architecture"),
    ],
)
def test_other_names_raise(name, complaint):
    with pytest.raises(RuntimeError, match=complaint):
        runtime.testing.code_object(VARIANT, name)


def test_a_strict_stepping_keeps_its_name_and_takes_its_familys_description():
    strict, plain = map(runtime.describe_target, ("GFX1250-strict:xnack-", "gfx1250"))
    assert strict.name == runtime.key_fields(VARIANT, strict.name)["target"] == "gfx1250-strict"
    assert (strict.wave_size, strict.lds_bytes) == (plain.wave_size, plain.lds_bytes) == (32, 320 * 1024)
    assert "--offload-arch=gfx1250-strict " in runtime.key_fields(VARIANT, strict.name)["options"]
    assert split_names("gfx1250-strict:xnack-") == ["gfx1250-strict"]


@pytest.mark.parametrize("triple", [b"amdgcn-amd-amdhsa--", b"amdgpu9.42-amd-hsa-"])
def test_the_triple_before_a_targets_name_may_be_spelt_any_way(triple):
    code = re.sub(rb"amdgcn-amd-amdhsa--", triple, runtime.testing.code_object(VARIANT, "gfx942"))
    assert read_metadata(code).target == "gfx942"
