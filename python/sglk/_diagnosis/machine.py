"""The compiler, the GPU runtime and the GPUs. The runtime is tried in a child process, since it may crash."""

from typing import Any

from sglk._core.filling import missing_entries, wanted_entries
from sglk._core.gpus import Gpu, real_gpus, simulated_gpu, uses_amd
from sglk._core.isolation import isolated
from sglk._core.loader import runtime
from sglk._diagnosis import Findings

_PROBE = """
#include "kernel_sources/platform/platform.h"
struct Args { int* out; };
SGLK_ENTRY(probe, 64, 1, Args) { *args.out = sglk::thread_index(); }
"""


def examine(findings: Findings) -> dict[str, Any]:
    for name in ("SGLK_NO_COMPILE", "SGLK_LOG"):
        findings.attempt("variables", runtime.environment_flag, name)
    for name in ("SGLK_COMPILE_TIMEOUT_S", "SGLK_ALLREDUCE_TIMEOUT_S"):
        findings.attempt("variables", runtime.environment_seconds, name)
    library, gpus = _find_gpus(findings)
    compiler = findings.attempt("compiler", _describe_compiler, gpus, findings)

    variants = {gpu.target: len(runtime.catalogue(gpu.target)) for gpu in gpus}
    cached: dict[str, int | None] = dict.fromkeys(gpu.target for gpu in gpus)
    for target in cached if compiler else ():
        missing = findings.attempt("cache", missing_entries, wanted_entries([target]), None)
        cached[target] = None if missing is None else variants[target] - len(missing)
        if missing and not may_compile():
            findings.problems.append(
                f"SGLK_NO_COMPILE is set, and {len(missing)} of {variants[target]} variants for {target} "
                f"are not cached. `sglk verify --arch {target}` says why"
            )
    return {
        "compiler": compiler,
        "runtime": library,
        "gpus": [
            {**gpu._asdict(), "cached": cached[gpu.target], "variants": variants[gpu.target]} for gpu in gpus
        ],
    }


def may_compile() -> bool:
    try:
        return not runtime.environment_flag("SGLK_NO_COMPILE")
    except RuntimeError:
        return False  # such a value fails every miss


def _describe_compiler(gpus: list[Gpu], findings: Findings) -> dict[str, object]:
    compiler = runtime.compiler(uses_amd())
    listed = [runtime.describe_target(name) for name in runtime.LISTED_TARGETS if uses_amd()]
    known = [target.name for target in listed if compiler.knows(target)]
    targets = list(dict.fromkeys(gpu.target for gpu in gpus)) or known[:1]
    return {
        "libraries": [str(library) for library in compiler.libraries],
        "identity": compiler.identity,
        "too_old_for": [target.name for target in listed if target.name not in known],
        "probed": [name for name in targets if findings.attempt("compiler", _probe, name)],
    }


def _probe(name: str) -> bool:
    """Whether it compiled something. A server that may not compile needs no temporary folder."""
    target = runtime.describe_target(name)
    runtime.compiler(target.is_amd).require(target)
    return may_compile() and bool(runtime.compile_probe(_PROBE, target))


def _find_gpus(findings: Findings) -> tuple[str | None, list[Gpu]]:
    if simulated := findings.attempt("variables", simulated_gpu):
        return runtime.environment_text("SGLK_HIP_LIBRARY") or "the simulator", [simulated]
    library, gpus = findings.attempt("GPU runtime", isolated, real_gpus) or (None, [])
    if library and not gpus:
        findings.problems.append(
            "No GPU is visible. Check HIP_VISIBLE_DEVICES, and that /dev/kfd and /dev/dri can be opened"
        )
    return library, gpus
