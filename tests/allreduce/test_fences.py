"""The barrier's instructions, on every path through them. The simulator cannot see a missing fence."""

import re
from collections import defaultdict

import pytest
from tools.disassembly import control_flow, disassemble

from sglk._core.loader import runtime
from support.targets import skip_if_too_new

pytestmark = pytest.mark.simulator

WORD_STORE, WORD_LOAD = r"(global|flat)_store_(dword|b32) .*", r"(global|flat)_load_(dword|b32) .*"
VMCNT = r"s_waitcnt .*vmcnt\(0\).*"

# What each family must issue, by the letter that stands for it below: Drain stores, Write back,
# store the Flag, Poll, Invalidate, Join the workgroup.
CDNA3 = {
    "D": VMCNT,
    "W": "buffer_wbl2 sc0 sc1",
    "F": WORD_STORE + " sc0 sc1",
    "P": WORD_LOAD + " sc0 sc1",
    "I": "buffer_inv sc0 sc1",
    "J": "s_barrier",
}
CDNA2 = CDNA3 | {
    "W": "buffer_wbl2",
    "F": WORD_STORE,
    "P": WORD_LOAD + " glc",
    "I": "buffer_invl2",
    "i": "buffer_wbinvl1_vol",
}
RDNA3 = {
    "D": "s_waitcnt_vscnt null, 0x0",
    "F": WORD_STORE,
    "P": WORD_LOAD + " glc",
    "I": "buffer_gl1_inv",
    "i": "buffer_gl0_inv",
    "J": "s_barrier",
}
RDNA2 = RDNA3 | {"P": WORD_LOAD + " glc dlc"}
RDNA4 = {
    "D": "s_wait_storecnt(_dscnt)? 0x0",
    "W": "global_wb scope:SCOPE_SYS",
    "F": WORD_STORE + " scope:SCOPE_SYS",
    "P": WORD_LOAD + " scope:SCOPE_SYS",
    "I": "global_inv scope:SCOPE_SYS",
    "J": "s_barrier_signal -1",
}

# The letters from the last store of payload to the first poll, and from the last poll to the workgroup's next
# barrier. "s" is any other store.
FAMILIES = {
    "gfx90a": (CDNA2, "D+JD*WD+FD*P.*", ".*IiD.*J"),
    "gfx942": (CDNA3, "D+JD*WD+FD*P.*", ".*ID.*J"),
    "gfx950": (CDNA3, "D+JD*WD+FD*P.*", ".*ID.*J"),
    "gfx1030": (RDNA2, "D+JiD+FD*P.*", ".*(Ii|iI)D.*J"),
    "gfx1100": (RDNA3, "D+JiD+FD*P.*", ".*(Ii|iI)D.*J"),
    "gfx1201": (RDNA4, "D+JD*WD+FD*P.*", ".*ID.*J"),
    "gfx1250": (RDNA4, "D+JD*WD+FD*P.*", ".*ID.*J"),
}


def paths(edges, letters, start, last):
    """The letters along every path from `start` that repeats nothing, until they end in a match of `last`."""
    found, seen, pending = set(), set(), [(offset, ()) for offset in edges[start]]
    while pending:
        offset, passed = state = pending.pop()
        if state in seen or offset == start or offset in passed:
            continue
        seen.add(state)
        passed += (offset,) * len(letters[offset])
        text = "".join(map(letters.get, passed))
        if re.search(last + "$", text):
            found.add(text)
        else:
            pending += [(following, passed) for following in edges.get(offset, [])]
    return found


def misordered(listing, target):
    """The paths into and out of each polling loop that break the family's rule."""
    instructions, release, acquire = FAMILIES[target]
    patterns = instructions | {"s": "(global|flat)_store_.*"}
    letters = {
        offset: next((letter for letter, pattern in patterns.items() if re.fullmatch(pattern, text)), "")
        for offset, text in listing.items()
    }
    after, before = control_flow(listing), defaultdict(list)
    for offset, followers in after.items():
        for following in followers:
            before[following].append(offset)

    loops = [offset for offset, text in listing.items() if text.startswith("s_sleep")]
    assert loops
    faults = []
    for loop in loops:
        entries = [text[::-1] for text in paths(before, letters, loop, "J.")]
        exits = paths(after, letters, loop, "J")
        assert entries and exits, "a polling loop is not between workgroup barriers"
        faults += [text for text in entries if not re.fullmatch(release, text)]
        faults += [text for text in exits if not re.fullmatch(acquire, text)]
    return faults


def listing_of(variant, target):
    skip_if_too_new(target)
    return disassemble(runtime.testing.code_object(variant, target), target)


@pytest.mark.parametrize("target", FAMILIES)
def test_payload_is_released_before_the_flag_and_acquired_after_it(target):
    # One of each kernel and codec: the dtype does not touch the barrier.
    for variant in ("one_stage.bf16", "two_stage.bf16.exact", "two_stage.bf16.int8"):
        assert misordered(listing_of("all_reduce_" + variant, target), target) == [], variant


@pytest.mark.parametrize("target", FAMILIES)
def test_the_check_misses_no_dropped_instruction(target):
    listing, instructions = listing_of("all_reduce_one_stage.bf16", target), FAMILIES[target][0]
    for letter in instructions.keys() - {"J"}:
        dropped = {
            offset: "s_nop 0" for offset, text in listing.items() if re.fullmatch(instructions[letter], text)
        }
        assert misordered(listing | dropped, target), letter


def test_the_check_catches_a_flag_that_overtakes_the_write_back():
    listing = listing_of("all_reduce_one_stage.bf16", "gfx942")
    start = next(offset for offset, text in listing.items() if re.fullmatch(CDNA3["W"], text))
    flag = next(
        offset for offset, text in listing.items() if offset > start and re.fullmatch(CDNA3["F"], text)
    )
    waits = [
        offset for offset, text in listing.items() if start < offset < flag and re.fullmatch(VMCNT, text)
    ]
    assert misordered(listing | dict.fromkeys(waits, "s_nop 0"), "gfx942")
