"""Lists of names, as people type them."""

import re
from collections.abc import Iterable, Sequence


def split_words(typed: str | Iterable[str], separators: str = "") -> list[str]:
    """In lower case, between blanks, quotes, brackets and the usual separators."""
    text = typed if isinstance(typed, str) else " ".join(typed)
    return re.findall(rf"""[^\s,;:+|'"\[\]{re.escape(separators)}]+""", text.lower())


def choose_families(typed: str | Iterable[str], known: Sequence[str]) -> list[str]:
    """Those named, or every one for "all" or for none."""
    names = list(dict.fromkeys(split_words(typed, "/")))
    if unknown := [name for name in names if name not in (*known, "all")]:
        raise ValueError(f"no family is named {', '.join(unknown)}. There are {', '.join(known)}")
    return list(known) if "all" in names or not names else names
