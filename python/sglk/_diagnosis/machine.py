"""The compiler, the GPU runtime and the GPUs. Each is tried in a child process, since it may crash."""

import os
from typing import Any

from sglk._diagnosis import Findings
from sglk._filling import missing_entries
from sglk._gpus import Gpu, real_gpus, simulated_gpu, uses_amd
from sglk._loader import runtime
from sglk._worker import isolated


def examine(findings: Findings) -> dict[str, Any]:
    for name in ("SGLK_NO_COMPILE", "SGLK_LOG"):
        findings.attempt("variables", runtime.environment_flag, name)
    compiler = findings.attempt("compiler", isolated, _describe_compiler)
    library, gpus = _find_gpus(findings)

    variants = len(runtime.variant_names())
    cached: dict[str, int | None] = dict.fromkeys(gpu.target for gpu in gpus)
    for target in cached if compiler else ():
        missing = findings.attempt("compiler", isolated, missing_entries, [target], None)
        cached[target] = None if missing is None else variants - len(missing)
        if missing and not may_compile():
            findings.problems.append(
                f"SGLK_NO_COMPILE is set, and {len(missing)} of {variants} variants for {target} are not "
                f"cached. `sglk verify --arch {target}` says why"
            )

    temporary = os.environ.get("TMPDIR") or "/tmp"
    if may_compile() and not (os.path.isdir(temporary) and os.access(temporary, os.W_OK | os.X_OK)):
        findings.problems.append(f"{temporary} is not a writable folder, which compiling needs. Set TMPDIR")
    return {
        "compiler": compiler,
        "runtime": library,
        "gpus": [{**gpu._asdict(), "cached": cached[gpu.target], "variants": variants} for gpu in gpus],
    }


def may_compile() -> bool:
    try:
        return not runtime.environment_flag("SGLK_NO_COMPILE")
    except RuntimeError:
        return False  # such a value fails every miss


def _describe_compiler() -> dict[str, object]:
    compiler = runtime.compiler(uses_amd())
    listed = map(runtime.describe_target, runtime.LISTED_TARGETS if uses_amd() else [])
    return {
        "libraries": [str(library) for library in compiler.libraries],
        "identity": compiler.identity,
        "too_old_for": [target.name for target in listed if not compiler.knows(target)],
    }


def _find_gpus(findings: Findings) -> tuple[str | None, list[Gpu]]:
    if simulated := findings.attempt("variables", simulated_gpu):
        return os.environ.get("SGLK_HIP_LIBRARY") or "the simulator", [simulated]
    library, gpus = findings.attempt("GPU runtime", isolated, real_gpus) or (None, [])
    if library and not gpus:
        findings.problems.append(
            "No GPU is visible. Check HIP_VISIBLE_DEVICES, and that /dev/kfd and /dev/dri can be opened"
        )
    return library, gpus
