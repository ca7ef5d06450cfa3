"""Builds this checkout: beside a PyTorch, whose environment stays as it is, and for the C++ tests."""

import os
import shutil
from pathlib import Path

from tools.stacks import Torch
from tools.toolchain import FOLDER, ROOT, debian_packages, once, output_of, prepared, run, step, tools_bin

BUILD = ROOT / "build"
NATIVE_TESTS = ("binding", "simulator", "unit")


@once
def _build_environment() -> dict[str, str]:
    """ccache lets each further build, for another Python or for the C++ tests, reuse the loader's objects."""
    debian_packages("ccache")
    return os.environ | {
        "PATH": f"{tools_bin()}:{os.environ['PATH']}",
        "CXX": os.environ.get("CXX", "g++"),  # pip and CMake would choose different names for it
        "CMAKE_CXX_COMPILER_LAUNCHER": "ccache",
        "CCACHE_BASEDIR": str(ROOT),
        "CCACHE_DIR": str(FOLDER / "ccache"),
        "CCACHE_NOHASHDIR": "1",
    }


def _pip_install(torch: Torch, target: Path, *arguments: str | Path) -> None:
    pip = (tools_bin() / "python", "-m", "pip", "--python", torch.python, "--disable-pip-version-check")
    options = ("--quiet", "--root-user-action=ignore", "--no-warn-conflicts", "--target", target)
    run(*pip, "install", *options, *arguments, env=_build_environment())


@once
def install(torch: Torch) -> dict[str, str]:
    """Returns the variables under which `torch.python` finds the package and its command."""
    site = BUILD / f"site-{torch.version}"
    torch.fetch()  # before the lock, so that other builds do not wait for this download
    with step(f"Building sglk for PyTorch {torch.version}", "build"):
        shutil.rmtree(site, ignore_errors=True)
        _pip_install(torch, site, f"--config-settings=build-dir=build/wheel-{torch.version}", ROOT)
    return {"PYTHONPATH": str(site), "PATH": f"{site / 'bin'}:{os.environ['PATH']}"}


def install_with_pytest(torch: Torch) -> dict[str, str]:
    pytest = prepared(
        f"pytest-{torch.version}", str(torch.python), lambda to: _pip_install(torch, to, "pytest")
    )
    variables = install(torch)
    return variables | {"PYTHONPATH": f"{variables['PYTHONPATH']}:{pytest}"}


@once
def configure_native() -> Path:
    """The folder of the C++ tests, which has the commands that clang-tidy needs."""
    debian_packages("libgtest-dev")
    folder, python = BUILD / "native", tools_bin() / "python"
    settings = {
        "CMAKE_BUILD_TYPE": "Release",
        "SGLK_BUILD_TESTS": "ON",
        "Python_EXECUTABLE": python,
        "pybind11_DIR": output_of(python, "-m", "pybind11", "--cmakedir"),
    }
    definitions = (f"-D{name}={value}" for name, value in settings.items())
    # Fresh, or CMake keeps the headers of the last run's Python. ccache still has the objects.
    run(
        "cmake",
        "--fresh",
        "-B",
        folder,
        "-GNinja",
        "--log-level=WARNING",
        *definitions,
        env=_build_environment(),
    )
    return folder


@once
def build_native() -> Path:
    folder = configure_native()
    with step("Building the C++ tests", "build"):
        run(
            "ninja",
            "--quiet",
            "-C",
            folder,
            *(f"tests/{name}/all" for name in NATIVE_TESTS),
            env=_build_environment(),
        )
    return folder
