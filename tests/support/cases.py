"""The package's list of cases, as pytest parameters."""

import pytest

from sglk._cases import FAMILY_NAMES, family

FAMILIES = [family(name) for name in FAMILY_NAMES]
CASES = [case for each in FAMILIES for case in each.cases]


def _first_shape_of_each_operator(case):
    return {case.call(shape, "meta").op: shape for shape in reversed(case.small)}.values()


for_each_operator = pytest.mark.parametrize(
    "case, shape",
    [
        pytest.param(case, shape, id=case.label(shape), marks=pytest.mark.family(name))
        for name in FAMILY_NAMES
        for case in family(name).cases
        for shape in _first_shape_of_each_operator(case)
    ],
)

for_each_family = pytest.mark.parametrize(
    "family_name", [pytest.param(name, marks=pytest.mark.family(name)) for name in FAMILY_NAMES]
)
