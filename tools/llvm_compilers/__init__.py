"""The code generators of ROCm releases whose hiprtc cannot be had here, each behind hiprtc's interface.

AMD publishes its own LLVM on PyPI, without clang. conda-forge's clang is the front end for it.
"""

import zipfile
from dataclasses import dataclass
from pathlib import Path

from tools import debian_hiprtc
from tools.stacks import Hiprtc
from tools.toolchain import ROOT, conda_prefix, prepared, run, tools_bin

_SOURCES = Path(__file__).parent
_BEFORE_GFX1250 = (
    "gfx90a",
    "gfx942",
    "gfx950",
    "gfx1030",
    "gfx1100",
    "gfx1101",
    "gfx1102",
    "gfx1150",
    "gfx1151",
    "gfx1200",
    "gfx1201",
)

# What the linter compiles the sources with.
PLACEHOLDERS = tuple(f'-D{name}=""' for name in ("CLANG", "LLD", "LLVM_LIBRARY", "TARGETS"))


@dataclass(frozen=True)
class Release:
    name: str
    clang: str  # its version
    targets: tuple[str, ...]
    wheel: str | None = None  # that holds the code generator, if it is not that clang's own


RELEASES = (
    Release("7.0-clang-20", "20.1.8", _BEFORE_GFX1250),
    Release("7.2-amd-llvm", "22.1.5", (*_BEFORE_GFX1250, "gfx1250"), "rocm-llvm-python==7.2.0.562.45"),
    Release("10.0-amd-llvm", "22.1.5", (*_BEFORE_GFX1250, "gfx1250"), "rocm-bindings-compiler==10.0.0.0.1.2"),
)


def _unpack_llvm(wheel: str, folder: Path) -> Path:
    options = ("--quiet", "--no-deps", "--python-version=3.12", "--only-binary=:all:", "--dest", folder)
    run(tools_bin() / "pip", "download", "--disable-pip-version-check", *options, wheel)
    (download,) = folder.glob("*.whl")
    with zipfile.ZipFile(download) as archive:
        (member,) = (name for name in archive.namelist() if name.endswith(("/libLLVM.so", "/librocmllvm.so")))
        (folder / "llvm.so").write_bytes(archive.read(member))
    download.unlink()

    # It links TheRock's copies of zlib and zstd, and calls neither here.
    (folder / "versions").write_text("AMDROCM_SYSDEPS_1.0 { };")
    for name in ("librocm_sysdeps_z.so.1", "librocm_sysdeps_zstd.so.1"):
        link = ("-Wl,--version-script=versions", "-Wl,--no-as-needed", "-l:libz.so.1", "-l:libzstd.so.1")
        run("g++", "-shared", "-xc++", "/dev/null", *link, "-o", name, cwd=folder)
    return folder / "llvm.so"


def hiprtc_of(release: Release) -> Hiprtc:
    return Hiprtc(release.name, lambda: _fetch(release))


def _fetch(release: Release) -> Path:
    major = release.clang.partition(".")[0]
    clang = conda_prefix(f"clang-{major}", [f"clang-{major} =={release.clang}", f"lld {major}.1.*"])
    comgr = debian_hiprtc.fetch() / "lib" / "libamd_comgr.so.3"

    def make(folder: Path) -> None:
        llvm = _unpack_llvm(release.wheel, folder) if release.wheel else next(clang.glob("lib/libLLVM.so.*"))
        definitions = {
            "CLANG": f'"{clang}/bin/clang-{major}"',
            "LLD": f'"{clang}/bin/ld.lld"',
            "LLVM_LIBRARY": f'"{llvm}"',
            "TARGETS": ",".join(f'"amdgcn-amd-amdhsa-unknown-{name}"' for name in release.targets),
        }
        build = ["g++", "-std=c++20", "-O1", "-shared", "-fPIC", "-fno-gnu-unique", f"-I{ROOT}"]
        build += [f"-D{name}={value}" for name, value in definitions.items()]
        # conda's LLVM needs conda's libstdc++, and the first one that is loaded serves all.
        link = ("-Wl,--no-as-needed", f"-Wl,-rpath,{clang / 'lib'}:{comgr.parent}")
        (folder / "lib").mkdir()
        run(*build, _SOURCES / "hiprtc.cpp", *link, "-o", folder / "lib" / "libhiprtc.so")
        run(
            *build, _SOURCES / "comgr.cpp", *link, "-lstdc++", comgr, "-o", folder / "lib" / "libamd_comgr.so"
        )

    recipe = repr((release, comgr, [path.read_text() for path in sorted(_SOURCES.glob("*.*"))]))
    return prepared(f"rocm-{release.name}", recipe, make) / "lib" / "libhiprtc.so"
