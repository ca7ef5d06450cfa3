"""Quantized checkpoints, against the same weights in 16 bits. See docs/checkpoints.md."""

import os
from unittest import mock

import pytest
import torch
from tools.sglang_harness.formats import FORMATS
from tools.sglang_harness.models import QUANTIZED, config_of

from serving.children import in_child, runs_in_child
from serving.scenarios import NATIVE, OFF, TRITON, decoded, load, start, steps, table_in
from serving.spoiling import spoil

pytestmark = pytest.mark.simulator

ALWAYS = (
    "llama-awq",
    "llama-gptq-act-order",
    "qwen3-fp8-block",
    "qwen3.5-moe-awq",
    "gpt-oss-mxfp4",
)
HAS_FP8_PRODUCTS = not os.environ["SGLK_SIMULATE"].startswith("gfx11")
LORA_RANK = 8
LORA = f"--enable-lora --max-lora-rank {LORA_RANK} --lora-backend torch_native --lora-target-modules"


def assert_as_dequantized(name, flags=NATIVE, variables=None, allowed=0.03, **setup):
    """Both have the plugin, so that only the products differ. No other test has SGLang judge gpt-oss."""
    ours = in_child(decoded, name, flags, variables=variables, **setup)
    plain = in_child(
        decoded, name, flags, variables=OFF if "gpt-oss" in name else {}, is_dequantized=True, **setup
    )
    assert abs(ours.result.logits - plain.result.logits).max() <= allowed
    return ours.log


def packed_rows(log):
    return {
        outcome
        for title, outcome in table_in(log).items()
        if title.startswith(("4-bit", "FP8 layers", "FP8 experts", "MXFP4"))
    }


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in ALWAYS else pytest.mark.full) for name in QUANTIZED]
)
def test_a_checkpoint_keeps_its_logits(name):
    flags, variables = (
        TRITON if name.startswith(("gpt", "qwen3.5")) else NATIVE,
        {"SGLK_SGLANG": "fp8" if HAS_FP8_PRODUCTS else ""},
    )
    log = assert_as_dequantized(name, flags, variables, allowed=0.3 if name.startswith("gpt") else 0.03)
    assert packed_rows(log) == {"sglk"} and "sglk leaves" not in log and "needs hipcc" not in log
    fused = [outcome for title, outcome in table_in(log).items() if title.endswith("product and activation")]
    assert fused == ["sglk"] or "moe" in name or name.startswith("gpt")


@pytest.mark.parametrize("name", ["llama-gptq", pytest.param("qwen3-moe-awq", marks=pytest.mark.full)])
def test_bfloat16_is_taken(name):
    assert packed_rows(assert_as_dequantized(name, allowed=0.3, dtype="bfloat16")) == {"sglk"}


def test_dot_products_serve_if_a_matrix_kernel_is_wrong(tmp_path):
    in_child(
        spoil,
        "matrix_product.f16.int4.rows16.tiles2",
        "[own])})) * factor",
        "[own])})) * 1.1F * factor",
        tmp_path,
    )
    log = assert_as_dequantized("llama-awq", variables={"SGLK_CACHE_DIR": tmp_path})
    assert "sglk uses its slower dot-product kernels" in log and packed_rows(log) == {"sglk"}


def test_sglang_keeps_a_layer_that_it_gets_right(request):
    variables, is_full = {"SGLK_SGLANG": "norm"}, request.config.getoption("--full")  # it decodes slowly
    log = (
        assert_as_dequantized("llama-awq", variables=variables)
        if is_full
        else in_child(start, "llama-awq", variables=variables).log
    )
    assert packed_rows(log) == {"SGLang: SGLK_SGLANG does not list linear"}


def round_rows_to_fp8(model):
    """So that packing loses nothing."""
    for name, weight in model.named_parameters():
        if name.endswith("weight") and ("_proj" in name or "experts" in name):
            scales = weight.abs().amax(-1, keepdim=True).float() / 448
            weight.data.copy_((weight / scales).to(torch.float8_e4m3fn).float() * scales)


@pytest.mark.parametrize("name", ["llama-awq", pytest.param("qwen3-moe-awq", marks=pytest.mark.full)])
def test_a_16_bit_checkpoint_can_be_packed_to_fp8(name):
    setup = {"is_dequantized": True, "adjust": round_rows_to_fp8}
    ours = in_child(decoded, name, f"{NATIVE} --quantization fp8", variables={"SGLK_SGLANG": "fp8"}, **setup)
    assert packed_rows(ours.log) == {"sglk"}
    assert abs(ours.result.logits - in_child(decoded, name, **setup).result.logits).max() <= 0.03


def decoded_with_adapter(name, **setup):
    """The first request has an adapter on every projection, and the second has none."""
    from sglang.srt.lora.lora_registry import LoRARef

    driver = load(name, f"{NATIVE} {LORA} qkv_proj o_proj gate_up_proj down_proj", **setup)
    config, generator = config_of(name, tiny=True), torch.Generator().manual_seed(0)
    hidden, inner = config["hidden_size"], config["intermediate_size"]
    queries, keys = (config[f"num_{each}_heads"] * config["head_dim"] for each in ("attention", "key_value"))
    shapes = {
        "self_attn.q_proj": (queries, hidden),
        "self_attn.k_proj": (keys, hidden),
        "self_attn.v_proj": (keys, hidden),
        "self_attn.o_proj": (hidden, queries),
        "mlp.gate_proj": (inner, hidden),
        "mlp.up_proj": (inner, hidden),
        "mlp.down_proj": (hidden, inner),
    }
    tensors = {
        f"base_model.model.model.layers.{layer}.{path}.lora_{half}.weight": (
            torch.randn(shape, generator=generator).div(2 * shape[1] ** 0.5).half()
        )
        for layer in range(config["num_hidden_layers"])
        for path, (outputs, inputs) in shapes.items()
        for half, shape in {"A": (LORA_RANK, inputs), "B": (outputs, LORA_RANK)}.items()
    }
    settings = {"r": LORA_RANK, "lora_alpha": LORA_RANK, "target_modules": [*shapes], "peft_type": "LORA"}
    adapter = LoRARef(lora_name="adapter", lora_path="adapter", pinned=False)
    loaded = driver.torch_runner.load_lora_adapter_from_tensors(adapter, tensors, settings)
    assert loaded.success, loaded.error_message
    plain, extend = steps(driver), driver.extend

    def extend_with_adapter(requests):
        requests[0].lora_id = adapter.lora_id
        return extend(requests)

    driver.extend = extend_with_adapter
    adapted = steps(driver)
    assert abs(adapted.logits - plain.logits)[:, 0].max() > 1
    return adapted


def test_an_adapter_runs_on_packed_layers():
    ours = in_child(decoded_with_adapter, "llama-w4a16")
    theirs = in_child(decoded_with_adapter, "llama-w4a16", variables=OFF, is_dequantized=True)
    assert packed_rows(ours.log) == {"sglk"}
    assert abs(ours.result.logits - theirs.result.logits).max() <= 0.03


@runs_in_child
def test_running_out_of_memory_is_not_taken_for_a_wrong_kernel():
    from sglk_sglang.packing.dense import PackedLinear

    with (
        mock.patch.object(PackedLinear, "pack", side_effect=torch.OutOfMemoryError) as pack,
        pytest.raises(torch.OutOfMemoryError),
    ):
        load("llama-awq")
    assert pack.call_count == 1  # the dot-product kernels were not tried


def changed(form, **changes):
    return {"config": {"quantization_config": FORMATS[form].config() | changes}}


def load_no_weights():
    from tools.sglang_harness.loading import Setup

    Setup.fill = lambda *_: None


@pytest.mark.parametrize(
    "name, flags, setup, message",
    [
        ("llama-gptq", "", changed("gptq", bits=8), r"model.layers.0.self_attn.qkv_proj: .*8 bits"),
        ("qwen3-moe-gptq", "", changed("gptq", desc_act=True), r"model.layers.0.mlp.experts: .*act-order"),
        ("qwen3-moe-awq", "", changed("awq", group_size=16), r"model.layers.0.mlp.experts: .*groups of 16"),
        (
            "llama-w4a16",
            "--enable-deterministic-inference",
            {},
            r"model.layers.0.*: deterministic mode is on",
        ),
        ("llama-w4a16", "--cpu-offload-gb 1", {}, r"model.layers.0.*: --cpu-offload-gb moves"),
        ("gpt-oss-mxfp4", f"{LORA} qkv_proj", {}, r"model.layers.0.mlp.experts: LoRA is on"),
    ],
    ids=["8 bits", "act-order experts", "small groups", "deterministic", "offloading", "LoRA"],
)
@runs_in_child
def test_loading_stops_where_nobody_would_be_right(name, flags, setup, message):
    load_no_weights()
    with pytest.raises(ValueError, match=f"sglk cannot serve {message}"):
        load(name, f"{TRITON} {flags}", **setup)


@runs_in_child
def test_an_update_of_packed_weights_is_refused_and_changes_nothing():
    driver = load("llama-awq")
    runner, before = driver.torch_runner, steps(driver).logits
    norm = "model.norm.weight", 2 * runner.model.model.norm.weight.data
    is_done, message = runner.weight_updater.update_weights_from_tensor([norm])
    assert not is_done and "sglk has repacked the weights" in message
    assert (steps(driver).logits == before).all()
