"""The report for a bug report. Whatever is broken becomes a line under "Problems", never an error."""

import os
import platform
import sys
import textwrap
from argparse import Namespace
from pathlib import Path
from typing import Any

import sglk
from sglk._cli.arguments import use_only
from sglk._cli.output import Report, counted, readable_size
from sglk._diagnosis import Findings, packages, serving

_VARIABLE_PREFIXES = ("SGLK_", "HIP_", "HIPRTC_", "HSA_", "ROCM_", "ROCR_", "AMD_COMGR_", "GPU_")
_VARIABLES = (
    "SGLANG_PLUGINS",
    "SGLANG_USE_AITER",
    "AMDGPU_TARGET",
    "CUDA_VISIBLE_DEVICES",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "PYTORCH_ROCM_ARCH",
    "TMPDIR",
    "XDG_CACHE_HOME",
)


def run(options: Namespace) -> Report:
    data: dict[str, Any] = {
        "version": sglk.__version__,
        "location": Path(sglk.__file__).parent,
        "python": f"{platform.python_version()} at {sys.executable}",
        "system": f"{platform.platform()}, user {os.geteuid()}",
        "variables": {
            name: value
            for name, value in sorted(os.environ.items())
            if name.startswith(_VARIABLE_PREFIXES) or name in _VARIABLES
        },
    }
    use_only(options.cache_dir)
    findings = Findings()
    data["torch"] = findings.attempt("PyTorch", packages.examine_torch, findings)
    findings.attempt("packages", packages.look_for_upstream, findings)
    data["sglang"] = findings.attempt("SGLang", serving.examine, findings)
    data |= {"compiler": None, "runtime": None, "gpus": [], "caches": []}
    try:
        from sglk._diagnosis import caches, machine
    except ImportError as error:
        findings.problems.append(f"The loader cannot be imported, so reinstall the package: {error}")
    else:
        data |= machine.examine(findings)
        data["caches"] = findings.attempt("cache", caches.examine, findings) or []
    data["problems"] = findings.problems
    return Report(data, _lines(data), succeeded=not (options.strict and findings.problems))


def _lines(data: dict[str, Any]) -> list[str]:
    torch, compiler = data["torch"], data["compiler"]
    sections = {
        "sglk": [f"{data['version']} at {data['location']}"],
        "Python": [data["python"]],
        "System": [data["system"]],
        "PyTorch": [f"{torch['version']} for {torch['build']} at {torch['location']}"] if torch else [],
        "Compiler": _compiler_lines(compiler) if compiler else [],
        "Runtime": [data["runtime"]] if data["runtime"] else [],
        "GPUs": [line for gpu in data["gpus"] for line in _gpu_lines(gpu)],
        "Caches": [_cache_line(cache) for cache in data["caches"]],
        "SGLang": _sglang_lines(data["sglang"]) if data["sglang"] else [],
        "Variables": [f"{name}={value}" for name, value in data["variables"].items()],
        "Problems": [f"- {problem}" for problem in data["problems"]],
    }
    return [
        f"{'' if number else title:10} {line}"
        for title, lines in sections.items()
        for number, line in enumerate(lines or ["none"])
    ]


def _compiler_lines(compiler: dict[str, Any]) -> list[str]:
    lines = [*compiler["libraries"], compiler["identity"]]
    if compiler["probed"]:
        lines.append(f"compiled a probe for {', '.join(compiler['probed'])}")
    if compiler["too_old_for"]:
        lines.append(f"too old for {', '.join(compiler['too_old_for'])}")
    return lines


def _sglang_lines(sglang: dict[str, Any]) -> list[str]:
    support = "supported" if sglang["supported"] else f"not tested; {serving.SUPPORTED} is"
    lines = [f"{sglang['version']} ({support})"]
    by_cause = {f"{len(sglang['hooks'])} hooks apply": sglang["hooks"]}
    for name, cause in sglang["hooks_left_out"].items():
        by_cause.setdefault(f"out, as {cause}", []).append(name)
    for title, names in by_cause.items():
        lines += textwrap.wrap(f"{title}: {', '.join(names) or 'none'}", 96, subsequent_indent="  ")
    if "hipcc" in sglang["lacks"]:
        lines.append("no hipcc: SGLang may need it for models other than those in docs/sglang.md")
    return lines


def _gpu_lines(gpu: dict[str, Any]) -> list[str]:
    size = f", {gpu['compute_units']} CUs" if gpu["compute_units"] else ""
    cached = "" if gpu["cached"] is None else f"; {gpu['cached']} of {gpu['variants']} variants cached"
    return [
        f"{gpu['architecture']} ({gpu['product']}{size}){cached}",
        f"  wave{gpu['wave_size']}, FP8 {gpu['fp8_format']}, LDS {readable_size(gpu['lds_bytes'])}, "
        f"top-k budget {readable_size(gpu['topk_lds_bytes'])}",
    ]


def _cache_line(cache: dict[str, Any]) -> str:
    access = "writable" if cache["writable"] else "read-only"
    entries = counted(cache["entries"], "entry", "entries")
    targets = f" for {', '.join(cache['targets'])}" if cache["targets"] else ""
    return f"{cache['path']} ({access}): {entries}{targets}, {readable_size(cache['bytes'])}"
