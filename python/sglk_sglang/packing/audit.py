"""Finds layers whose files disagree with the checkpoint's `quantization_config`.

SGLang builds layers from that, skips any tensor that they have no place for, and would then run on garbage.
"""

import contextlib
import math
from collections.abc import Iterable, Iterator
from typing import Any
from unittest import mock

from torch import Tensor

from sglk_sglang._hook import HALVES
from sglk_sglang._settings import Settings
from sglk_sglang._sglang import has, is_a, sglang
from sglk_sglang.packing.kinds import kind_of

_BUILDER = "srt.model_loader.loader._initialize_model"
_SCALES = ("scales", "weight_scale", "weight_scale_inv")
_SCALES_OF_HEAD = tuple(f"lm_head.{name}" for name in _SCALES)


class Audit:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._marked: set[Any] = set()

    def watch_loading(self, patches: contextlib.ExitStack) -> None:
        def build(*args: Any, **kwargs: Any) -> Any:
            model = original(*args, **kwargs)
            for layer in model.modules():
                self._mark(layer)
            if self._marked and _has_plain_head(model):
                patches.enter_context(_refusing_a_quantized_head(model))
            return model

        if has(_BUILDER):
            original = sglang(_BUILDER)
            patches.enter_context(mock.patch(f"sglang.{_BUILDER}", build))

    def is_unfilled(self, layer: Any) -> bool:
        """Ask once the weights are loaded, and before SGLang processes them."""
        scales = _first_scales(layer) if layer in self._marked else None
        return scales is not None and bool(scales.isnan().any())

    def _mark(self, layer: Any) -> None:
        kind = kind_of(layer) if hasattr(layer, "quant_method") else None
        if kind and not kind.unwanted(self._settings) and (scales := _first_scales(layer)) is not None:
            _clear(layer)
            scales.fill_(math.nan)
            self._marked.add(layer)


def _clear(layer: Any) -> None:
    """Part of a fused layer may rightly stay unloaded, as where Gemma shares an earlier layer's keys."""
    for name, parameter in layer.named_parameters(recurse=False):
        if name in ("weight", *_SCALES) and parameter.dim() == 2:
            parameter.data.zero_()


def _first_scales(layer: Any) -> Tensor | None:
    """A view of one scale of each matrix. None if the files need not have any."""
    prefix = "w2_" if is_a(layer, "FusedMoE") else ""
    parts = {name.removeprefix(prefix): each.data for name, each in layer.named_parameters(recurse=False)}
    scales: Tensor | None = next((parts[name] for name in _SCALES if name in parts), None)
    is_quantized_later = "weight" in parts and parts["weight"].dtype in HALVES
    if scales is None or not scales.is_floating_point() or is_quantized_later:
        return None
    return scales.view(len(scales) if prefix else 1, -1)[:, 0]


def _has_plain_head(model: Any) -> bool:
    methods = (each.quant_method for each in model.modules() if is_a(each, "ParallelLMHead"))
    return any(is_a(method, "UnquantizedEmbeddingMethod") for method in methods)


def _refusing_a_quantized_head(model: Any) -> contextlib.AbstractContextManager[Any]:
    original = model.load_weights

    def checked(tensors: Iterable[tuple[str, Tensor]]) -> Iterator[tuple[str, Tensor]]:
        for name, tensor in tensors:
            if name.endswith(_SCALES_OF_HEAD):
                raise ValueError(
                    f"sglk cannot serve lm_head: the checkpoint has {name}, but SGLang expects 16 bits. Name "
                    "that layer in quantization_config, or use a checkpoint that leaves it unquantized"
                )
            yield name, tensor

    def load_weights(tensors: Iterable[tuple[str, Tensor]], *args: Any, **kwargs: Any) -> Any:
        return original(checked(tensors), *args, **kwargs)

    return mock.patch.object(model, "load_weights", load_weights)
