"""Machines that differ from the usual one, and ranks that replay different graphs."""

import os
import sys

import pytest
import torch

from sgl_kernel import allreduce
from sglk._cases.allreduce import assert_is_sum, reduce_unregistered, reduced
from sglk._ranks.across_gpus import check_across
from sglk._ranks.one_device import local_ranks
from support import simulator
from support.scripts import run_script

pytestmark = pytest.mark.simulator


def check_a_sum(ranks):
    inputs = list(torch.randn(2, 1024).bfloat16())
    assert_is_sum(reduced(ranks, reduce_unregistered, inputs), inputs)


def test_ranks_of_one_process_need_no_ipc(device):
    with simulator.machine(has_ipc=False), local_ranks(device, 2, compute_units=1) as ranks:
        check_a_sum(ranks)


def test_the_staging_buffer_needs_no_ipc_handle(device):
    """On the simulator an ordinary CPU tensor has none, like memory from expandable segments."""
    with local_ranks(device, 2, compute_units=1) as ranks:
        ranks.buffers = [torch.empty(8192, dtype=torch.uint8) for _ in range(2)]
        ranks.register(ranks.buffers)
        check_a_sum(ranks)


@pytest.mark.parametrize("target", ["gfx1201"], indirect=True)
def test_memory_that_is_cached_though_asked_not_to_be_is_refused(device, target):
    with simulator.machine(hip_version=70_100_000), pytest.raises(RuntimeError, match=r"ROCm 7\.2 or later"):
        allreduce.init_custom_qr(2, 0)


@pytest.mark.parametrize("target", ["gfx1201"], indirect=True)
def test_a_meta_buffer_of_any_size_can_be_exported(device, target):
    with local_ranks(device, 2, mailbox_bytes=4096 + 16, compute_units=1) as ranks:
        check_a_sum(ranks)


@pytest.mark.parametrize("graph_of_rank", [(1, 1), (0, 1), (1, 0)], ids=str)
@pytest.mark.parametrize("elements", [6144, 48 * 6144], ids=["one stage", "two stages"])
@pytest.mark.filterwarnings("ignore:.*use of fork")
def test_ranks_may_replay_different_graphs(device, graph_of_rank, elements):
    """The simulator keeps one recording for each process, so a forked child holds each that is replayed."""
    hooks, (wait, go), children = simulator.library(), os.pipe(), []
    inputs = torch.randint(-50, 50, (2, 2, elements)).bfloat16().share_memory_()  # graph, rank, element
    outs = torch.zeros_like(inputs).share_memory_()
    with local_ranks(device, 2, compute_units=1) as ranks:
        for graph in range(2):
            for rank in range(2):
                hooks.sglkSimSetCapturing(1)
                allreduce.all_reduce_reg(ranks.custom[rank], inputs[graph, rank], outs[graph, rank])
                hooks.sglkSimSetCapturing(0)
                if graph_of_rank[rank] == graph:
                    if (child := os.fork()) == 0:
                        os.close(go)
                        os._exit(hooks.sglkSimReplay() if os.read(wait, 1) else 1)
                    children.append(child)
            ranks.register_captured()
        os.write(go, b"go")
        assert [os.waitpid(child, 0)[1] for child in children] == [0, 0]
    replayed = list(enumerate(graph_of_rank))
    assert_is_sum([outs[g, rank] for rank, g in replayed], [inputs[g, rank] for rank, g in replayed])


def test_the_selftest_crosses_processes(device):
    check_across([device] * 3)


def test_the_selftest_names_a_rank_that_fails(device):
    with pytest.raises(RuntimeError, match=r"rank 1 of 2: .*Meta"):
        check_across([device, torch.device("meta")])


_RANK = """
    import os, sys
    sys.path[:0] = {path}
    import torch
    from sgl_kernel import allreduce
    from support import simulator

    for name in {gpus}:  # the simulator gains a GPU for each target, and the last is this rank's
        os.environ["SGLK_SIMULATE"] = name
        allreduce.qr_destroy(allreduce.init_custom_qr(2, {rank}))
    with simulator.machine(**{machine}):
        communicator = allreduce.init_custom_qr(2, {rank})
        own = allreduce.qr_get_handle(communicator)
        try:
            allreduce.qr_open_handles(communicator, [own, torch.tensor({peer}, dtype=own.dtype)])
        except RuntimeError as error:
            print(error if {peer} else own.tolist())
"""


@pytest.mark.parametrize(
    "machine, message",
    [
        ({"has_ipc": False}, "HSA_ENABLE_IPC_MODE_LEGACY=0"),
        ({"has_peer_access": False}, "expected peer access"),
    ],
    ids=["no IPC", "no peer access"],
)
def test_a_peer_that_cannot_be_mapped_is_refused_with_the_cause(machine, message):
    def run(rank, gpus, peer):
        return run_script(
            _RANK.format(path=sys.path, rank=rank, gpus=gpus, machine=machine, peer=peer)
        ).stdout

    handle = run(1, ["gfx942", "gfx90a"], []).strip()
    assert message in run(0, ["gfx942", "gfx90a", "gfx942"], handle)
