"""Checks a case inside a running server, and disturbs nothing there."""

import fnmatch
from collections.abc import Sequence

import torch

import sgl_kernel  # noqa: F401  (registers the operators)
from sglk._cases import family
from sglk._cases._case import BF16, F16, F32, Shape
from sglk._cases._tuned import tuned
from sglk._loader import runtime

_IN_VARIANT_NAMES = {F32: "f32", F16: "f16", BF16: "bf16"}


def variants_for(patterns: Sequence[str], dtype: torch.dtype) -> list[str]:
    names = runtime.variant_names()
    return [
        name for each in patterns for name in fnmatch.filter(names, each.format(_IN_VARIANT_NAMES[dtype]))
    ]


def prove(name: str, shapes: Sequence[Shape], kernels: Sequence[str], like: torch.Tensor) -> None:
    """Raises unless the kernels load, and the case is right, for the device and dtype of `like`."""
    for variant in variants_for(kernels, like.dtype):
        runtime.load_variant(like.device.index, variant)

    family_name, _, maker = name.partition(".")
    (case,) = (case for case in family(family_name).cases if case.make.__name__ == maker)
    few = {constant: 1 for constant in case.constants if "_few_" in constant}
    with torch.random.fork_rng(devices=[]):  # the ranks of a server draw the same numbers, and must go on so
        torch.default_generator.manual_seed(0)
        for shape in shapes or case.small:
            call = case.call(shape, "cpu")
            case.check(call.copy_to(like.device))
            if few:  # again in the layout of a large batch, which would take too long to check
                with tuned(like.device.index, **few):
                    case.check(call.copy_to(like.device))
