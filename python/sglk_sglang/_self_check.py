"""Runs hooks beside SGLang's own code on this GPU, and disturbs nothing."""

import contextlib
import functools
import os
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import torch

import sgl_kernel  # noqa: F401  (registers the operators)
from sglk._core.loader import runtime
from sglk_sglang._hook import Hook
from sglk_sglang._model import Model
from sglk_sglang._seam import Seam
from sglk_sglang._sglang import has, log
from sglk_sglang._trial import Sides

# The first two are always judged, and a later one if it brings another kernel.
_BATCHES = (1, 19, 160, 1100)
_MAX_COMPILERS = 8

# Each would run hipcc. Told no, its caller does the same work in PyTorch.
_JIT_PROBES = (
    "srt.layers.qk_norm.can_use_fused_inplace_qknorm",
    "srt.mem_cache.memory_pool.can_use_store_cache",
)


class SelfCheck:
    """Making one rehearses the hook's trials, and so learns their kernels."""

    def __init__(self, hook: Hook, others: Iterable["SelfCheck"]) -> None:
        """`others` are of the same hook, on other layers."""
        self._hook, self._sides = hook, Sides(Seam(hook.target, hook.layer).original(), hook)
        self._batches: list[int] = []
        self.variants: set[str] = {name for other in others for name in other.variants}
        for rows in _BATCHES:
            variants = runtime.rehearse(functools.partial(self._rehearse, rows))
            if rows in _BATCHES[:2] or not variants <= self.variants:
                self._batches.append(rows)
                self.variants |= variants

    def _rehearse(self, rows: int) -> None:
        for trial in self._hook.trials(self._sides, rows):
            trial.rehearse()

    def judge(self) -> None:
        for rows in self._batches:
            for trial in self._hook.trials(self._sides, rows):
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


def load_side_by_side(variants: Collection[str], model: Model) -> None:
    """A kernel that fails to load is left to the trial that needs it, which fails for the same reason."""
    target = runtime.target_of(model.gpu_index).name
    if missing := [each for each in variants if not runtime.is_cached(each, target, None)]:
        log.info(
            "sglk is compiling kernels for %s: %d to go. `sglk prewarm` does that ahead of time",
            target,
            len(missing),
        )
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MAX_COMPILERS)) as pool:
        for variant in variants:
            pool.submit(runtime.load_variant, model.gpu_index, variant)
