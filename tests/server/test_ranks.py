"""Two ranks of a quantized model, in the real server, against one."""

import functools

import pytest
import torch

from serving.checkpoint_files import save, text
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


def test_glms_shared_expert_counts_once_under_expert_parallelism(tmp_path):
    from tools.sglang_harness.loading import Setup, server_flags
    from tools.sglang_harness.server import serving

    checkpoint, logits = save(tmp_path, "glm4_moe", torch.float16, "w4a16")
    flags = "--load-format auto --tp 2 --ep-size 2 --skip-tokenizer-init --skip-server-warmup --sleep-on-idle"
    with serving(
        checkpoint, server_flags(Setup("llama", f"{NATIVE} {flags} --log-level info".split()))
    ) as server:
        replies = server.generate(
            input_ids=text()[:4].T.tolist(),
            sampling_params={"max_new_tokens": 1},
            return_logprob=True,
            top_logprobs_num=20,
        )
    for reply, want in zip(replies, torch.as_tensor(logits[0]).log_softmax(-1), strict=True):
        (top,) = reply["meta_info"]["output_top_logprobs"]
        assert max(abs(logprob - want[token]) for logprob, token, _ in top) <= 0.03
