"""On Radeons, sglk's all-reduce serves if a trial finds it right and faster than RCCL. AITER's never does.

Peer access over PCIe hangs or crawls on some machines, and nothing but a trial tells which.
"""

import math
import os
import tempfile
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch
import torch.distributed as dist

from sglk_sglang._machine import gpu_index, is_radeon
from sglk_sglang._sglang import Function, log, sglang, wrap_on_import

_CUSTOM = "srt.distributed.device_communicators.custom_all_reduce"

# The largest message to serve, by the ranks of a group. A server has several groups of the same ranks.
_limits: dict[tuple[int, ...], int] = {}


class _Untried:
    """Holds the place of a group's communicator until the group has RCCL to compare with."""

    disabled = True

    def __init__(self, **_: Any) -> None:
        pass


def _dispatch(original: Function, *args: Any, **kwargs: Any) -> Any:
    is_chosen = sglang("srt.environ.envs").SGLANG_OPT_USE_CUSTOM_ALL_REDUCE_V2.is_set() or (
        "SGLANG_USE_AITER_AR" in os.environ and sglang("srt.utils.get_bool_env_var")("SGLANG_USE_AITER_AR")
    )
    return _Untried if is_radeon() and not is_chosen else original(*args, **kwargs)


def _make_group(original: Function, group: Any, *args: Any, **kwargs: Any) -> None:
    original(group, *args, **kwargs)
    if isinstance(group.ca_comm, _Untried):
        ranks = tuple(group.ranks)
        if ranks not in _limits:
            _limits[ranks], finding = _try(group)
            if group.rank_in_group == 0:
                log.info("sglk: the all-reduce of ranks %s %s", list(ranks), finding)
        group.ca_comm = _communicator(group, _limits[ranks]) if _limits[ranks] else None


def _gather(group: Any, value: Any) -> list[Any]:
    values = [None] * group.world_size
    dist.all_gather_object(values, value, group.cpu_group)
    return values


def _try(group: Any) -> tuple[int, str]:
    """The largest message on which ours wins, and the finding in words. Both are the same on every rank."""
    from sglk._ranks import link_trial
    from sglk._ranks.rank import Rank

    custom = sglang(_CUSTOM)
    if group.world_size not in custom.CustomAllreduce._SUPPORTED_WORLD_SIZES:
        return 0, f"is RCCL's: ours does not take {group.world_size} ranks"
    if not all(sglang("srt.distributed.parallel_state.in_the_same_node_as")(group.cpu_group, source_rank=0)):
        return 0, "is RCCL's: they span several nodes"

    device = torch.device("cpu") if (index := gpu_index()) is None else torch.device("cuda", index)
    theirs = {}
    for size in link_trial.MESSAGE_BYTES:
        message = torch.zeros(size // 2, dtype=torch.bfloat16, device=device)
        call = partial(dist.all_reduce, message, group=group.device_group)
        theirs[size] = max(_gather(group, link_trial.seconds_for_each(call, device)))
    if custom._use_amd_deterministic_impl():  # RCCL's order of sums varies, so ours need only be right
        theirs = dict.fromkeys(theirs, math.inf)

    with tempfile.TemporaryDirectory() as folder:
        rank = Rank(group.rank_in_group, group.world_size, Path(_gather(group, folder)[0]))
        try:
            outcome: Any = link_trial.try_links(rank, device, theirs)
        except RuntimeError as error:
            outcome = str(error)
        outcomes = _gather(group, outcome)
    if errors := [each for each in outcomes if isinstance(each, str)]:
        return (
            0,
            f"is RCCL's: in a trial of ours, {min(errors, key=lambda each: each == Rank.ANOTHER_FAILED)}",
        )
    ours = outcomes[0]
    times = ", ".join(
        f"{size >> 10} KiB in {ours[size] * 1e6:.0f} us against {theirs[size] * 1e6:.0f}" for size in ours
    )
    if limit := max((size for size in ours if ours[size] < theirs[size]), default=0):
        return limit, f"is ours up to {limit >> 10} KiB: {times}"
    return 0, f"is RCCL's: ours is slower, {times}"


def _communicator(group: Any, limit: int) -> Any:
    """SGLang's own class. It would ask amdsmi for xGMI links, and take no call without them."""
    custom = sglang(_CUSTOM)
    with mock.patch.object(custom, "can_use_custom_all_reduce_with_nvlink", return_value=False):
        communicator = custom.CustomAllreduce(
            group.cpu_group, group.device, enable_register_for_capturing=False
        )
    communicator.full_nvlink, communicator.max_size = True, limit
    return communicator


def arrange() -> None:
    by_hand = "pass --disable-custom-all-reduce on several Radeons"
    wrap_on_import(f"{_CUSTOM}.dispatch_custom_allreduce", _dispatch, by_hand)
    wrap_on_import("srt.distributed.parallel_state.GroupCoordinator.__init__", _make_group, by_hand)
