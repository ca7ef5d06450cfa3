"""Measures tokens a second through SGLang's real server on this GPU, with and without the plugin. Prints CSV.

Graphs are on. Each client sends prompts of 64 to 1,024 random tokens, one after another, and asks for 256
more at temperature 0.7 and top-p 0.9. Options that are not listed here go to SGLang.
"""

import argparse
import random
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from tools.sglang_harness.loading import Setup
from tools.sglang_harness.models import CONFIGS
from tools.sglang_harness.server import Server, serving_random

PROMPT_TOKENS = (64, 1024)
SAMPLING = {"temperature": 0.7, "top_p": 0.9, "max_new_tokens": 256, "ignore_eos": True}
REQUESTS = 3  # from each client
SEEDS = (1, 2, 3)  # a run with other prompts for each, as a repeated one would be cached


def tokens_a_second(server: Server, clients: int, requests: int, seed: int) -> float:
    """Generated ones, over the whole time, prefill included."""

    def client(index: int) -> int:
        rng = random.Random(f"{seed} {clients} {index}")
        prompts = [rng.choices(range(1000, 30000), k=rng.randint(*PROMPT_TOKENS)) for _ in range(requests)]
        return sum(
            len(server.generate(input_ids=each, sampling_params=SAMPLING)["output_ids"]) for each in prompts
        )

    start = time.perf_counter()
    with ThreadPoolExecutor(clients) as pool:
        return sum(pool.map(client, range(clients))) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m tools.sglang_harness.clients", description=__doc__, allow_abbrev=False
    )
    parser.add_argument("model", choices=CONFIGS)
    parser.add_argument("--clients", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--plugin", nargs="+", default=["off", "on"], choices=["off", "on"])
    options, flags = parser.parse_known_args()
    most = max(options.clients)
    batches = sorted({most, *(size for size in (1, 2, 4, 8, 16, 24) if size < most)})
    context = PROMPT_TOKENS[1] + SAMPLING["max_new_tokens"]
    setup = Setup(options.model, flags, tiny=False, batches=batches, context=context)

    print("model,plugin,clients,tokens_a_second")
    for plugin in options.plugin:
        with serving_random(setup, {"SGLK_SGLANG": plugin}) as server:
            tokens_a_second(server, most, 1, seed=0)  # Triton compiles its kernels
            for clients in options.clients:
                speed = statistics.median(tokens_a_second(server, clients, REQUESTS, seed) for seed in SEEDS)
                print(f"{options.model},{plugin},{clients},{speed:.0f}", flush=True)


if __name__ == "__main__":
    main()
