"""No LDS access may be outstanding at a barrier. The simulator finishes each at once, so cannot tell."""

import re

import pytest
from tools.disassembly import control_flow, disassemble

from support.cases import for_each_family
from support.targets import chosen_targets, code_objects

pytestmark = pytest.mark.simulator

# Lane exchanges use the LDS's crossbar and not its memory.
ACCESS = re.compile(r"ds_(?!b?permute|swizzle)")
WAIT = re.compile(r"s_waitcnt .*lgkmcnt\(0\)|s_wait_(\w+_)?dscnt 0x0$")
BARRIER = re.compile(r"s_barrier(_signal)?\b")


def exposed_barriers(listing):
    """The barriers that some path reaches from an LDS access without waiting for it."""
    after = control_flow(listing, any_wave=True)
    reached, pending = set(), [offset for offset, text in listing.items() if ACCESS.match(text)]
    while pending:
        offset = pending.pop()
        if offset not in reached and not WAIT.match(listing[offset]):
            reached.add(offset)
            pending += after.get(offset, [])
    return sorted(offset for offset in reached if BARRIER.match(listing[offset]))


def listings(target, family):
    return {name: disassemble(code, target) for name, code in code_objects(target, family).items()}


@for_each_family
@pytest.mark.parametrize("target", chosen_targets())
def test_every_lds_access_is_waited_for_before_a_barrier(target, family_name):
    assert [
        name for name, listing in listings(target, family_name).items() if exposed_barriers(listing)
    ] == []


@pytest.mark.parametrize("target", chosen_targets())
def test_the_check_catches_a_missing_wait(target):
    for listing in listings(target, "topk").values():
        assert exposed_barriers({at: "s_nop 0" if WAIT.match(text) else text for at, text in listing.items()})
