"""Compiles kernel variants from the working tree, with no rebuild, and prints their AMD code.

With `--show cost`, runs workloads on the simulator instead, as last built, and prints what they execute.
"""

import argparse
import fnmatch
import os
import re
import sys
from collections import Counter
from pathlib import Path

from tools.disassembly import disassemble

from sglk._core.loader import runtime
from sglk._core.metadata import read_metadata

ROOT = Path(__file__).parents[1]


def with_includes_inlined(text: str, name: str, other_vendor: str, seen: set[str]) -> str:
    """The loader would take headers from the copy that it embeds."""
    lines = [f'#line 1 "{name}"']
    for number, line in enumerate(text.splitlines(), start=1):
        include = re.fullmatch(r'#include "(.+)"', line)
        if include and include[1] not in seen and f"/{other_vendor}/" not in include[1]:
            seen.add(include[1])
            lines.append(
                with_includes_inlined((ROOT / include[1]).read_text(), include[1], other_vendor, seen)
            )
            lines.append(f'#line {number + 1} "{name}"')
        else:
            lines.append("" if include or line == "#pragma once" else line)
    return "\n".join(lines)


def compile_from_tree(variant: runtime.Variant, target: runtime.Target) -> bytes:
    other_vendor = "nvidia" if target.is_amd else "amd"
    return runtime.compile_probe(with_includes_inlined(variant.source, "entry", other_vendor, set()), target)


def describe(variant: runtime.Variant, target: runtime.Target, options: argparse.Namespace) -> str:
    code = compile_from_tree(variant, target)
    if not target.is_amd:
        return f"{variant.name}: compiles to {len(code)} bytes"
    kernel = read_metadata(code)
    listing = disassemble(code, target.name)
    while listing[max(listing)] in ("s_code_end", "s_nop 0"):  # padding
        listing.popitem()
    lines = [f"{at:6x}  {text}" for at, text in listing.items()] if options.show == "code" else []
    if options.show == "opcodes":
        counts = Counter(text.split()[0] for text in listing.values())
        lines = [f"{count:6}  {opcode}" for opcode, count in sorted(counts.items())]
    lines.append(
        f"{variant.name}: {len(listing)} instructions, {kernel.vgprs} VGPRs, {kernel.sgprs} SGPRs, "
        f"{kernel.spilled_registers} spilled; LDS {kernel.static_lds_bytes} bytes, "
        f"and up to {variant.dynamic_lds_limit(target)} at launch"
    )
    return "\n".join(lines)


def print_costs(pattern: str, target: str) -> None:
    os.environ["SGLK_SIMULATE"] = target
    from tools import cost

    from sglk._cases import FAMILY_NAMES, family

    cases = [case for name in FAMILY_NAMES for case in family(name).cases]
    shapes = {
        case.label(shape): (case, shape) for case in cases for shape in (*case.workloads, *case.counted)
    }
    chosen = fnmatch.filter(shapes, pattern)
    if not chosen:
        patterns = ", ".join(f"{case.make.__name__}/*" for case in cases)
        sys.exit(f"no workload matches {pattern!r}; try one of {patterns}")
    for name in chosen:
        print(
            name,
            *(cost.describe(*launch) for launch in cost.launches_of(*shapes[name])),
            "",
            sep="\n",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.kernel", description=__doc__)
    parser.add_argument(
        "variant", help="a name or a pattern, such as 'rms_norm.bf16.*', or for costs 'norm/*/16/*'"
    )
    parser.add_argument("--arch", default="gfx942", help="default: gfx942")
    parser.add_argument("--show", choices=["code", "opcodes", "summary", "cost"], default="code")
    options = parser.parse_args()
    if options.show == "cost":
        return print_costs(options.variant, options.arch)

    catalogue = runtime.catalogue(options.arch)
    variants = [each for each in catalogue if fnmatch.fnmatch(each.name, options.variant)]
    if not variants:
        kernels = sorted({each.name.partition(".")[0] + ".*" for each in catalogue})
        parser.error(f"no variant matches {options.variant!r}; try one of {', '.join(kernels)}")
    try:
        for variant in variants:
            print(describe(variant, runtime.describe_target(options.arch), options), flush=True)
    except RuntimeError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
