"""Every operator and Python name that SGLang reaches for exists, under the names it uses."""

import importlib
from pathlib import Path

import pytest

HERE = Path(__file__).parent
OPERATORS = [line.split() for line in (HERE / "operators.txt").read_text().splitlines()]
IMPORTS = (HERE / "sglang-imports.txt").read_text().split()


@pytest.mark.parametrize("name, arguments", [pytest.param(name, rest, id=name) for name, *rest in OPERATORS])
def test_operator_is_registered(ops, name, arguments):
    schema = getattr(ops, name).default._schema
    if arguments:  # the others are called by position only
        assert [argument.name for argument in schema.arguments] == arguments


@pytest.mark.parametrize(
    "name", ["convert_weight_packed", "causal_conv1d_update", "transfer_embedding_ranges_direct"]
)
def test_feature_switch_is_absent(ops, name):
    assert not hasattr(ops, name)


@pytest.mark.parametrize("path", IMPORTS)
def test_name_imports(path):
    module, name = path.split(":")
    assert hasattr(importlib.import_module(module), name)
