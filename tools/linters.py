"""clang-format, clang-tidy and ruff on all code, mypy on the Python source, and actionlint."""

from collections.abc import Sequence
from functools import partial
from itertools import groupby
from pathlib import Path

from tools import llvm_compilers
from tools.installation import configure_native
from tools.jobs import Command, Job
from tools.stacks import Torch
from tools.toolchain import ROOT, conda_prefix, output_of, tools_bin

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
    *("-DSGLK_WAVE_SIZE=64", "-DSGLK_MATRIX_MFMA", "-DSGLK_FP8_FORMAT=kFnuz"),
)


# LDS variables are static, and never initialized.
_NOT_FOR_LDS = "--checks=-bugprone-dynamic-static-initializers"


def all_files() -> list[Path]:
    return sorted(path for folder in (*_CODE_FOLDERS, ".github") for path in (ROOT / folder).rglob("*"))


def changed_files() -> list[Path]:
    """Since the last commit. A header stands for the sources beside it, through which clang-tidy sees it."""
    listings = (("diff", "--name-only", "HEAD"), ("ls-files", "--others", "--exclude-standard"))
    changed = {ROOT / name for listing in listings for name in output_of("git", *listing).splitlines()}
    folders = {path.parent for path in changed if path.suffix == ".h"}
    return [
        path
        for path in all_files()
        if path in changed or (path.parent in folders and path.suffix in (".cpp", ".hip"))
    ]


def lint_jobs(files: Sequence[Path], torch: Torch) -> list[Job]:
    """The linters that have something to say about these files."""

    def having(*suffixes: str) -> list[Path]:
        return [path for path in files if path.suffix in suffixes]

    def tool(name: str, *arguments: str | Path) -> Command:
        return Command([tools_bin() / name, *arguments])

    def tidy(paths: Sequence[Path], *arguments: str | Path) -> Command:
        return tool("clang-tidy", "--quiet", *paths, *arguments)

    def tidy_as_built(paths: Sequence[Path]) -> Command:
        return tidy(paths, "-p", configure_native())

    def actionlint() -> Command:
        return Command(
            [conda_prefix("actionlint", ["actionlint 1.*"]) / "bin" / "actionlint", *having(".yml")]
        )

    stand_ins = [
        path for path in having(".cpp") if path.parent.name == "llvm_compilers"
    ]  # not built by CMake
    built = (path for path in having(".cpp") if path not in stand_ins)
    by_folder = {
        name: list(paths) for name, paths in groupby(built, lambda path: path.relative_to(ROOT).parts[0])
    }
    stand_in_options = ("-std=c++20", f"-I{ROOT}", *llvm_compilers.PLACEHOLDERS)
    native, python = having(".cpp", ".h", ".hip"), having(".py", ".pyi")
    jobs = [
        *((paths, f"clang-tidy, {name}", partial(tidy_as_built, paths)) for name, paths in by_folder.items()),
        (stand_ins, "clang-tidy, stand-in compilers", partial(tidy, stand_ins, "--", *stand_in_options)),
        (
            having(".hip"),
            "clang-tidy, kernels",
            partial(tidy, having(".hip"), _NOT_FOR_LDS, "--", *_DEVICE_OPTIONS),
        ),
        (python, "mypy", lambda: tool("mypy", "--python-executable", torch.python)),
        (native, "clang-format", partial(tool, "clang-format", "--dry-run", "--Werror", *native)),
        (python, "ruff", partial(tool, "ruff", "check")),
        (python, "ruff format", partial(tool, "ruff", "format", "--check")),
        (having(".yml"), "actionlint", actionlint),
    ]
    return [Job(name, set_up) for paths, name, set_up in jobs if paths]
