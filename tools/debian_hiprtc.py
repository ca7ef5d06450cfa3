"""Debian's newest hiprtc, unpacked into a folder and made to load on Debian 12.

It is built against a later C library, but uses only three symbols that Debian 12's lacks. A small library
supplies those, claims every symbol version that is asked for, and passes the rest on to the real ones.
"""

import re
import shutil
import tempfile
from pathlib import Path

from tools.toolchain import debian_packages, once, output_of, prepared, run

_PACKAGES = ("libhiprtc7", "libhiprtc-builtins7", "libamd-comgr3", "libamd-comgr-dev", "libamdhip64-dev")
_BRIDGE = "libnewer_libc.so"
_BRIDGE_SOURCE = """
#include <cstdlib>
#include <iostream>  // initializes the streams, as the newer library would
extern "C" long __isoc23_strtol(const char* text, char** end, int base) { return strtol(text, end, base); }
extern "C" unsigned long __isoc23_strtoul(const char* text, char** end, int base) {
  return strtoul(text, end, base);
}
namespace std { void ios_base_library_init() {} }
"""
_BRIDGE_SYMBOLS = {"GLIBC_2.38": "__isoc23_*;", "GLIBCXX_3.4.32": "_ZSt21ios_base_library_initv;"}


def _download(work: Path) -> list[Path]:
    """From the machine's own mirror, with package lists of our own so that apt's stay as they are."""
    mirrors = output_of("apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian")
    mirror = mirrors.partition("\n")[0]
    (work / "lists" / "partial").mkdir(parents=True)
    (work / "sources.list").write_text(f"deb {mirror} sid main\ndeb {mirror} experimental main\n")
    settings = {
        "Dir::Etc::SourceList": work / "sources.list",
        "Dir::Etc::SourceParts": "-",
        "Dir::State::Lists": work / "lists",
        "Dir::Cache": work,
    }
    apt = ["apt-get", "-qq", *(f"-o{name}={value}" for name, value in settings.items())]
    work.chmod(0o755)
    run(*apt, "update")
    run(*apt, "-t", "experimental", "download", *_PACKAGES, cwd=work)
    return sorted(work.glob("*.deb"))


def _bridge_to_this_libc(libraries: list[Path], work: Path) -> None:
    versions = set(re.findall(r"Name: ((?:GLIBC|CXXABI)\S+)", output_of("readelf", "-V", *libraries)))
    (work / "versions").write_text(
        "".join(f"{v} {{ {_BRIDGE_SYMBOLS.get(v, '')} }};\n" for v in sorted(versions))
    )
    (work / "bridge.cpp").write_text(_BRIDGE_SOURCE)
    bridge = libraries[0].with_name(_BRIDGE)
    run("g++", "-shared", "-fPIC", "bridge.cpp", "-Wl,--version-script=versions", "-o", bridge, cwd=work)
    for library in libraries:
        for replaced in ("libc.so.6", "libstdc++.so.6"):
            run("patchelf", "--replace-needed", replaced, _BRIDGE, library)
        run("patchelf", "--set-rpath", "$ORIGIN", library)


def _unpack(prefix: Path) -> None:
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        packages = _download(work)
        for package in packages:
            run("dpkg-deb", "--extract", package, work / "root")
        shutil.copytree(work / "root/usr/include", prefix / "include")
        shutil.copytree(work / "root/usr/lib/x86_64-linux-gnu", prefix / "lib", symlinks=True)
        for link in list((prefix / "lib").iterdir()):
            if not link.exists():  # the development packages link to a runtime that is not fetched
                link.unlink()
        libraries = [(prefix / "lib" / file).resolve() for file in ("libhiprtc.so.7", "libamd_comgr.so.3")]
        _bridge_to_this_libc(libraries, work)


@once
def fetch() -> Path:
    """The prefix, with `lib` and `include`."""
    debian_packages("libllvm22", "libclang-common-22-dev", "patchelf")
    return prepared("debian-hiprtc", repr((_PACKAGES, _BRIDGE_SOURCE)), _unpack)
