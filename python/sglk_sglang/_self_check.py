"""Runs hooks beside SGLang's own code on this GPU, and disturbs nothing."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from unittest import mock

import torch

import sgl_kernel  # noqa: F401  (registers the operators)
from sglk._core.loader import runtime
from sglk_sglang._model import Model
from sglk_sglang._sglang import has
from sglk_sglang._trial import Trial

# The first two are always judged, and a later one if it brings another kernel.
_BATCHES = (1, 19, 160, 1100)

# Each would run hipcc. Told no, its caller does the same work in PyTorch.
_JIT_PROBES = (
    "srt.layers.qk_norm.can_use_fused_inplace_qknorm",
    "srt.mem_cache.memory_pool.can_use_store_cache",
)


class SelfCheck:
    """Making one rehearses the trials, and so learns their kernels."""

    def __init__(
        self,
        trials: Callable[[int], Iterable[Trial]],
        others: Iterable["SelfCheck"],
        batches: Sequence[int] = _BATCHES,
    ) -> None:
        """`trials` takes a number of rows. `others` are of the same kind, on other layers."""
        self._trials = trials
        self._batches: list[int] = []
        self.variants: set[str] = {name for other in others for name in other.variants}
        for rows in batches:
            launches, _ = runtime.rehearse(functools.partial(self._rehearse, rows))
            variants = {variant for variant, *_ in launches}
            if rows in batches[:2] or not variants <= self.variants:
                self._batches.append(rows)
                self.variants |= variants

    def _rehearse(self, rows: int) -> None:
        for trial in self._trials(rows):
            trial.rehearse()

    def judge(self) -> None:
        for rows in self._batches:
            for trial in self._trials(rows):
                trial.judge()


@contextlib.contextmanager
def undisturbed(model: Model) -> Iterator[None]:
    """Seeds the random generators, and puts them back: the ranks of a server draw the same numbers."""
    gpus = [] if model.gpu_index is None else [model.gpu_index]
    with contextlib.ExitStack() as stack:
        stack.enter_context(torch.random.fork_rng(gpus))
        for generator in torch.default_generator, *(torch.cuda.default_generators[each] for each in gpus):
            generator.manual_seed(0)
        stack.enter_context(torch.no_grad())
        stack.enter_context(torch.compiler.set_stance("force_eager"))  # Inductor would take seconds
        for probe in filter(has, _JIT_PROBES):
            stack.enter_context(mock.patch(f"sglang.{probe}", return_value=False))
        yield
    torch.cuda.empty_cache()
