"""Ranks route and sample for themselves, so all must run the same kernels.

They agree through the rendezvous store. A collective would hang on a rank that lacks the plugin, or joins
later.
"""

import json
from datetime import timedelta
from typing import Any

TIMEOUT = timedelta(seconds=120)  # ranks may be compiling


def agree(store: Any, rank: int, ranks: int, passed: set[str], timeout: timedelta = TIMEOUT) -> set[str]:
    """The proofs that passed everywhere, or none if a rank stays silent. Every rank gets the same answer."""
    keys = [f"sglk/proofs/{each}" for each in range(ranks)]
    store.set(keys[rank], json.dumps(sorted(passed)))
    try:
        store.wait(keys, timeout)
        common = passed.intersection(*(json.loads(store.get(key)) for key in keys))
    except RuntimeError:
        common = set()
    # One rank may have given up just before the last came. The first decision stands for all.
    return set(json.loads(store.compare_set("sglk/proofs/decision", "", json.dumps(sorted(common)))))
