"""Ranks route and sample for themselves, so all must run the same kernels.

They agree through the rendezvous store. A collective would hang on a rank that lacks the plugin, or joins
later.
"""

import collections
import contextlib
import json
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any

import torch.distributed as dist

from sglk_sglang._sglang import sglang

TIMEOUT = timedelta(seconds=120)  # ranks may be compiling

Failures = Mapping[str, str]  # reasons, by the hook's title

_rounds: collections.Counter[str] = collections.Counter()


def failures_of_all_ranks(runner: Any, own: Failures, titles: Sequence[str]) -> Failures:
    if not dist.is_initialized() or dist.get_world_size() == 1:
        return own
    # Not every stage of a pipeline has a draft model.
    ranks = _tensor_parallel_ranks() if runner.is_draft_worker else range(dist.get_world_size())
    return agree(_store_of(ranks), dist.get_rank(), ranks, own, titles)


def from_first_rank(make: Callable[[], str]) -> str:
    """What the first of the ranks that share a layer makes. All get an empty text if it is late."""
    if not dist.is_initialized() or len(ranks := _tensor_parallel_ranks()) == 1:
        return make()
    store = _store_of(ranks)
    if dist.get_rank() == ranks[0]:
        text = make()
    else:
        text = ""
        with contextlib.suppress(RuntimeError):
            store.wait(["decision"], TIMEOUT)
    decision: str = json.loads(store.compare_set("decision", "", json.dumps(text)))
    return decision


def _tensor_parallel_ranks() -> Sequence[int]:
    ranks: Sequence[int] = sglang("srt.distributed.parallel_state.get_tp_group")().ranks
    return ranks


def _store_of(ranks: Sequence[int]) -> Any:
    group = f"sglk/{ranks[0]}-{ranks[-1]}"
    _rounds[group] += 1
    return dist.distributed_c10d.PrefixStore(
        f"{group}/{_rounds[group]}", dist.distributed_c10d._get_default_store()
    )


def agree(
    store: Any,
    rank: int,
    ranks: Sequence[int],
    own: Failures,
    titles: Sequence[str],
    timeout: timedelta = TIMEOUT,
) -> Failures:
    """Every rank gets the same answer. If one stays silent, all hooks have failed."""
    store.set(str(rank), json.dumps({title: f"on rank {rank}, {reason}" for title, reason in own.items()}))
    try:
        store.wait([str(each) for each in ranks], timeout)
        found = {
            title: reason for each in ranks for title, reason in json.loads(store.get(str(each))).items()
        }
    except RuntimeError:
        found = dict.fromkeys(titles, f"a rank was silent for {timeout.seconds} s")
    # One rank may have given up just before the last came. The first decision stands for all.
    decision: Failures = json.loads(store.compare_set("decision", "", json.dumps(found)))
    if late := sorted(own.keys() - decision.keys()):  # only a rank that joins a running server can find this
        raise RuntimeError(f"the other ranks use sglk for {late[0]}, but on this one {own[late[0]]}")
    return decision
