"""What `SGLK_SGLANG` asks for."""

import re
from typing import NamedTuple

VARIABLE = "SGLK_SGLANG"
FAMILIES = ("linear", "attention", "norm", "quant", "fused", "rope", "moe", "sampling", "speculative")
_MODES = ("auto", "off", "all", "fp8")
_SYNONYMS = dict.fromkeys(("on", "1", "true", "yes", "y", "enable", "enabled"), "auto")
_SYNONYMS |= dict.fromkeys(("0", "false", "no", "n", "none", "disable", "disabled"), "off")


class Settings(NamedTuple):
    families: frozenset[str] = frozenset(FAMILIES)
    replaces_aiter: bool = False
    packs_fp8: bool = False  # even where the GPU has FP8 products


def parse_settings(text: str) -> Settings:
    words = {_SYNONYMS.get(word, word) for word in re.findall(r"""[^\s,;:+|/'"\[\]]+""", text.lower())}
    if unknown := sorted(words - {*_MODES, *FAMILIES}):
        raise ValueError(
            f"{VARIABLE} has {unknown[0]!r}, expected on, off, all, fp8, or a list of {', '.join(FAMILIES)}"
        )
    if "off" in words and len(words) > 1:
        raise ValueError(f"{VARIABLE} is {text.strip()!r}, expected off alone")
    if "off" in words:
        return Settings(frozenset())
    return Settings(frozenset(words.intersection(FAMILIES) or FAMILIES), "all" in words, "fp8" in words)
