"""clang-format, clang-tidy and ruff on all code, mypy on the Python source, and actionlint."""

from itertools import groupby
from pathlib import Path

from tools import llvm_compilers
from tools.jobs import Job
from tools.stacks import Torch
from tools.toolchain import ROOT, conda_prefix, tools_bin

_CODE_FOLDERS = ("cache", "kernel_sources", "python", "runtime", "tests", "tools")

# As the loader compiles for gfx942.
_DEVICE_OPTIONS = (
    *(
        "-xhip",
        "--cuda-device-only",
        "--offload-arch=gfx942",
        "-nogpuinc",
        "-nogpulib",
        "-std=c++17",
        f"-I{ROOT}",
    ),
    *("-DSGLK_WAVE_SIZE=64", "-DSGLK_FP8_FORMAT=kFnuz"),
)


# LDS variables are static, and never initialized.
_NOT_FOR_LDS = "--checks=-bugprone-dynamic-static-initializers"


def _files(*suffixes: str) -> list[Path]:
    return sorted(
        path for folder in _CODE_FOLDERS for path in (ROOT / folder).rglob("*") if path.suffix in suffixes
    )


def lint_jobs(native_build: Path, torch: Torch) -> list[Job]:
    tools = tools_bin()
    tidy = (tools / "clang-tidy", "--quiet")
    actionlint = conda_prefix("actionlint", ["actionlint 1.*"]) / "bin" / "actionlint"
    stand_ins = sorted(ROOT.glob("tools/llvm_compilers/*.cpp"))  # the only sources that CMake does not build
    built = (path for path in _files(".cpp") if path not in stand_ins)
    by_folder = groupby(built, key=lambda path: path.relative_to(ROOT).parts[0])
    return [
        *(Job(f"clang-tidy, {folder}", [*tidy, "-p", native_build, *files]) for folder, files in by_folder),
        Job(
            "clang-tidy, stand-in compilers",
            [*tidy, *stand_ins, "--", "-std=c++20", f"-I{ROOT}", *llvm_compilers.PLACEHOLDERS],
        ),
        Job("mypy", [tools / "mypy", "--python-executable", torch.python]),
        Job("clang-tidy, kernels", [*tidy, _NOT_FOR_LDS, *_files(".hip"), "--", *_DEVICE_OPTIONS]),
        Job("clang-format", [tools / "clang-format", "--dry-run", "--Werror", *_files(".cpp", ".h", ".hip")]),
        Job("ruff", [tools / "ruff", "check"]),
        Job("ruff format", [tools / "ruff", "format", "--check"]),
        Job("actionlint", [actionlint, *sorted(ROOT.glob(".github/workflows/*.yml"))]),
    ]
