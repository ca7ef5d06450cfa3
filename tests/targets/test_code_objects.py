"""Every variant on every target of SGLK_TEST_TARGETS, judged by its code object's own metadata."""

import pytest

from sglk._core.loader import runtime
from sglk._core.metadata import read_metadata
from support.cases import for_each_family
from support.targets import chosen_targets, code_objects, variant_names

pytestmark = pytest.mark.simulator

MAX_THREADS = 1024


def broken_rules(code_object, target, threads, args_bytes, dynamic_lds_bytes=0):
    kernel = read_metadata(code_object)
    rules = {
        "is for the target": (kernel.target, kernel.wave_size) == (target.name, target.wave_size),
        "fits the LDS": kernel.static_lds_bytes + dynamic_lds_bytes <= target.lds_bytes,
        "covers the launch": threads <= kernel.max_threads <= MAX_THREADS,
        "takes the host's arguments": kernel.explicit_argument_bytes == [args_bytes],
        "does not spill": kernel.spilled_registers == 0,
        "uses no scratch": kernel.scratch_bytes == 0 and not kernel.uses_dynamic_stack,
    }
    return [rule for rule, holds in rules.items() if not holds]


@for_each_family
@pytest.mark.parametrize("name", chosen_targets())
def test_every_variant_suits_the_target(name, family_name):
    target, variants = runtime.describe_target(name), {each.name: each for each in runtime.catalogue(name)}
    faults = {}
    for variant_name, code in code_objects(name, family_name).items():
        variant = variants[variant_name]
        assert read_metadata(code).symbol == variant.symbol
        limit = variant.dynamic_lds_limit(target)
        if broken := broken_rules(code, target, variant.threads_on(target), variant.args_bytes, limit):
            faults[variant.name] = broken
    assert not faults, "\n".join(f"{variant} breaks: {', '.join(rules)}" for variant, rules in faults.items())


def probe(target, body):
    source = f"""
        #include "kernel_sources/platform/platform.h"
        struct Args {{ int* data; long index; }};
        SGLK_ENTRY(probe, 256, 1, Args) {{ {body} }}"""
    return runtime.compile_probe(source, target)


@pytest.mark.parametrize("name, other", [("gfx942", "gfx1100"), ("gfx1100", "gfx942")])
def test_the_check_catches_planted_faults(name, other):
    target = runtime.describe_target(name)
    tiled = probe(
        target,
        "__attribute__((shared)) volatile int tile[1000]; tile[args.index] = 1; *args.data = tile[3];",
    )
    room = target.lds_bytes - 4000
    assert broken_rules(tiled, target, 256, 16, room) == []
    assert broken_rules(tiled, target, 256, 16, room + 1) == ["fits the LDS"]
    assert broken_rules(tiled, target, 257, 16) == ["covers the launch"]
    assert broken_rules(tiled, target, 256, 24) == ["takes the host's arguments"]
    assert broken_rules(tiled, runtime.describe_target(other), 256, 16) == ["is for the target"]

    stacked = probe(target, "volatile int table[1000]; table[args.index] = 1; *args.data = table[3];")
    assert broken_rules(stacked, target, 256, 16) == ["uses no scratch"]

    clobbers = ", ".join(f'"s{register}"' for register in (*range(32), *range(34, 100)))
    crowded = probe(
        target,
        f"""int live[12];
            for (int& value : live) asm volatile("" : "=s"(value));
            asm volatile("" ::: {clobbers});
            for (int value : live) asm volatile("" :: "s"(value));""",
    )
    assert "does not spill" in broken_rules(crowded, target, 256, 16)


@pytest.mark.parametrize("size", [0, 3, 63, 600, 2000])
def test_a_cut_code_object_is_refused(size):
    with pytest.raises(ValueError, match="code object"):
        read_metadata(runtime.testing.code_object(variant_names("gfx942")[0], "gfx942")[:size])
