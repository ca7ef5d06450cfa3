"""SGLang's unmodified model runner, on the simulator. Needs the environment of tools/sglang_harness."""

import os
import re
import subprocess
import sys
from importlib import metadata

import numpy
import pytest
from packaging.requirements import Requirement

import sglk
from serving.children import in_child
from serving.scenarios import (
    NATIVE,
    TRITON,
    both_ways,
    decoded,
    fp8,
    left_to_sglang,
    logit_error,
    start,
    table_in,
)

pytestmark = pytest.mark.simulator

CALLS_IN_A_LAYER = {
    "llama": 5,
    "qwen3": 5,
    "qwen3-moe": 8,
    "llama-fp8": 9,
    "deepseek-v3": 10,
    "gemma2": 8,
    "gemma3": 9,
    "gemma4": 7,
    "qwen3.5": 5,
    "qwen3.5-moe": 9,
}

# In the logits' norm. FP8 magnifies any change of rounding, and DeepSeek runs in bfloat16.
ALLOWED_ERRORS = {"llama-fp8": 0.06, "deepseek-v3": 0.01}


def test_our_version_satisfies_sglangs_pin():
    pins = [pin for pin in map(Requirement, metadata.requires("sglang")) if pin.name == "sglang-kernel"]
    assert pins and all(sglk.__version__ in pin.specifier for pin in pins)


def test_the_plugin_serves_a_whole_layer_and_the_sampler(model):
    ours, theirs = both_ways(decoded, model, TRITON)
    assert "sglk in" not in theirs.log
    assert "sglk leaves" not in ours.log
    for_one_row_only = ["DeltaNet's split"] if model.startswith("qwen3.5") else []
    assert re.findall("sglk passes some calls of (.*) on:", ours.log) == for_one_row_only
    assert logit_error(ours, theirs) <= ALLOWED_ERRORS.get(model, 0.002)
    assert ours.result.report["launches_in_sampling"] == {"eager": 1, "sglk": 1}
    assert ours.result.launches["sglk"] == CALLS_IN_A_LAYER[model]
    assert not ours.result.report["built_with_hipcc"]
    if model in ("llama", "llama-fp8", "qwen3", "qwen3-moe", "gemma2"):
        assert ours.result.launches.keys() <= {"sglk", "matmul", "triton"}


def test_without_the_plugin_a_model_decodes_the_same_from_an_empty_cache_and_a_filled_one(tmp_path):
    first, second = (
        in_child(
            decoded,
            "llama",
            loads_plugins=False,
            variables={"SGLK_CACHE_DIR": tmp_path, "SGLK_LOG": 1} | more,
        )
        for more in ({}, {"SGLK_NO_COMPILE": 1})
    )
    assert "sglk: compiled" in first.log and "sglk: loaded" in second.log
    assert numpy.array_equal(first.result.logits, second.result.logits)


def mend_the_reference():
    """Triton's interpreter rounds to FP8 wrongly, and SGLang fails on scales for each token if it pads."""
    from sglang.srt.layers.quantization import fp8_utils

    fp8_utils.get_bool_env_var = lambda name, *_: name == "SGLANG_ENABLE_TORCH_COMPILE"
    fp8_utils.static_quant_fp8 = lambda x, scale, **_: fp8_utils.scaled_fp8_quant(x, scale)


CHANNELS = {
    "quant_method": "compressed-tensors",
    "format": "float-quantized",
    "ignore": ["lm_head"],
    "config_groups": {
        "all": {
            "targets": ["Linear"],
            "weights": {
                "num_bits": 8,
                "type": "float",
                "strategy": "channel",
                "symmetric": True,
                "dynamic": False,
            },
            "input_activations": {
                "num_bits": 8,
                "type": "float",
                "strategy": "token",
                "symmetric": True,
                "dynamic": True,
            },
        }
    },
}


@pytest.mark.parametrize(
    "name, config",
    [
        ("llama", fp8("static")),
        ("qwen3", fp8(weight_block_size=[128, 128])),
        ("llama", {"quantization_config": CHANNELS}),
    ],
    ids=["static", "blocks", "channels"],
)
def test_norms_and_activations_quantize_for_an_fp8_layer(name, config):
    ours, theirs = both_ways(decoded, name, config=config, dtype="bfloat16", before=mend_the_reference)
    assert not left_to_sglang(ours.log) and "norm to FP8" in table_in(ours.log)
    assert ours.result.launches["sglk"] == 5
    assert logit_error(ours, theirs) < 0.08


def table(model, flags=NATIVE, variables=None, **setup):
    return table_in(in_child(start, model, flags, variables=variables, **setup).log)


def test_an_adapter_gets_its_input_unquantized():
    flags = (
        f"{NATIVE} --enable-lora --max-lora-rank 8 --lora-target-modules gate_up_proj --lora-backend triton"
    )
    assert (
        table("llama", flags, config=fp8("static"))["activation to FP8"]
        == "SGLang: LoRA needs the input as it is"
    )


def test_deterministic_mode_keeps_sglangs_bits():
    outcomes = table("llama", f"{TRITON} --enable-deterministic-inference")
    assert outcomes.pop("positions in decode") == "sglk"
    assert set(outcomes.values()) == {"SGLang: deterministic mode is on"}


def test_the_table_and_info_agree():
    outcomes = table("llama", variables={"SGLK_SGLANG": "norm"})
    assert outcomes["RMS norm"] == "sglk"
    assert outcomes["KV store"] == "SGLang: SGLK_SGLANG does not list fused"
    assert not any("Qwen" in title or "gate" in title for title in outcomes)

    command, variables = [sys.executable, "-m", "sglk", "info"], os.environ | {"SGLK_SGLANG": "norm"}
    info = " ".join(subprocess.run(command, env=variables, capture_output=True, text=True).stdout.split())
    assert "SGLang 1.0.1 (supported)" in info
    assert "4 hooks apply: RMS norm, Gemma's norm, Gemma 3's norm, Gemma 4's norm" in info
    assert "out, as SGLK_SGLANG does not list fused: norm to FP8" in info
