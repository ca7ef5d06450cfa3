"""hiprtc crashes on an architecture that it does not know, so none may reach it."""

import pytest

from sglk._loader import runtime

pytestmark = pytest.mark.simulator

VARIANT = runtime.variant_names()[0]


@pytest.mark.parametrize("name", runtime.LISTED_TARGETS)
def test_a_listed_target_compiles_or_the_compiler_is_called_too_old(name):
    compiler = runtime.compiler(True)
    if compiler.knows(runtime.describe_target(name)):
        assert runtime.code_object(VARIANT, name).startswith(b"\x7fELF")
    else:
        with pytest.raises(RuntimeError, match=f"is too old for {name}. Install a newer ROCm"):
            runtime.code_object(VARIANT, name)


def test_an_unlisted_target_that_the_compiler_knows_is_not_refused():
    assert "gfx1031" not in runtime.LISTED_TARGETS
    assert runtime.code_object(VARIANT, "gfx1031").startswith(b"\x7fELF")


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
        runtime.code_object(VARIANT, name)
