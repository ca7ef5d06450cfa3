"""Checks a case inside a running server, and disturbs nothing there."""

import fnmatch
from collections.abc import Sequence

import torch

import sgl_kernel  # noqa: F401  (registers the operators)
from sglk._cases import family
from sglk._cases._case import BF16, F16, F32, Shape
from sglk._core.loader import runtime

_IN_VARIANT_NAMES = {F32: ["f32"], F16: ["f16", "half"], BF16: ["bf16", "half"]}


def _gpu_index(tensor: torch.Tensor) -> int | None:
    return None if tensor.is_cpu else tensor.get_device()


def variants_for(patterns: Sequence[str], like: torch.Tensor) -> list[str]:
    names = [variant.name for variant in runtime.catalogue(runtime.target_of(_gpu_index(like)).name)]
    return [
        name
        for each in patterns
        for label in _IN_VARIANT_NAMES[like.dtype]
        for name in fnmatch.filter(names, each.format(label))
    ]


def prove(name: str, shapes: Sequence[Shape], kernels: Sequence[str], like: torch.Tensor) -> None:
    """Raises unless the kernels load, and the case is right, for the device and dtype of `like`."""
    for variant in variants_for(kernels, like):
        runtime.load_variant(_gpu_index(like), variant)

    family_name, _, maker = name.partition(".")
    (case,) = (case for case in family(family_name).cases if case.make.__name__ == maker)
    with torch.random.fork_rng(devices=[]):  # the ranks of a server draw the same numbers, and must go on so
        torch.default_generator.manual_seed(0)
        for shape in shapes or case.small:
            case.check(case.call(shape, "cpu").copy_to(like.device))
