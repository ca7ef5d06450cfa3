"""The command, which does not import PyTorch, must choose the compiler of a process that does."""

from pathlib import Path

import pytest

from support.installs import ahead_on_path, install_compiler, install_torch, rebuild
from support.sandbox import VARIANTS, build_library

pytestmark = pytest.mark.simulator

VARIANT = VARIANTS[0]
SONAME = "libamdhip64.so.7"

SERVE = f"""
import torch
from sglk._core.loader import runtime
runtime.testing.code_object({VARIANT!r}, "gfx942")
print(runtime.compiler(True).libraries[0])
"""

# One job of `sglk prewarm`, which would otherwise compile the whole catalogue for each layout.
PREWARM_ONE = f"""
import sglk
from sglk._core.loader import runtime
chosen = [each for each in runtime.catalogue("gfx942") if each.name == {VARIANT!r}]
runtime.catalogue = lambda target: chosen
assert sglk.prewarm("gfx942").compiled == 1
"""


def install_rocm(folder, versioned=True):
    """The real compiler, beside an empty library in HIP's place."""
    hip = folder / (SONAME if versioned else "libamdhip64.so")
    return install_compiler(folder, versioned), build_library(hip, "", f"-Wl,-soname,{SONAME}")


def install_torch_loading(site, library):
    return install_torch(site, f"import ctypes; ctypes.CDLL({str(library)!r})")


def link_torch(site, hip, *options):
    library = build_library(site / "torch/lib/libc10_hip.so", "", "-Wl,--no-as-needed", hip, *options)
    install_torch_loading(site, library)


def bundled(root):
    hiprtc, hip = install_rocm(root / "site/torch/lib", versioned=False)
    install_torch_loading(root / "site", hip)
    return hiprtc, {}


def the_rock(root):
    hiprtc, hip = install_rocm(root / "site/_rocm_sdk_core/lib")
    install_torch_loading(root / "site", hip)
    return hiprtc, {}


def system_by_run_path(root):
    hiprtc, hip = install_rocm(root / "opt/rocm-7.2.0/lib")
    link_torch(root / "site", hip, f"-Wl,-rpath,{hip.parent}")
    return hiprtc, {}


def system_by_library_path(root):
    hiprtc, hip = install_rocm(root / "opt/rocm/lib")
    link_torch(root / "site", hip)
    return hiprtc, {"LD_LIBRARY_PATH": hip.parent}


def system_by_rocm_path(root):
    install_torch(root / "site", "", hip=None)
    return install_compiler(root / "opt/rocm/lib"), {"ROCM_PATH": root / "opt/rocm"}


@pytest.mark.parametrize(
    "layout", [bundled, the_rock, system_by_run_path, system_by_library_path, system_by_rocm_path]
)
def test_what_is_prewarmed_is_what_is_served(sandbox, layout):
    hiprtc, variables = layout(sandbox.root)
    rebuild(install_compiler(sandbox.root / "decoy/lib"))
    ahead_on_path(sandbox, sandbox.root / "site")
    sandbox.variables |= {"SGLK_HIPRTC_LIBRARY": None, "ROCM_PATH": sandbox.root / "decoy"} | variables

    assert Path(sandbox.sglk("info", "--json").json()["compiler"]["libraries"][0]) == hiprtc
    sandbox.python(PREWARM_ONE)
    assert sandbox.python(SERVE, SGLK_NO_COMPILE=1).stdout == f"{hiprtc}\n"


def test_hiprtc_without_comgr_is_an_error_not_a_crash(sandbox):
    hiprtc = install_compiler(sandbox.root / "lib")
    next(hiprtc.parent.glob("libamd_comgr.so*")).unlink()
    error = sandbox.sglk("prewarm", "--arch", "gfx942", status=1, SGLK_HIPRTC_LIBRARY=hiprtc).stderr
    assert "has no libamd_comgr.so beside it" in error


def test_of_two_loaded_hip_runtimes_pytorchs_is_used(sandbox):
    _, first = install_rocm(sandbox.root / "other/lib")
    hiprtc = install_compiler(sandbox.root / "rocm/lib")
    hip = build_library(hiprtc.with_name("libamdhip64.so.6"), 'extern "C" void hipModuleLaunchKernel() {}')
    torch = build_library(sandbox.root / "libtorch_hip.so", "", "-Wl,--no-as-needed", hip)
    code = f"""
import ctypes
ctypes.CDLL("{first}"), ctypes.CDLL("{torch}")
from sglk._core.loader import runtime
print(runtime.compiler(True).libraries[0])
runtime.gpus(True)
"""
    result = sandbox.python(code, status=1, SGLK_HIPRTC_LIBRARY=None)
    assert result.stdout == f"{hiprtc}\n"
    assert f"{hip} has no hipGetErrorString" in result.stderr
