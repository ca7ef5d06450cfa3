"""SGLang, the hooks that fit it, and what it needs besides this package."""

import json
import os
import shutil
import subprocess
import sys
from importlib import metadata
from importlib.util import find_spec

from sglk._diagnosis import Findings

SUPPORTED = "1.0.1"
_IMPORT_SECONDS = 300


def examine(findings: Findings) -> dict[str, object] | None:
    try:
        version = metadata.version("sglang")
    except metadata.PackageNotFoundError:
        return None
    lacks = []
    if find_spec("aiter") is None:
        lacks.append("aiter")
    if not (
        shutil.which("hipcc") or shutil.which("hipcc", path=f"{os.environ.get('ROCM_PATH', '/opt/rocm')}/bin")
    ):
        lacks.append("hipcc")
    return {
        "version": version,
        "supported": version.partition("+")[0] == SUPPORTED,
        "lacks": lacks,
        **_hooks(findings),
    }


def _hooks(findings: Findings) -> dict[str, object]:
    """In a child process, since it imports SGLang."""
    child = subprocess.run(
        [sys.executable, "-m", "sglk_sglang"],
        capture_output=True,
        text=True,
        errors="replace",
        timeout=_IMPORT_SECONDS,
    )
    if child.returncode != 0:
        findings.problems.append(f"SGLang's plugin: {(child.stderr.splitlines() or ['it crashed'])[-1]}")
        return {"hooks": [], "hooks_left_out": {}}
    causes = json.loads(child.stdout.splitlines()[-1])
    return {
        "hooks": [name for name, cause in causes.items() if not cause],
        "hooks_left_out": {name: cause for name, cause in causes.items() if cause},
    }
