"""Other installations of the real compiler, and stand-ins for HIP and for PyTorch's package."""

import shutil
from pathlib import Path

from sglk._core.loader import runtime
from support.sandbox import build_library

_OURS = ("libhiprtc.so", "libamd_comgr.so", "libamdhip64.so")


def install_compiler(folder, versioned=True):
    """Puts hiprtc and comgr in `folder`, under their sonames only or their plain names only."""
    folder.mkdir(parents=True, exist_ok=True)
    hiprtc, comgr = (library.resolve() for library in runtime.compiler(True).libraries[:2])
    for needed in hiprtc.parent.glob("*.so*"):
        if not needed.name.startswith(_OURS):
            (folder / needed.name).symlink_to(needed)

    def name_of(library):
        return ".".join(library.name.split(".")[: 3 if versioned else 2])

    (folder / name_of(comgr)).symlink_to(comgr)
    return Path(shutil.copyfile(hiprtc, folder / name_of(hiprtc)))


def rebuild(library):
    """Changes a library as another build would: in its build-id if it has one, and in its size."""
    image = bytearray(library.read_bytes())
    note = image.find(b"\x03\0\0\0GNU\0", 0, 4096)
    if note < 0:  # patchelf moves notes to the end
        note = image.rfind(b"\x03\0\0\0GNU\0")
    if note >= 0:
        image[note + 8] ^= 1
    library.write_bytes(image + b"\0")


def install_hip(library, architectures):
    """A HIP runtime with these GPUs: the simulator, configured as it loads."""
    simulator = Path(runtime.__file__).with_name("libsglk_simulator.so")
    source = f"""
        extern "C" int sglkSimConfigure(const char*, const char*);
        static int status = sglkSimConfigure("{runtime.compiler(True).libraries[1]}", "{architectures}");"""
    return build_library(library, source, simulator, f"-Wl,-rpath,{simulator.parent}")


_HIDE_SGLANG = """from importlib import metadata
version = metadata.version
metadata.version = lambda name: version("absent" if name == "sglang" else name)
"""


def install_torch(
    site, code="raise SystemExit('PyTorch was imported')", version="2.9.1", hip="7.2.0", cuda=None
):
    """This also hides the machine's own SGLang, which could not run on it."""
    package = site / "torch"
    (package / "lib").mkdir(parents=True, exist_ok=True)
    (site / "sitecustomize.py").write_text(_HIDE_SGLANG)
    (package / "__init__.py").write_text(code)
    (package / "version.py").write_text(
        f"__version__ = {version!r}\ncuda: 'str | None' = {cuda!r}\nhip: 'str | None' = {hip!r}\n"
    )
    return package


def ahead_on_path(sandbox, site):
    sandbox.variables["PYTHONPATH"] = ":".join(filter(None, [str(site), sandbox.variables["PYTHONPATH"]]))
