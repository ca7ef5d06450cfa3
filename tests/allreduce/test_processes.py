"""Ranks as processes that exchange handles through gloo and map each other's memory."""

import contextlib

import pytest

from allreduce import scenarios
from allreduce.world import World


@pytest.fixture(scope="module")
def worlds():
    started = []
    yield started
    for world in started:
        world.close()


@pytest.fixture
def world(worlds, device, tmp_path):
    """One for all tests, unless a failure has left its ranks out of step."""
    if worlds and not worlds[0].is_intact:
        worlds.pop().close()
    if not worlds:
        worlds.append(World(8, device, tmp_path))
    return worlds[0]


def agree(digests):
    return len(set(digests)) == 1


@pytest.mark.parametrize("size", [2, 4, 6, 8])
def test_custom_sums_are_exact_with_late_ranks_changing_sizes_and_wrapping(world, size):
    assert agree(world.run(size, scenarios.custom_calls, True))


@pytest.mark.parametrize("size", [2, 4])
def test_custom_sums_are_exact_over_pcie(world, size):
    assert agree(world.run(size, scenarios.custom_calls, False))


@pytest.mark.parametrize("size", [2, 4, 8])
def test_quick_sums_are_within_bounds_with_late_ranks_changing_sizes_and_wrapping(world, size):
    assert agree(world.run(size, scenarios.quick_calls))


@pytest.mark.parametrize("size", [2, 4, 8])
def test_graphs_replay_among_eager_calls_with_their_inputs_overwritten(world, size):
    assert agree(world.run(size, scenarios.graphs))


def test_registering_again_replaces_the_peers(world):
    assert len(world.run(2, scenarios.registration_decides_what_peers_read)) == 2


def test_offsets_are_added_to_handles(world):
    assert agree(world.run(4, scenarios.offsets_are_added))


@pytest.mark.simulator
def test_a_thousand_communicators_leak_nothing(world):
    assert len(world.run(2, scenarios.many_communicators)) == 2


@pytest.mark.simulator
def test_registrations_leak_nothing_and_never_go_stale(world):
    assert agree(world.run(2, scenarios.many_registrations))


def test_a_killed_peer_ends_the_wait(device, tmp_path):
    with contextlib.closing(World(2, device, tmp_path)) as world:
        world.run(2, scenarios.connect_impatiently)
        world.processes[1].kill()
        world.processes[1].join()
        assert len(world.run(2, scenarios.outlive_the_peer, only=[0])) == 1
