"""What `SGLK_SGLANG` asks for."""

import re
from typing import NamedTuple

VARIABLE = "SGLK_SGLANG"
FAMILIES = ("norm", "quant", "fused", "rope", "moe", "sampling", "speculative")
_MODES = ("auto", "off", "all")
_SYNONYMS = dict.fromkeys(("on", "1", "true", "yes", "y", "enable", "enabled"), "auto")
_SYNONYMS |= dict.fromkeys(("0", "false", "no", "n", "none", "disable", "disabled"), "off")


class Settings(NamedTuple):
    families: frozenset[str] = frozenset(FAMILIES)
    replaces_aiter: bool = False


def parse_settings(text: str) -> Settings:
    words = {_SYNONYMS.get(word, word) for word in re.findall(r"""[^\s,;:+|/'"\[\]]+""", text.lower())}
    if unknown := sorted(words - {*_MODES, *FAMILIES}):
        raise ValueError(
            f"{VARIABLE} has {unknown[0]!r}, expected on, off, all, or a list of {', '.join(FAMILIES)}"
        )
    if "off" in words and len(words) > 1:
        raise ValueError(f"{VARIABLE} is {text.strip()!r}, expected off alone")
    if "off" in words:
        return Settings(frozenset())
    return Settings(frozenset(words.intersection(FAMILIES) or FAMILIES), "all" in words)
