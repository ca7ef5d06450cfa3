"""Serves quantized layers from packed weights.

SGLang creates and loads a layer's parameters, since that does the sharding. A packed layer cannot go back,
so each is checked and decided on as soon as the model has loaded, before SGLang sizes its KV cache.
"""

import contextlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from unittest import mock

import torch

from sglk._core.loader import runtime
from sglk._core.preload import load_side_by_side
from sglk._tuning.problem import Workload
from sglk_sglang._agreement import Disagreement
from sglk_sglang._digests import expect_unchanged
from sglk_sglang._model import Model
from sglk_sglang._ranks import failures_of_all_ranks
from sglk_sglang._refusal import Refusal, expect
from sglk_sglang._self_check import SelfCheck, undisturbed
from sglk_sglang._settings import VARIABLE, Settings
from sglk_sglang._sglang import Function, has, log, sglang
from sglk_sglang._table import Row
from sglk_sglang.packing.audit import Audit
from sglk_sglang.packing.dense import PackedLinear
from sglk_sglang.packing.experts import PackedExperts
from sglk_sglang.packing.kinds import METHODS, QUANTIZATION, Kind, kind_of
from sglk_sglang.packing.layouts import Matrix

Packed = PackedLinear | PackedExperts

# These give a layer the checkpoint's own tensors.
_LOAD_FORMATS = (
    "auto",
    "safetensors",
    "pt",
    "npcache",
    "dummy",
    "mistral",
    "fastsafetensors",
    "instanttensor",
    "runai_streamer",
)
_FLAGS_THAT_MOVE_WEIGHTS = (
    "enable_memory_saver",
    "cpu_offload_gb",
    "enable_weights_cpu_backup",
    "checkpoint_engine_wait_weights_before_ready",
)
_NO_UPDATES = (
    f"sglk has repacked the weights, so they cannot be updated. For that, leave linear out of {VARIABLE}"
)
_BATCHES = (1, 13, 4, 7, 29, 60, 150, 600)  # between them, they reach every kernel
_CHECK = "packed weights"


@dataclass
class _Layer:
    module: Any
    kind: Kind
    prepare_for_sglang: Function
    fault: str | None  # of SGLang's own code
    is_unfilled: bool
    packed: Packed | None = None
    refusal: str = ""
    is_loss: bool = False


@dataclass
class _Record:
    """What the runner keeps, for the table and for tuning."""

    rows: dict[str, Row] = field(default_factory=dict)
    by_key: dict[Hashable, list[Any]] = field(default_factory=dict)


@contextlib.contextmanager
def packing_weights(runner: Any, settings: Settings) -> Iterator[None]:
    """Around the loading of a model."""
    runner.sglk_packing = _Record()
    if not runner.model_config.quantization:
        yield
        return
    model = Model(runner, settings)
    layers: dict[Any, _Layer] = {}
    audit = Audit(settings)

    def postponing(original: Function) -> Function:
        def process(method: Any, layer: Any) -> None:
            kind = kind_of(layer) if getattr(layer, "quant_method", None) is method else None
            if kind is None:
                original(method, layer)
                return
            own = layers[layer] = _Layer(
                layer,
                kind,
                partial(original, method, layer),
                _fault_of(kind, layer),
                audit.is_unfilled(layer),
            )
            own.refusal = kind.unwanted(settings) or _obstacle(model) or ""
            if own.refusal and not own.fault:  # some loaders need that done now
                own.prepare_for_sglang = lambda: None
                original(method, layer)

        return process

    with contextlib.ExitStack() as stack:
        for method in map(sglang, filter(has, (f"{QUANTIZATION}.{each}" for each in METHODS))):
            process = postponing(method.process_weights_after_loading)
            stack.enter_context(mock.patch.object(method, "process_weights_after_loading", process))
        if model.arguments.load_format in _LOAD_FORMATS:
            audit.watch_loading(stack)
        yield
    _decide(list(layers.values()), model)


def _fault_of(kind: Kind, layer: Any) -> str | None:
    try:
        return kind.fault(layer)
    except AttributeError:  # another release stores it otherwise, so what we know of its faults is void
        return None


def rows_of_packed_layers(model: Model) -> list[Row]:
    return list(getattr(model.runner, "sglk_packing", _Record()).rows.values())


def packed_workloads(model: Model) -> Iterator[tuple[int, Workload]]:
    for alike in getattr(model.runner, "sglk_packing", _Record()).by_key.values():
        yield from alike[0].workloads(alike)


def _obstacle(model: Model) -> str | None:
    arguments = model.arguments
    if "linear" not in model.settings.families:
        return f"{VARIABLE} does not list linear"
    if model.is_deterministic:
        return "deterministic mode is on, and our sums depend on the size of the batch"
    if arguments.load_format not in _LOAD_FORMATS:
        return f"--load-format is {arguments.load_format}"
    flags = [name for name in _FLAGS_THAT_MOVE_WEIGHTS if getattr(arguments, name, None)]
    flags += ["offload_group_size"] * (getattr(arguments, "offload_group_size", 0) > 0)
    return f"--{flags[0].replace('_', '-')} moves or replaces weights" if flags else None


def _decide(layers: Sequence[_Layer], model: Model) -> None:
    with undisturbed(model):
        for layer in layers:
            if not layer.refusal:
                _prepare(layer, model)
        _stop_at_faults(layers, model)
        _stop_at_unfilled(layers, model)
        failure = _check_on_all_ranks(layers, model)
        if failure and runtime.target_of(model.gpu_index).has_matrix_unit:
            runtime.trust_matrix_unit(model.gpu_index, False)
            if not _check_on_all_ranks(layers, model):
                log.warning(
                    "sglk uses its slower dot-product kernels, since with matrix instructions %s", failure
                )
                failure = None
        for layer in layers:
            if failure and layer.packed:
                layer.packed, layer.refusal, layer.is_loss = None, failure, True
        _stop_at_faults(layers, model)
        for layer in layers:
            _hand_over(layer, model.runner.sglk_packing)


def _prepare(layer: _Layer, model: Model) -> None:
    try:
        expect(model.dtype in (torch.float16, torch.bfloat16), f"the model is {model.dtype}")
        for path in layer.kind.assumes:
            expect_unchanged(path)
        weights = layer.kind.read(layer.module)
        layer.packed = (
            PackedLinear(layer.module, weights, model)
            if isinstance(weights, Matrix)
            else PackedExperts(layer.module, weights, model)
        )
    except Refusal as refusal:
        layer.refusal = str(refusal)
    except (Disagreement, AttributeError) as change:  # another release may store it under other names
        layer.refusal, layer.is_loss = str(change), True


def _check_on_all_ranks(layers: Sequence[_Layer], model: Model) -> str | None:
    distinct = {layer.packed.key: layer.packed for layer in layers if layer.packed}
    checks: list[SelfCheck] = []
    own = {}
    try:
        for packed in distinct.values():
            packed.pack()
            checks.append(SelfCheck(packed.trials, checks, _BATCHES))
            load_side_by_side(checks[-1].variants, model.gpu_index)
            checks[-1].judge()
            packed.unpack()
    except Disagreement as disagreement:
        own[_CHECK] = f"the self-check failed: {disagreement}"
    except torch.OutOfMemoryError:
        raise  # that is no fault of a kernel's, and there would be no room for a KV cache either
    except RuntimeError as error:  # as from a compiler that cannot build a matrix kernel
        own[_CHECK] = f"it could not be checked ({error})"
    return failures_of_all_ranks(model.runner, own, [_CHECK]).get(_CHECK)


def _name_of(layer: _Layer, model: Model) -> str:
    return next(
        (name for name, each in model.runner.model.named_modules() if each is layer.module), "a layer"
    )


def _stop_at_faults(layers: Sequence[_Layer], model: Model) -> None:
    for layer in layers:
        if layer.refusal and layer.fault:
            raise ValueError(
                f"sglk cannot serve {_name_of(layer, model)}: {layer.refusal}. SGLang's own code "
                f"{layer.fault}. Change that, or use a checkpoint of 4-bit groups of a multiple of 32. See "
                "sglk's docs/checkpoints.md"
            )


def _stop_at_unfilled(layers: Sequence[_Layer], model: Model) -> None:
    for layer in layers:
        if layer.is_unfilled:
            raise ValueError(
                f"sglk cannot serve {_name_of(layer, model)}: SGLang found no scales for it in the "
                "checkpoint. If it has 16 bits, list it among those that quantization_config leaves out"
            )


def _hand_over(layer: _Layer, record: _Record) -> None:
    row = record.rows.setdefault(layer.kind.title, Row(layer.kind.title))
    if layer.packed is None:
        row.left.append(layer.refusal)
        row.is_loss |= layer.is_loss
        layer.prepare_for_sglang()
        return
    layer.packed.pack()
    layer.packed.take_over()
    layer.module._derived_weight_cache_error = _NO_UPDATES  # SGLang then refuses an update before it writes
    torch.cuda.empty_cache()  # or the freed weights would stay reserved, each too small for a packed one
    row.served += 1
    record.by_key.setdefault(layer.packed.key, []).append(layer.packed)
