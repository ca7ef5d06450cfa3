"""From a list of architectures as someone wrote it, or from the machine, to the targets to work on."""

import difflib
import os
import re
import warnings
from collections.abc import Iterable

from sglk._core.gpus import real_gpus, simulated_gpu
from sglk._core.isolation import isolated
from sglk._core.loader import runtime

_BUILD_VARIABLES = ("PYTORCH_ROCM_ARCH", "AMDGPU_TARGET", "GPU_ARCHS")

# Anything else after a colon is refused, or "gfx942:gfx950" would quietly mean gfx942.
_WITH_FEATURES = re.compile(r"([\w-]+)(?::(?:sramecc|xnack)[+-]?)*:?")

# Patterns for the names on the box.
_PRODUCTS = {
    "mi2[15]0": "gfx90a",
    "mi3(0[08]|25)": "gfx942",
    "mi35[05]": "gfx950",
    "(rx|w)?6[89]00": "gfx1030",
    "(rx|w)?7900": "gfx1100",
    "rx7[78]00": "gfx1101",
    "(rx)?9060": "gfx1200",
    "(rx)?9070|r9700": "gfx1201",
}


def choose_targets(arch: str | Iterable[str] | None) -> list[str]:
    """Targets that the compiler knows, without repeats. Never a guess: with nothing to go on, it raises."""
    text, source = _default_list() if arch is None else (arch, "the architecture list")
    targets = []
    for name in split_names(text, source):
        targets += _all_targets() if name == "all" else [_compilable(name, source)]
    return list(dict.fromkeys(targets))


def split_names(text: str | Iterable[str], source: str = "the architecture list") -> list[str]:
    """Bare lower-case names, or "all". This checks their form only, and so needs no compiler."""
    words = re.findall(r"""[^\s,;'"]+""", text if isinstance(text, str) else " ".join(text))
    if not words:
        raise ValueError(f"{source} is empty. Name an architecture, such as gfx942")
    return [_bare_name(word, source) for word in words]


def _default_list() -> tuple[str | list[str], str]:
    if simulated := simulated_gpu():
        return simulated.target, "SGLK_SIMULATE"
    try:
        library, gpus = isolated(real_gpus)
        if gpus:
            return [gpu.target for gpu in gpus], "the list of visible GPUs"
        why_none = f"{library} sees none"
    except RuntimeError as error:
        why_none = str(error)
    for variable in _BUILD_VARIABLES:
        if text := os.environ.get(variable, "").strip():
            return text, variable
    raise ValueError(
        f"no GPU is visible, and none of {', '.join(_BUILD_VARIABLES)} is set. "
        f"Pass the architecture, as in `--arch gfx942` or `--arch all`.\nLooking for GPUs: {why_none}"
    )


def _bare_name(word: str, source: str) -> str:
    if word.lower() == "all":
        return "all"
    parts = _WITH_FEATURES.fullmatch(word.lower())
    try:
        return runtime.describe_target(parts[1] if parts and word.isascii() else "").name
    except RuntimeError:
        raise _misspelt(word, f"{source} has {word!r}, which is not a GPU architecture") from None


def _compilable(name: str, source: str) -> str:
    target = runtime.describe_target(name)
    compiler = runtime.compiler(target.is_amd)
    if target.is_amd and name not in runtime.LISTED_TARGETS and not compiler.knows(target):
        raise _misspelt(name, f"{source} has {name!r}, which {compiler.libraries[0]} does not know")
    compiler.require(target)
    return name


def _misspelt(word: str, complaint: str) -> ValueError:
    names = [*runtime.LISTED_TARGETS, "all"]
    typed = word.lower().partition(":")[0]
    completions = [name for name in names if name.startswith(typed)]
    nearest = completions if len(completions) == 1 else difflib.get_close_matches(typed, names, n=1)
    nearest = [target for product, target in _PRODUCTS.items() if re.match(product, typed)] or nearest
    suggestion = f" Did you mean {nearest[0]}?" if nearest else ""
    return ValueError(f"{complaint}.{suggestion} The tested ones are {', '.join(runtime.LISTED_TARGETS)}")


def _all_targets() -> list[str]:
    compiler = runtime.compiler(True)
    known = [name for name in runtime.LISTED_TARGETS if compiler.knows(runtime.describe_target(name))]
    if too_new := [name for name in runtime.LISTED_TARGETS if name not in known]:
        warnings.warn(
            f"{compiler.libraries[0]} is too old for {', '.join(too_new)}, which `all` therefore leaves out",
            stacklevel=4,
        )
    return known
