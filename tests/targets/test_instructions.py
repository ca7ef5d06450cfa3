"""What can be seen of speed on AMD without the hardware: the instructions that each variant compiles to."""

import fnmatch
import functools
import operator
import os
import re

import pytest
from tools.disassembly import disassemble
from tools.kernel import ROOT

from sglk._cases import family
from sglk._cases._case import Code
from sglk._core.loader import runtime
from support.cases import for_each_family
from support.targets import code_objects

pytestmark = pytest.mark.simulator

# A division becomes a float reciprocal: the first for 32 bits, and one with a factor of 2^32 for 64.
INTEGER_DIVISION = r"v_rcp_iflag|\w*(fma|mac|mad)\w* .*0x4f800000"


def broken_rules(listing, needs):
    def has(instruction):
        return bool(re.search(f"^(?:{instruction})", listing, re.M))

    rules = {
        "reads 16 bytes at a time": Code.VECTOR_LOADS not in needs or has("global_load_(dwordx4|b128)"),
        "writes 16 bytes at a time": Code.VECTOR_STORES not in needs or has("global_store_(dwordx4|b128)"),
        "exchanges without LDS": Code.DPP_ONLY not in needs or not has("ds_(b?permute|swizzle)"),
        "divides no integers": not has(INTEGER_DIVISION),
        "knows every access's address space": not has("flat_"),
    }
    return [rule for rule, holds in rules.items() if not holds]


@for_each_family
def test_every_variant_has_the_instructions_that_its_family_asks_for(family_name):
    target, patterns = runtime.describe_target(os.environ["SGLK_SIMULATE"]).name, family(family_name).kernels
    codes = code_objects(target, family_name)
    assert [pattern for pattern in patterns if not fnmatch.filter(codes, pattern)] == []

    faults = {}
    for name, code in codes.items():
        needs = [needs for pattern, needs in patterns.items() if fnmatch.fnmatch(name, pattern)]
        assert needs, f"{name} matches no pattern of its family"
        listing = "\n".join(disassemble(code, target).values())
        faults[name] = broken_rules(listing, functools.reduce(operator.or_, needs))
    assert {name: rules for name, rules in faults.items() if rules} == {}


def broken_matrix_rules(listing):
    """The simulator models neither the wait between two opcodes, nor the cost of moving sums to AGPRs."""
    rules = {
        "has one matrix opcode": len(set(re.findall(r"^v_(?:mfma|wmma)\S*", listing, re.M))) <= 1,
        "keeps its sums in VGPRs": not re.search(r"^v_mfma\S* a|^v_accvgpr", listing, re.M),
    }
    return [rule for rule, holds in rules.items() if not holds]


@pytest.mark.parametrize(
    "name", [pytest.param(each, marks=pytest.mark.family(each)) for each in ("linear", "attention")]
)
def test_matrix_kernels_avoid_the_compilers_traps(name):
    target = runtime.describe_target(os.environ["SGLK_SIMULATE"]).name
    listings = {
        name: "\n".join(disassemble(code, target).values())
        for name, code in code_objects(target, name).items()
    }
    assert {name: broken for name, text in listings.items() if (broken := broken_matrix_rules(text))} == {}


def test_the_matrix_rules_catch_planted_faults():
    listing = "v_mfma_f32_16x16x32_f16 v[0:3], v[4:7]\nv_mfma_f32_16x16x16_f16 a[0:3], v[4:5]"
    assert len(broken_matrix_rules(listing)) == 2


def test_no_assembly_reads_a_register():
    """The compiler puts no wait between a matrix instruction and assembly that reads its result."""
    folders = [ROOT / "kernel_sources" / name for name in ("linear", "attention", "common")]
    files = [
        *(file for folder in folders for file in folder.iterdir()),
        *ROOT.glob("kernel_sources/platform/amd/*"),
    ]
    statements = [
        text for file in files for text in re.findall(r'\basm[ \w]*\(\s*"([^"]*)"', file.read_text())
    ]
    assert statements and {text for text in statements if not text.startswith("s_wait")} == {""}
