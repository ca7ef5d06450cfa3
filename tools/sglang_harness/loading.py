"""Loads a model with random weights into SGLang's ModelRunner."""

import argparse
import importlib
import importlib.util
import json
import os
import tempfile
import types
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from tools.sglang_harness.formats import FORMATS
from tools.sglang_harness.models import CONFIGS, MODEL_FILES, QUANTIZED, Config, config_of
from tools.sglang_harness.weights import Checkpoint, quantization_config, randomize

SIMULATED = "SGLK_SIMULATE" in os.environ
MAX_NEW_TOKENS = 128


@dataclass
class Setup:
    model: str
    flags: Sequence[str] = ()  # SGLang's
    tiny: bool = True
    dtype: str | None = None
    batches: Sequence[int] = (2,)
    context: int = 8
    loads_plugins: bool = True
    is_dequantized: bool = False  # a quantized model's weights are loaded as plain ones
    config: Config = field(default_factory=dict)  # changes to the model's
    adjust: Callable[[torch.nn.Module], None] | None = None  # once the weights are random

    def __post_init__(self) -> None:
        is_half = self.tiny or "awq" in self.model or "gptq" in self.model  # SGLang alone takes only that
        self.dtype = self.dtype or (
            "float16" if is_half and self.model not in ("deepseek-v3", "gpt-oss-mxfp4") else "bfloat16"
        )
        self.form = FORMATS[QUANTIZED[self.model][1]] if self.model in QUANTIZED else None
        self.kind = CONFIGS[self.model]["model_type"]

    def whole_config(self) -> Config:
        config = config_of(self.model, self.tiny) | {"torch_dtype": self.dtype}
        if (longest := self.context + MAX_NEW_TOKENS) > config.get("max_position_embeddings", longest):
            config["max_position_embeddings"] = longest
        if self.form and not self.is_dequantized:
            config["quantization_config"] = quantization_config(self.kind, self.form)
        return config | self.config

    def fill(self, model: Any) -> None:
        """In place of SGLang's dummy weights. A checkpoint goes through the model's own loader."""
        device = "cpu" if self.tiny else "cuda"
        if not self.form:
            randomize(model, self.kind, device)
        else:
            tensors = Checkpoint(
                self.whole_config(), self.form, self.is_dequantized, getattr(torch, self.dtype), device
            )
            holds_all_at_once = self.kind == "gpt_oss" and self.is_dequantized
            for part in zip(tensors) if holds_all_at_once else [iter(tensors)]:
                model.load_weights(part)
        if self.adjust:
            self.adjust(model)


def import_only(model_types: Iterable[str]) -> None:
    """Importing all of SGLang's models would take longer than the run."""
    models = Path(importlib.util.find_spec("sglang").origin).parent / "srt/models"
    others = {path.stem for path in models.iterdir()} - {MODEL_FILES.get(each, each) for each in model_types}
    os.environ["SGLANG_DISABLED_MODEL_ARCHS"] = ",".join(others)


def machine() -> Any:
    """The module that makes this machine a Radeon. Call its `install` before importing SGLang."""
    return importlib.import_module(f"{__package__}.{'on_simulator' if SIMULATED else 'on_gpu'}")


def benchmark() -> Any:
    """SGLang's driver of one model runner. Before 1.0 it had another name."""
    name = "model_batch" if importlib.util.find_spec("sglang.benchmark.model_batch") else "one_batch"
    return importlib.import_module(f"sglang.benchmark.{name}")


def server_flags(setup: Setup) -> list[str]:
    largest = max(setup.batches)
    tokens = largest * (setup.context + MAX_NEW_TOKENS)
    flags = "--load-format dummy --attention-backend triton --cuda-graph-backend-prefill disabled"
    flags += f" --log-level warning --max-running-requests {largest}"
    flags += f" --mem-fraction-static 0.9 --max-total-tokens {tokens}"
    if setup.model.endswith("fp8"):
        flags += " --quantization fp8"
    if setup.kind == "gpt_oss":  # its pools would need more tokens
        flags += " --disable-hybrid-swa-memory"
    if setup.kind.startswith("qwen3_5"):
        flags += f" --disable-radix-cache --max-mamba-cache-size {largest}"
    if setup.kind == "gemma4_text":  # it needs a pool for each size of head, and nearly all of an H100
        flags += (
            f" --swa-full-tokens-ratio 1 --max-total-tokens {max(tokens, 2048)} --mem-fraction-static 0.97"
        )
    sizes = " ".join(map(str, setup.batches))
    flags += " --cuda-graph-backend-decode disabled" if SIMULATED else f" --cuda-graph-bs-decode {sizes}"
    return [*flags.split(), *setup.flags]


def load(setup: Setup) -> Any:
    import_only([setup.kind])

    from sglang.srt import plugins

    if setup.loads_plugins:
        plugins.load_plugins()

    from sglang.srt.model_loader import loader

    loader.initialize_dummy_weights = setup.fill
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(setup.whole_config()))
        return start(["--model-path", folder, *server_flags(setup)])


def start(flags: list[str]) -> Any:
    sglang, parser = benchmark(), argparse.ArgumentParser()
    sglang.get_tokenizer = lambda *_, **__: None
    sglang.ServerArgs.add_cli_args(parser)
    arguments = sglang.ServerArgs.from_cli_args(parser.parse_args(flags))
    arguments.resolve_once()
    sglang._set_envs_and_config(arguments)
    rank = sglang.spawn_world_rank(arguments, tp_rank=0, pp_rank=0)
    sglang.publish(arguments, role="scheduler", ranks=sglang.SpawnRanks(world_rank=rank, gpu_id=0))
    sglang._init_process_global_configs()
    sglang.configure_logger(arguments)
    return sglang.load_model(arguments, types.SimpleNamespace(nccl_port=0), 0, 0)[0]
