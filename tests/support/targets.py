"""The targets whose code is inspected: those of SGLK_TEST_TARGETS, or else the simulated one."""

import os

import pytest

from sglk._core.architectures import split_names
from sglk._core.loader import runtime


def chosen_targets():
    names = split_names(os.environ.get("SGLK_TEST_TARGETS") or os.environ.get("SGLK_SIMULATE") or "gfx942")
    return runtime.LISTED_TARGETS if "all" in names else names


def skip_if_too_new(name):
    compiler = runtime.compiler(True)
    if name in runtime.LISTED_TARGETS and not compiler.knows(runtime.describe_target(name)):
        pytest.skip(f"{name} WAS NOT CHECKED: {compiler.libraries[0]} is too old for it")


def variant_names(target, family=None):
    return [variant.name for variant in runtime.catalogue(target) if family in (None, variant.family)]


def code_objects(target, family):
    """By variant."""
    skip_if_too_new(target)
    return {name: runtime.testing.code_object(name, target) for name in variant_names(target, family)}
