"""Settings under which a hook could change an answer."""

import os
from unittest import mock

import pytest
import torch

from serving.children import in_child, runs_in_child
from serving.scenarios import (
    NATIVE,
    both_ways,
    decoded,
    fp8,
    load,
    logit_error,
    relative_error,
    sample,
    sampling_info,
    steps,
)

pytestmark = pytest.mark.simulator


def set_kv_scales(model):
    for name, scale in model.named_parameters():
        if name.endswith((".k_scale", ".v_scale")):
            scale.data.fill_(0.05 if name.endswith("k_scale") else 0.02)


@pytest.mark.parametrize("backend", ["torch_native", "triton"])
def test_kv_scales_are_applied_only_if_the_backend_undoes_them(backend):
    flags = f"--attention-backend {backend} --kv-cache-dtype fp8_e4m3"
    ours, theirs = both_ways(decoded, "llama", flags, config=fp8(), adjust=set_kv_scales)
    assert logit_error(ours, theirs) < 0.2
    assert ours.result.launches["sglk"] == 9  # the ninth is the store with one, and attention with the other


def route_with_aiter(spelling):
    from tools.sglang_harness import on_simulator, radeon

    # SGLang calls AITER on import, and to shuffle weights.
    with mock.patch.object(radeon.Stub, "__call__", lambda stub, *given, **_: [*given, stub][0]):
        os.environ.update(SGLANG_USE_AITER=spelling, HARNESS_AITER="1")
        on_simulator.install()
        load("deepseek-v3", "--attention-backend triton")
    from sglang.srt.layers.moe import topk

    arguments = torch.randn(3, 8), torch.randn(3, 16), torch.randn(16) / 10, 2, True, 4, 2, 0, 2.5, False
    with pytest.raises(RuntimeError, match="AITER is only a stub"):
        topk.biased_grouped_topk(*arguments)
    return True


def test_aiter_keeps_its_gate_however_it_is_switched_on():
    assert in_child(route_with_aiter, "on", fresh=True).result


def states_for_a_draft():
    driver, seen = load("gemma3"), []
    target = driver.torch_runner.model
    target.set_eagle3_layers_to_capture([0])
    target.model.register_forward_hook(
        lambda _, __, output: seen.extend(each.flatten() for each in output[1])
    )
    steps(driver)
    return torch.cat(seen).tolist()


def test_a_draft_gets_gemma_3s_hidden_states_unchanged():
    ours, theirs = both_ways(states_for_a_draft)
    assert relative_error(ours.result, theirs.result) < 0.01


@runs_in_child
def test_an_error_in_a_kernel_reaches_the_caller():
    """A rank that fell back would draw again, and be out of step with the others for good."""
    sampler = load("llama").torch_runner.sampler
    no_memory = mock.Mock(side_effect=torch.OutOfMemoryError("out of memory"))
    with (
        mock.patch.object(torch.ops.sglk.sample_from_logits, "default", no_memory),
        pytest.raises(torch.OutOfMemoryError),
    ):
        sample(sampler, torch.randn(4, 64), sampling_info(4, top_p=0.9))


def test_the_qkv_projection_runs_once_when_the_cache_has_another_dtype():
    assert in_child(decoded, "llama", f"{NATIVE} --kv-cache-dtype bf16").result.launches["matmul"] == 4


def test_tensors_of_an_fp8_model_can_be_dumped(tmp_path):
    flags = f"{NATIVE} --debug-tensor-dump-output-folder {tmp_path}"
    assert logit_error(*both_ways(decoded, "qwen3", flags, config=fp8(weight_block_size=[128, 128]))) < 0.2
