"""Whole checkpoints through SGLang's own loader, judged by transformers, since SGLang too can be wrong."""

import numpy as np
import pytest
import torch
from tools.sglang_harness import loading

from serving.checkpoint_files import ARCHITECTURES, MLA, save
from serving.children import in_child
from serving.scenarios import NATIVE, OFF, TRITON, steps

pytestmark = pytest.mark.simulator


def decoded_from(folder, kind, flags):
    from sglang.srt import plugins

    loading.import_only(kind.split()[:1])
    plugins.load_plugins()
    torch.use_deterministic_algorithms(True, warn_only=True)  # so that unloaded weights are NaN
    setup = loading.Setup(
        "gemma4" if "gemma4" in kind else "llama", ["--load-format", "auto", *flags.split()]
    )
    return steps(loading.start(["--model-path", str(folder), *loading.server_flags(setup)])).logits


def typical_error(folder, kind, form, kept=None, variables=None):
    """As a share of what rounding may cost. That can send a token to another expert, so two may be off."""
    has_mla = ARCHITECTURES[kind] is MLA  # which takes only bfloat16
    dtype, allowed = (torch.bfloat16, 0.3) if has_mla else (torch.float16, 0.03)
    allowed *= 3 if "gemma4" in kind else 1  # it does not scale its scores, which magnifies rounding
    flags = TRITON if has_mla or "gemma4" in kind else NATIVE
    checkpoint, want = in_child(save, folder, kind, dtype, form, kept).result
    got = in_child(decoded_from, checkpoint, kind, flags, variables=variables).result
    has_experts = any("experts" in name for name in ARCHITECTURES[kind])
    return np.sort(abs(got - want).max(-1), axis=None)[-3 if has_experts else -1] / allowed


def slow(*arguments):
    return pytest.param(*arguments, marks=pytest.mark.full)


@pytest.mark.parametrize(
    "kind, form",
    [
        ("glm4_moe", "awq"),
        ("deepseek_v3", "w4a16"),
        ("gemma4_text", None),
        *(slow("gemma4_text sharing", form) for form in ("w4a16", "fp8-channel")),
        slow("deepseek_v3", "awq"),
        slow("deepseek_v3", None),
        slow("glm4_moe_lite", "w4a16"),
        *(slow("glm4_moe", form) for form in ("gptq", "w4a16", "fp8-channel", None)),
        *(slow("phi3", form) for form in ("awq", "fp8-tensor")),  # its files have fused layers
        *(slow(kind, "awq") for kind in ("qwen2", "mistral", "qwen2_moe")),
        *(slow(kind, "w4a16") for kind in ("gemma3_text", "glm4", "mixtral")),
    ],
)
def test_a_checkpoint_answers_as_under_transformers(kind, form, tmp_path):
    assert typical_error(tmp_path, kind, form, variables={"SGLK_SGLANG": "fp8"}) <= 1


@pytest.mark.parametrize("form", ["w4a16", slow("awq"), slow("gptq"), slow("fp8-channel")])
def test_shared_experts_may_have_16_bits(form, tmp_path):
    assert typical_error(tmp_path, "glm4_moe", form, "shared_experts", {"SGLK_SGLANG": "fp8"}) <= 1


@pytest.mark.parametrize(
    "kind, form, misplaced, layer",
    [
        ("qwen2", "awq", "1.self_attn.o_proj", "model.layers.1.self_attn.o_proj"),
        ("qwen2", "w4a16", "lm_head", "lm_head"),
        ("glm4_moe", "w4a16", "experts.5.", "model.layers.1.mlp.experts"),
        slow("qwen2", "w4a16", "1.mlp", "model.layers.1.mlp.gate_up_proj"),
        slow("qwen2", "fp8-channel", "lm_head", "lm_head"),
        slow("qwen2", "fp8-tensor", "down_proj", "model.layers.0.mlp.down_proj"),
        slow("glm4_moe", "awq", "mlp.experts", "model.layers.1.mlp.experts"),
        slow("qwen2_moe", "fp8-block", "mlp.experts", "model.layers.0.mlp.experts"),
    ],
)
def test_loading_stops_if_the_files_and_their_configuration_disagree(kind, form, misplaced, layer, tmp_path):
    saved = in_child(save, tmp_path, kind, torch.float16, form, misplaced=misplaced)
    with pytest.raises(AssertionError, match=f"ValueError: sglk cannot serve {layer}: .*quantization_config"):
        in_child(decoded_from, saved.result[0], kind, NATIVE, variables={"SGLK_SGLANG": "fp8"})


@pytest.mark.parametrize("misplaced", ["mlp.experts", "o_proj"])
def test_unloaded_layers_are_not_left_to_sglang_either(misplaced, tmp_path):
    saved = in_child(save, tmp_path, "glm4_moe", torch.float16, "awq", misplaced=misplaced)
    with pytest.raises(AssertionError, match=rf"sglk cannot serve model.layers.*{misplaced}: .*no scales"):
        in_child(decoded_from, saved.result[0], "glm4_moe", NATIVE, variables={"SGLK_SGLANG": "norm"})


@pytest.mark.full
def test_sglang_alone_still_needs_its_scaling_mended(tmp_path):
    assert typical_error(tmp_path, "glm4_moe", None, variables=OFF) > 10
