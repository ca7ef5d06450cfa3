"""What the self-check takes for rounding, and what for a fault."""

import pytest
import torch

from sglk_sglang._agreement import Disagreement, expect_agreement
from sglk_sglang._trial import Comparison
from support.checks import BF16, F16, OCP


@pytest.mark.parametrize("dtype", [BF16, F16, OCP], ids=str)
@pytest.mark.parametrize("rows", [1, 19, 1100])
def test_rounding_passes_and_a_factor_does_not(seed, dtype, rows):
    half = BF16 if dtype == OCP else dtype
    x, y, a, b = torch.randn(4, rows, 512)
    x, y, a, b = x.to(half), y.to(half), a.cos(), b.sin()
    once, stepwise = x * a - y * b, (x * a.to(half) - y * b.to(half)).to(dtype)
    expect_agreement(once.to(dtype), stepwise)
    with pytest.raises(Disagreement, match="% off SGLang's"):
        expect_agreement((once * 1.02).to(dtype), stepwise)


@pytest.mark.parametrize("wrong", [torch.nan, torch.inf, 9.0])
def test_one_wrong_element_among_many_is_a_fault(wrong):
    theirs = torch.ones(1000, 1000, dtype=BF16)
    ours = theirs.clone()
    ours[5, 7] = wrong
    with pytest.raises(Disagreement):
        expect_agreement(ours, theirs)


@pytest.mark.parametrize("ours", [torch.ones(2), (torch.ones(2, 1), None), (torch.ones(2).half(), None)])
def test_a_result_of_another_form_is_a_fault(ours):
    with pytest.raises(Disagreement, match="SGLang's is"):
        expect_agreement(ours, (torch.ones(2), None))


def test_arguments_are_compared_and_put_back():
    x = torch.ones(4)
    in_place, copying = lambda: x.mul_(2), lambda: x * 2
    for theirs, ours, words in (copying, in_place, "it writes `x`"), (in_place, copying, "it leaves `x`"):
        with pytest.raises(Disagreement, match=words):
            Comparison(theirs, ours, {"x": x}).judge()
        Comparison(theirs, ours, {"x": x}, scratch=["x"]).judge()
    with pytest.raises(Disagreement, match=r"`x` is 50\.0% off"):
        Comparison(lambda: x.mul_(2).dim(), lambda: x.mul_(3).dim(), {"x": x}).judge()
    assert x.tolist() == [1] * 4
