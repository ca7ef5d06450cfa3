"""Folders and modules depend only downwards, as docs/architecture.md draws them."""

import ast
import graphlib
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]

# From the bottom up.
NATIVE_LAYERS = [
    "kernel_sources/platform",
    "kernel_sources/common",
    "kernel_sources",
    "cache",
    "runtime/support",
    "runtime/target",
    "runtime/driver",
    "runtime/compiler",
    "runtime/jit",
    "runtime/device",
    "runtime/torch",
    "runtime/operator",
    "runtime/ops",
    "python/bindings",
]


def layer_of(path):
    holders = [layer for layer in NATIVE_LAYERS if path.startswith(layer + "/")]
    assert holders, f"{path} is in no layer"
    return NATIVE_LAYERS.index(max(holders, key=len))


def includes():
    for folder in ("cache", "kernel_sources", "runtime", "python/bindings"):
        for file in (path for path in (ROOT / folder).rglob("*") if path.is_file()):
            for header in re.findall(r'^#include "(.+)"', file.read_text(), re.MULTILINE):
                yield str(file.relative_to(ROOT)), header


def imports():
    """The package's modules that each one imports, inside functions too."""
    files = {
        ".".join(path.relative_to(ROOT / "python").with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "python").rglob("*.py*")
        if path.suffix in (".py", ".pyi")
    }
    graph = {module: set() for module in files}
    for module, path in files.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                members = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[module] |= {member if member in files else node.module for member in members}
    return {module: (used & files.keys()) - {module} for module, used in graph.items()}


def test_no_native_file_includes_a_higher_layer():
    assert [(file, header) for file, header in includes() if layer_of(header) > layer_of(file)] == []


def test_kernel_families_share_code_only_through_common():
    def family(path):
        return path.split("/")[1]

    crossings = [
        (file, header)
        for file, header in includes()
        if file.startswith("kernel_sources/") and family(header) not in (family(file), "common", "platform")
    ]
    assert crossings == []


def test_python_modules_form_no_cycle():
    graph = imports()
    assert set(graphlib.TopologicalSorter(graph).static_order()) == graph.keys()


def floor_of(module):
    floors = [("sglk._core", "sglk._runtime", "sglk._version"), ("sgl_kernel",), ("sglk.",), ("sglk_sglang",)]
    return next((floor for floor, names in enumerate(floors) if module.startswith(names)), 0)


def test_no_python_module_imports_a_higher_floor():
    pairs = ((module, other) for module, used in imports().items() for other in used)
    assert [(module, other) for module, other in pairs if floor_of(other) > floor_of(module)] == []
