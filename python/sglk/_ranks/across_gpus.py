"""All-reduce over real links: a process for each GPU, set up as SGLang sets it up."""

import tempfile
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from sgl_kernel import allreduce
from sglk._cases.allreduce import assert_is_sum
from sglk._core.isolation import isolated
from sglk._core.loader import runtime
from sglk._ranks.one_device import QUICK_WORLD_SIZES, shareable
from sglk._ranks.rank import Rank

_MAX_RANKS = 8
_TIMEOUT_S = 180
_ROUNDS = 3  # stale data shows only when memory is used again


def _check_rank(rank: Rank, devices: Sequence[torch.device]) -> None:
    device, one_hop, counts = devices[rank.index], True, [2056, 40008]
    if device.type == "cuda":
        torch.cuda.set_device(device)
        one_hop = all(
            rank.gather(all(runtime.is_one_hop(device.index, d.index) for d in devices if d != device))
        )
        counts.append(4 << 20)
    max_bytes = 2 * max(counts)
    meta = allreduce.allocate_meta_buffer(allreduce.meta_size() + max_bytes)
    rank_data = torch.empty(1 << 17, dtype=torch.uint8, device=device)
    custom = allreduce.init_custom_ar(meta, rank_data, *rank.share(meta), rank.index, one_hop)
    buffer = shareable(torch.empty(max_bytes, dtype=torch.uint8), device)
    allreduce.register_buffer(custom, buffer, *rank.share(buffer))
    reductions: list[Callable[[torch.Tensor, torch.Tensor], None]] = [
        lambda inp, out: allreduce.all_reduce_unreg(custom, inp, buffer, out),
        lambda inp, out: allreduce.all_reduce_reg(
            custom, buffer[: inp.nbytes].view(inp.dtype).copy_(inp), out
        ),
    ]
    if rank.size in QUICK_WORLD_SIZES:
        quick = allreduce.init_custom_qr(rank.size, rank.index)
        allreduce.qr_open_handles(quick, rank.gather(allreduce.qr_get_handle(quick)))
        reductions.append(lambda inp, out: allreduce.qr_all_reduce(quick, inp, out, 0, False))

    torch.manual_seed(0)  # so every rank knows every input
    for count in counts * _ROUNDS:
        for reduce in reductions:
            inputs = list(torch.randn(rank.size, count).bfloat16())
            out = torch.empty_like(inputs[0], device=device)
            rank.gather(None)
            reduce(inputs[rank.index].to(device), out)
            assert_is_sum([out], inputs)
    rank.gather(None)  # no rank's memory goes while another may read it


def check_across(devices: Sequence[torch.device]) -> None:
    """Raises the error of the first rank to fail."""
    devices = devices[: min(len(devices) // 2 * 2, _MAX_RANKS)]
    failures: list[str] = []
    with tempfile.TemporaryDirectory() as folder:

        def run(index: int) -> None:
            rank = Rank(index, len(devices), Path(folder))
            try:
                isolated(_check_rank, rank, devices, timeout_s=_TIMEOUT_S)
            except RuntimeError as error:
                failures.append(f"rank {index} of {len(devices)}: {error}")
                rank.give_up()

        with ThreadPoolExecutor(len(devices)) as pool:
            list(pool.map(run, range(len(devices))))
    if failures:
        raise RuntimeError(failures[0])
