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
from tools.sglang_harness.models import MODEL_FILES, Config, config_of, randomize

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
    config: Config = field(default_factory=dict)  # changes to the model's
    adjust: Callable[[torch.nn.Module], None] = lambda model: None  # once the weights are random

    def __post_init__(self) -> None:
        self.dtype = self.dtype or ("float16" if self.tiny and self.model != "deepseek-v3" else "bfloat16")


def import_only(model_types: Iterable[str]) -> None:
    """Importing all of SGLang's models would take longer than the run."""
    models = Path(importlib.util.find_spec("sglang").origin).parent / "srt/models"
    others = {path.stem for path in models.iterdir()} - {MODEL_FILES.get(each, each) for each in model_types}
    os.environ["SGLANG_DISABLED_MODEL_ARCHS"] = ",".join(others)


def benchmark() -> Any:
    """SGLang's driver of one model runner. Before 1.0 it had another name."""
    name = "model_batch" if importlib.util.find_spec("sglang.benchmark.model_batch") else "one_batch"
    return importlib.import_module(f"sglang.benchmark.{name}")


def server_flags(setup: Setup) -> list[str]:
    largest = max(setup.batches)
    flags = "--load-format dummy --attention-backend triton --cuda-graph-backend-prefill disabled"
    flags += f" --log-level warning --max-running-requests {largest} --mem-fraction-static 0.9"
    flags += f" --max-total-tokens {largest * (setup.context + MAX_NEW_TOKENS)}"
    flags += " --quantization fp8" if setup.model.endswith("fp8") else ""
    sizes = " ".join(map(str, setup.batches))
    flags += " --cuda-graph-backend-decode disabled" if SIMULATED else f" --cuda-graph-bs-decode {sizes}"
    return [*flags.split(), *setup.flags]


def load(setup: Setup) -> Any:
    config = config_of(setup.model, setup.tiny) | setup.config | {"torch_dtype": setup.dtype}
    import_only([config["model_type"]])

    from sglang.srt import plugins

    if setup.loads_plugins:
        plugins.load_plugins()

    from sglang.srt.model_loader import loader

    def fill(model: torch.nn.Module) -> None:
        randomize(model, "cpu" if setup.tiny else "cuda")
        setup.adjust(model)

    loader.initialize_dummy_weights = fill
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.json").write_text(json.dumps(config))
        return _start(["--model-path", folder, *server_flags(setup)])


def _start(flags: list[str]) -> Any:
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
