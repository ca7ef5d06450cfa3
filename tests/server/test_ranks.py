"""Two ranks of a quantized model, in the real server, against one."""

import functools

import pytest

from serving.scenarios import NATIVE, table_in

pytestmark = [pytest.mark.simulator, pytest.mark.full]

REQUEST = {
    "input_ids": [5, 60, 7, 300, 9],
    "sampling_params": {"max_new_tokens": 3, "temperature": 0, "ignore_eos": True},
    "return_logprob": True,
    "token_ids_logprob": list(range(0, 512, 16)),
}


@functools.cache
def logprobs(model, flags=""):
    from tools.sglang_harness.loading import Setup
    from tools.sglang_harness.server import serving_random

    with serving_random(Setup(model, f"{NATIVE} --sleep-on-idle {flags}".split())) as server:
        steps, outcomes = (
            server.generate(**REQUEST)["meta_info"]["output_token_ids_logprobs"],
            table_in(server.log),
        )
    assert outcomes["4-bit layers"] == outcomes.get("4-bit experts", "sglk") == "sglk"
    return [value for step in steps for value, *_ in step]


@pytest.mark.parametrize(
    "model, flags",
    [("llama-awq", "--tp 2"), ("qwen3-moe-awq", "--tp 2"), ("qwen3-moe-awq", "--tp 2 --ep-size 2")],
)
def test_two_ranks_agree_with_one(model, flags):
    assert logprobs(model, flags) == pytest.approx(logprobs(model), abs=0.03)
