"""The interface of every hook. See docs/adding-a-hook.md."""

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar

import torch

from sglk._tuning.problem import Workload
from sglk_sglang._model import Model
from sglk_sglang._refusal import expect
from sglk_sglang._sglang import Function, sglang
from sglk_sglang._trial import Sides, Trial

HALVES = (torch.bfloat16, torch.float16)


class Hook:
    """Serves one layer in place of SGLang's code."""

    title: ClassVar[str]  # in the log
    family: ClassVar[str]  # in SGLK_SGLANG
    target: ClassVar[str]  # the method or function that it replaces, as a path under `sglang`

    # Functions whose steps it takes for granted, and no trial can show. Each has an entry in `_digests`.
    assumes: ClassVar[Sequence[str]] = ()
    replaces_aiter: ClassVar[bool] = False  # where AITER is on
    is_exact: ClassVar[bool] = False  # it gives SGLang's bits, so it serves deterministic mode too
    is_traceable: ClassVar[bool] = False  # otherwise torch.compile gets SGLang's own code to fuse

    # Takes those of the target's parameters that it can honour, by their names. A call that sets another
    # goes to SGLang, as does one for which this raises `Refusal`.
    run: Function

    @classmethod
    def layers(cls, model: Model) -> Sequence[Any]:
        """Whose method is the target or, if that is a function, who calls it."""
        return model.modules_of(cls.target.split(".")[-2])

    @classmethod
    def before_loading(cls, model: Model) -> None:
        """For what cannot wait until the layers exist."""

    def __init__(self, layer: Any, model: Model) -> None:
        """Raises `Refusal`, with the reason, for a layer that it cannot serve. It changes no value."""
        self.layer = layer
        self.model = model

    def expect_exact_class(self) -> None:
        """For a hook that takes the target's steps for granted, which a subclass may change."""
        kind = type(self.layer)
        expect(kind is sglang(self.target.rpartition(".")[0]), f"it is a {kind.__name__}")

    def key(self) -> object:
        """Hashable. Layers with equal keys differ only in their weights, so one is checked for all."""
        return ()

    def trials(self, sides: Sides, rows: int) -> Iterable[Trial]:
        """Calls for the self-check to judge, on a batch of that many rows."""
        raise NotImplementedError

    def workloads(self, sides: Sides, alike: Sequence[Any]) -> Iterable[tuple[int, Workload]]:
        """Calls to tune, each with its number of rows. `alike` are the hooks with this one's key."""
        return ()

    def expect_gain(self) -> None:
        """After tuning. Raises `Refusal` if SGLang's code has kept every call."""
