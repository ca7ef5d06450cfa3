"""Runs a prefill and decode steps through SGLang's ModelRunner, as on a Radeon without AITER. Prints JSON.

With SGLK_SIMULATE set, the model is tiny and runs on the simulator. Otherwise it is full-size, on the GPU: an
AMD one as it is, or an NVIDIA one posing as a Radeon. Options that are not listed here go to SGLang.
"""

import argparse
import contextlib
import importlib
import importlib.util
import json
import os
import re
import sys
import tempfile
import types
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from tools.sglang_harness.models import MODEL_FILES, MODELS, Config, config_of, randomise

SIMULATED = "SGLK_SIMULATE" in os.environ
MAX_NEW_TOKENS = 128


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        "python -m tools.sglang_harness.decode", description=__doc__, allow_abbrev=False
    )
    add = parser.add_argument
    add("model", choices=MODELS)
    add("--tiny", action="store_true", default=SIMULATED, help="the simulator's model, on a GPU too")
    add("--batch", type=int, nargs="+", help="default: 2 if tiny, else 1 32")
    add("--context", type=int, help="tokens in each prompt; default: 8 if tiny, else 480")
    add("--dtype", choices=["float16", "bfloat16"], help="default: float16 if tiny, but not for DeepSeek")
    add("--no-plugins", action="store_true")
    add("--save", metavar="FILE", help="write all logits to this file")
    add("--against", metavar="FILE", help="report the largest difference from the logits saved there")
    options, rest = parser.parse_known_args()
    options.batch = options.batch or ([2] if options.tiny else [1, 32])
    options.context = options.context or (8 if options.tiny else 480)
    options.dtype = options.dtype or (
        "float16" if options.tiny and options.model != "deepseek-v3" else "bfloat16"
    )
    return options, rest


def import_only(config: Config) -> None:
    """Importing all of SGLang's models would take longer than the run."""
    models = Path(importlib.util.find_spec("sglang").origin).parent / "srt/models"
    others = {path.stem for path in models.iterdir()} - {
        MODEL_FILES.get(config["model_type"], config["model_type"])
    }
    os.environ["SGLANG_DISABLED_MODEL_ARCHS"] = ",".join(others)


def apply_hooks(options: argparse.Namespace) -> None:
    from sglang.srt import plugins

    if not options.no_plugins:
        plugins.load_plugins()
    plugins.HookRegistry.apply_hooks()


def server_flags(options: argparse.Namespace) -> list[str]:
    largest = max(options.batch)
    flags = "--load-format dummy --attention-backend triton --cuda-graph-backend-prefill disabled"
    flags += f" --log-level warning --max-running-requests {largest} --mem-fraction-static 0.9"
    flags += f" --max-total-tokens {largest * (options.context + MAX_NEW_TOKENS)}"
    flags += " --quantization fp8" if options.model.endswith("fp8") else ""
    sizes = " ".join(map(str, options.batch))
    flags += " --cuda-graph-backend-decode disabled" if SIMULATED else f" --cuda-graph-bs-decode {sizes}"
    return flags.split()


def load(options: argparse.Namespace, rest: list[str], folder: str) -> Any:
    """SGLang's driver of one model runner."""
    config = config_of(options.model, options.tiny)
    Path(folder, "config.json").write_text(json.dumps(config | {"torch_dtype": options.dtype}))
    import_only(config)
    apply_hooks(options)

    from sglang.benchmark import model_batch
    from sglang.srt.model_loader import loader

    model_batch.get_tokenizer = lambda *_, **__: None
    loader.initialize_dummy_weights = lambda model: randomise(model, "cpu" if options.tiny else "cuda")
    parser = argparse.ArgumentParser()
    model_batch.ServerArgs.add_cli_args(parser)
    parsed = parser.parse_args(["--model-path", folder, *server_flags(options), *rest])
    server_args = model_batch.ServerArgs.from_cli_args(parsed)
    server_args.resolve_once()
    model_batch._set_envs_and_config(server_args)
    return model_batch._load_rank_model(server_args, types.SimpleNamespace(nccl_port=0), 0, 0, False)[0]


def run(
    driver: Any, machine: types.ModuleType, size: int, context: int
) -> tuple[dict[str, Any], torch.Tensor]:
    """The report and logits of one batch. Inputs are fixed, so a different sample changes no later step."""
    from sglang.benchmark import model_batch

    runner, logits = driver.torch_runner, []
    torch.manual_seed(0)
    text = torch.randint(runner.model_config.vocab_size, (context + MAX_NEW_TOKENS, size))
    requests = model_batch.prepare_synthetic_inputs_for_latency_test(size, context, text[:context].T.tolist())
    for request in requests:
        request.sampling_params = model_batch.SamplingParams(
            temperature=0.7, top_p=0.9, max_new_tokens=MAX_NEW_TOKENS
        )
    inputs = iter(text[context:].cuda())
    sample = runner.sample

    def keep_logits(output: Any, batch: object) -> torch.Tensor:
        logits.append(output.next_token_logits.to("cpu", copy=True))  # the sampler overwrites them
        return sample(output, batch)

    driver.clear()
    with mock.patch.object(runner, "sample", keep_logits):
        first, _, batch = driver.extend(requests)
        tokens = [first.tolist()] + [driver.decode(next(inputs), batch)[0].tolist() for _ in range(3)]
    report = {"tokens": [step[:4] for step in tokens], "logits": logits[-1][0, :4].tolist()}
    return report | machine.measure(runner, lambda: driver.decode(next(inputs), batch)), torch.stack(logits)


def main() -> None:
    options, rest = parse_arguments()
    machine = importlib.import_module(f"{__package__}.{'on_simulator' if SIMULATED else 'on_gpu'}")
    reports, logits = {}, {}
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(sys.stderr):
        machine.install()
        driver = load(options, rest, folder)
        for size in options.batch:
            reports[size], logits[size] = run(driver, machine, size, options.context)
            if not logits[size].isfinite().all():
                sys.exit(f"batch {size}: some logits are not finite")
            if options.against:
                difference = logits[size] - torch.load(options.against)[size]
                reports[size]["logit_error"] = difference.abs().max().item()
    if options.save:
        torch.save(logits, options.save)
    hooks = sorted(sys.modules["sglang.srt.plugins"].HookRegistry._patched)
    report = {"model": options.model, "dtype": options.dtype, "hooks": hooks, "batches": reports}
    # Each innermost list or object on one line.
    print(
        re.sub(
            r"[\[{]\n[^\[\]{}]*[\]}]", lambda part: " ".join(part[0].split()), json.dumps(report, indent=2)
        )
    )


if __name__ == "__main__":
    main()
