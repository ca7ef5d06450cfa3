"""The command line's grammar."""

import os
import re
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Mapping
from pathlib import Path

from sglk._version import __version__

_SIZE_UNITS = {"": 1, "b": 1} | {
    prefix + suffix: 1024**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix in ("", "b", "i", "ib")
}
_DAY = 24 * 3600
_AGE_UNITS = {
    "s": 1,
    "m": 60,
    "min": 60,
    "h": 3600,
    "d": _DAY,
    "w": 7 * _DAY,
    "mo": 30 * _DAY,
    "y": 365 * _DAY,
}

_TARGETS_HELP = (
    "such as gfx942, gfx942,gfx950 or all "
    "(default: the visible GPUs, else PYTORCH_ROCM_ARCH, AMDGPU_TARGET or GPU_ARCHS)"
)


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="sglk",
        description="Fill, check and trim sgl_kernel's cache of compiled GPU kernels.",
        epilog="Exit status: 0 success, 1 failure or a failed check, 2 bad usage, 130 interrupted.",
    )
    parser.add_argument("--version", action="version", version=f"sglk {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def add_command(name: str, summary: str, module: str = "", arch_help: str = "") -> ArgumentParser:
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        command.set_defaults(module=module or name)
        if arch_help:
            command.add_argument("--arch", nargs="+", action="extend", metavar="LIST", help=arch_help)
        command.add_argument(
            "--cache-dir",
            type=_folder,
            metavar="DIR",
            help="use this folder alone, in place of SGLK_CACHE_DIR and SGLK_READONLY_CACHE_DIRS",
        )
        command.add_argument("--json", action="store_true", help="print the result as JSON")
        return command

    prewarm = add_command("prewarm", "compile every kernel that the cache lacks", arch_help=_TARGETS_HELP)
    prewarm.add_argument(
        "-j",
        "--jobs",
        type=_count,
        metavar="N",
        help="processes that compile (default: one per CPU, up to 8)",
    )

    verify = add_command(
        "verify", "check that every kernel is in the cache and intact", arch_help=_TARGETS_HELP
    )
    for command in (prewarm, verify):
        command.add_argument(
            "--family",
            dest="families",
            nargs="+",
            action="extend",
            default=[],
            metavar="LIST",
            help="only these families, such as norm,sampling",
        )

    info = add_command("info", "show what was found and chosen, and what is wrong")
    info.add_argument("--strict", action="store_true", help="exit with status 1 if there is any problem")
    add_command("list", "show the cache's entries", module="listing", arch_help="only these architectures")

    prune = add_command("prune", "remove entries from the writable cache")
    prune.add_argument(
        "--unusable", action="store_true", help="remove what this release and compiler cannot use"
    )
    prune.add_argument(
        "--older-than",
        type=_age,
        metavar="AGE",
        help="remove what was written longer ago, such as 12h or 30d",
    )
    prune.add_argument(
        "--max-size", type=_size, metavar="SIZE", help="remove the oldest until the rest fit, such as 500M"
    )
    prune.add_argument("-n", "--dry-run", action="store_true", help="only say what would be removed")

    selftest = add_command(
        "selftest", "check every operator family against PyTorch, on a GPU or the simulator"
    )
    selftest.add_argument("families", nargs="*", metavar="FAMILY", help="only these families")
    selftest.add_argument(
        "--gpu", type=int, metavar="N", help="this GPU alone (default: 0, and all-reduce on all)"
    )

    bench = add_command("bench", "time every operator on this GPU, beside its floor and plain PyTorch")
    bench.add_argument(
        "names", nargs="*", metavar="NAME-PART", help="only workloads whose name has one of these"
    )
    bench.add_argument("--gpu", type=int, metavar="N", help="the GPU's index (default: 0)")
    bench.add_argument(
        "--runs", type=_count, default=3, metavar="N", help="take the median of N (default: 3)"
    )
    bench.add_argument("--compile", action="store_true", help="put the formulas through torch.compile (slow)")
    bench.add_argument("--sweeps", action="store_true", help="time ranges of shapes instead, to find cliffs")
    return parser


def use_only(folder: Path | None) -> None:
    """Makes kernel calls, and child processes, follow --cache-dir."""
    if folder:
        os.environ["SGLK_CACHE_DIR"] = str(folder)
        os.environ.pop("SGLK_READONLY_CACHE_DIRS", None)


def _folder(text: str) -> Path:
    if not text.strip():  # an unset shell variable, which must not mean the current folder
        raise ArgumentTypeError("expected a folder, not an empty string")
    from sglk._core.filling import folder_as_typed

    try:
        return folder_as_typed("the folder", text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"expected a whole number from 1 up, not {text!r}")
    return int(text)


def _size(text: str) -> float:
    return _quantity(text, _SIZE_UNITS, "a size such as 800K, 500M or 2G")


def _age(text: str) -> float:
    if text.strip().endswith("M"):
        raise ArgumentTypeError(f"{text!r} could be minutes or months; expected `min` or `mo`")
    return _quantity(text, _AGE_UNITS, "an age such as 90min, 12h, 30d, 2w or 6mo")


def _quantity(text: str, units: Mapping[str, int], expected: str) -> float:
    parts = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([a-z]*)\s*", text.lower())
    if not parts or parts[2] not in units:
        raise ArgumentTypeError(f"expected {expected}, not {text!r}")
    return float(parts[1]) * units[parts[2]]
