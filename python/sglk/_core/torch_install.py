"""What can be learnt about the installed PyTorch without importing it."""

import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path


def package_folder(name: str) -> Path | None:
    try:
        spec = find_spec(name)
    except (ImportError, ValueError):  # an import hook's refusal, or a stand-in module
        return None
    return Path(spec.origin).parent if spec and spec.origin else None


def torch_versions() -> dict[str, str]:
    """Those that are set of `__version__`, `hip` and `cuda` in `torch.version`."""
    package = package_folder("torch")
    if package is None or not (package / "version.py").is_file():
        return {}
    text = (package / "version.py").read_text(errors="replace")
    return dict(re.findall(r"""^(__version__|hip|cuda)\b[^=\n]*= *['"]([^'"]+)""", text, re.MULTILINE))


def torch_library_folders() -> list[Path]:
    """Where `import torch` finds ROCm or CUDA, best first."""
    package, sdk = package_folder("torch"), package_folder("_rocm_sdk_core")
    if package is None:
        return [sdk / "lib"] if sdk else []
    beside = ("_rocm_sdk_core*/lib", "nvidia/cu[0-9]*/lib", "nvidia/cuda_nvrtc/lib")
    folders = [package / "lib"]
    folders += [folder for pattern in beside for folder in sorted(package.parent.glob(pattern))]
    if sdk:  # perhaps in another site-packages
        folders.append(sdk / "lib")
    # Once PyTorch is imported, the loader sees for itself which HIP runtime it brought.
    if "torch" not in sys.modules and (hip := _linked_hip_runtime(package / "lib" / "libc10_hip.so")):
        folders.append(hip.parent)
    return list(dict.fromkeys(folders))


def _linked_hip_runtime(library: Path) -> Path | None:
    """Asks the dynamic linker, since run paths, LD_LIBRARY_PATH and ld.so.conf all have a say."""
    if not library.is_file():
        return None
    try:
        listing = subprocess.run(["ldd", library], capture_output=True, text=True, errors="replace").stdout
    except FileNotFoundError:
        return None
    found = re.search(r"^\s*libamdhip64\.so\S* => (/.*) \(0x", listing, re.MULTILINE)
    return Path(found[1]) if found else None
