"""Runs a prefill and decode steps through SGLang's ModelRunner, as on a Radeon without AITER. Prints JSON.

With SGLK_SIMULATE set, the model is tiny and runs on the simulator. Otherwise it is full-size, on the GPU: an
AMD one as it is, or an NVIDIA one posing as a Radeon. Options that are not listed here go to SGLang.
"""

import argparse
import contextlib
import json
import re
import sys
from typing import Any
from unittest import mock

import torch
from tools.sglang_harness.loading import MAX_NEW_TOKENS, SIMULATED, Setup, benchmark, load, machine
from tools.sglang_harness.models import CONFIGS


def parse_arguments() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        "python -m tools.sglang_harness.decode", description=__doc__, allow_abbrev=False
    )
    add = parser.add_argument
    add("model", choices=CONFIGS)
    add("--tiny", action="store_true", default=SIMULATED, help="the simulator's model, on a GPU too")
    add("--batch", type=int, nargs="+", help="default: 2 if tiny, else 1 32")
    add("--context", type=int, help="tokens in each prompt; default: 8 if tiny, else 480")
    add("--dtype", choices=["float16", "bfloat16"], help="default: mostly float16 if tiny, AWQ or GPTQ")
    add("--dequantized", action="store_true", help="load a quantized model's weights as plain ones")
    add("--no-plugins", action="store_true")
    add("--save", metavar="FILE", help="write all logits to this file")
    add("--against", metavar="FILE", help="report the largest difference from the logits saved there")
    options, rest = parser.parse_known_args()
    options.batch = options.batch or ([2] if options.tiny else [1, 32])
    options.context = options.context or (8 if options.tiny else 480)
    return options, rest


def run(driver: Any, size: int, context: int) -> tuple[dict[str, Any], torch.Tensor]:
    """The report and logits of one batch. Inputs are fixed, so a different sample changes no later step."""
    model_batch, runner, logits = benchmark(), driver.torch_runner, []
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
    return report | machine().measure(runner, lambda: driver.decode(next(inputs), batch)), torch.stack(logits)


def main() -> None:
    options, rest = parse_arguments()
    setup = Setup(
        options.model,
        rest,
        options.tiny,
        options.dtype,
        options.batch,
        options.context,
        not options.no_plugins,
        options.dequantized,
    )
    reports, logits = {}, {}
    with contextlib.redirect_stdout(sys.stderr):
        machine().install()
        driver = load(setup)
        for size in options.batch:
            reports[size], logits[size] = run(driver, size, options.context)
            if not logits[size].isfinite().all():
                sys.exit(f"batch {size}: some logits are not finite")
            if options.against:
                difference = logits[size] - torch.load(options.against)[size]
                reports[size]["logit_error"] = difference.abs().max().item()
    if options.save:
        torch.save(logits, options.save)
    report = {"model": options.model, "dtype": setup.dtype, "batches": reports}
    # Each innermost list or object on one line.
    print(
        re.sub(
            r"[\[{]\n[^\[\]{}]*[\]}]", lambda part: " ".join(part[0].split()), json.dumps(report, indent=2)
        )
    )


if __name__ == "__main__":
    main()
