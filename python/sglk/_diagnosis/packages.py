"""PyTorch, and other packages that claim the name `sgl_kernel`."""

import re
from importlib import metadata

from sglk._core.torch_install import package_folder, torch_versions
from sglk._diagnosis import Findings

_OLDEST_TORCH = (2, 9, 1)
_UPSTREAM_NAMES = ("sgl-kernel", "sglang-kernel")
_REINSTALL = "Run `pip uninstall sgl-kernel sglang-kernel`, then install this package again"


def examine_torch(findings: Findings) -> dict[str, object] | None:
    location = package_folder("torch")
    if location is None:
        findings.problems.append("PyTorch is not installed. Prewarming works without it, but kernels do not")
        return None
    versions = torch_versions()
    version = versions.get("__version__", "unknown")
    if "hip" in versions:
        build = f"ROCm {versions['hip']}"
    else:
        build = f"CUDA {versions['cuda']}" if "cuda" in versions else "CPU"
        findings.problems.append(f"PyTorch is a {build} build, not one for ROCm, so it cannot use an AMD GPU")
    numbers = re.match(r"(\d+)\.(\d+)\.(\d+)", version)
    if numbers and tuple(map(int, numbers.groups())) < _OLDEST_TORCH:
        oldest = ".".join(map(str, _OLDEST_TORCH))
        findings.problems.append(f"PyTorch {version} is older than {oldest}, the oldest that is supported")
    return {"version": version, "build": build, "location": location}


def look_for_upstream(findings: Findings) -> None:
    for name in _UPSTREAM_NAMES:
        for distribution in metadata.distributions(name=name):
            if "+sglk" not in distribution.version:
                findings.problems.append(
                    f"Upstream's {name} {distribution.version} is installed in "
                    f"{distribution.locate_file('')}, and claims this package's files. {_REINSTALL}"
                )

    package = package_folder("sgl_kernel")
    if package is None:
        findings.problems.append(f"`import sgl_kernel` finds nothing. {_REINSTALL}")
    elif b"sglk" not in (package / "__init__.py").read_bytes():
        findings.problems.append(f"`import sgl_kernel` gets upstream's package in {package}. {_REINSTALL}")
    elif leftovers := sorted(package.rglob("common_ops*.so")):
        findings.problems.append(f"Upstream's {leftovers[0]} is among this package's files. {_REINSTALL}")
