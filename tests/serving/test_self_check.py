"""Planted faults. Each must be caught at start, and SGLang must then decode right."""

import functools
import inspect
import textwrap
import types

import pytest
import torch

from serving.children import in_child, runs_in_child
from serving.scenarios import (
    NATIVE,
    TRITON,
    both_ways,
    decoded,
    fp8,
    left_to_sglang,
    load,
    logit_error,
    start,
)
from serving.spoiling import spoil
from sglk_sglang._sglang import replace_function, sglang

pytestmark = pytest.mark.simulator


def assert_caught(ours, theirs, *titles, error=0.005):
    assert set(left_to_sglang(ours.log)) == set(titles)
    assert ours.log.count("sglk leaves these to SGLang") == 1
    assert logit_error(ours, theirs) < error


def test_a_spoiled_kernel_in_a_cold_start(tmp_path):
    in_child(
        spoil,
        "rms_norm.f16.runs1.aligned.narrow",
        "input.sum * factor",
        "input.sum * 1.02F * factor",
        tmp_path,
    )
    _, theirs = both_ways(decoded, "llama")
    ours = in_child(decoded, "llama", variables={"SGLK_CACHE_DIR": tmp_path})
    assert_caught(ours, theirs, "RMS norm")
    assert (
        left_to_sglang(ours.log)["RMS norm"]
        == "SGLang: the self-check failed: the result is 2.0% off SGLang's"
    )
    assert ours.log.count("sglk is compiling kernels for gfx1201") == 1
    assert len(list(tmp_path.glob("*.sglk"))) <= 14, "only the kernels of what was chosen are compiled"


def test_a_hook_that_writes_an_argument():
    def work_in_place():
        from sglk_sglang.hooks.norm import Gemma3Norm, Norm

        def run(self, x, residual=None):
            result = Norm.run(self, x, residual)
            return result if residual is None else (x.copy_(result[0]), result[1])

        Gemma3Norm.run = run

    ours, theirs = both_ways(decoded, "gemma3", before=work_in_place)
    assert_caught(ours, theirs, "Gemma 3's norm")
    assert "it writes `x`, which SGLang leaves alone" in ours.log


def edit(path, old, new, folder):
    """As if a release of SGLang had changed that text in that function."""
    function = inspect.unwrap(sglang(path))
    source = textwrap.dedent(inspect.getsource(function))
    assert old in source
    file = folder / "edited.py"
    file.write_text(f"from __future__ import annotations\n{source.replace(old, new)}")
    made = {}
    exec(compile(file.read_text(), file, "exec"), function.__globals__, made)
    owner, _, name = path.rpartition(".")
    if isinstance(sglang(owner), types.ModuleType):
        replace_function(sglang(path), made[function.__name__])
    else:
        setattr(sglang(owner), name, made[function.__name__])


QUANTIZATION, ROPES = "kernels.ops.quantization.fp8_kernel", "srt.layers.rotary_embedding"
LLAMA_LAYER, MOE_LAYER = "Llama's RoPE and KV store", "Qwen3-MoE's norms, RoPE and KV store"

# The model, the function, its old and new text, and the hooks that must stay out.
EDITS = {
    "norm": (
        "llama",
        "srt.layers.layernorm.RMSNorm.forward_native",
        "x * self.weight)",
        "x * (self.weight + 0.05))",
        ["RMS norm"],
    ),
    "epsilon": (
        "gemma3",
        "srt.layers.layernorm.Gemma3RMSNorm._norm",
        "self.eps",
        "9 * self.eps",
        ["Gemma 3's norm"],
    ),
    "layer": (
        "llama",
        "srt.models.llama.LlamaAttention.forward",
        "self.attn(q,",
        "self.attn(q * 1.1,",
        [LLAMA_LAYER],
    ),
    "rope": (
        "qwen3-moe",
        f"{ROPES}.base.RotaryEmbedding.forward_cuda",
        "return query, key",
        "return -query, key",
        [MOE_LAYER, "RoPE with the KV store"],
    ),
    "heads": (
        "qwen3-moe",
        "srt.layers.qk_norm.apply_qk_norm",
        "q = q_by_head.view",
        "q = 2 * q_by_head.view",
        [MOE_LAYER, "norms of heads"],
    ),
    "store": (
        "llama",
        "srt.mem_cache.memory_pool.MHATokenToKVPool._store_kv_layer",
        "    k_cache, v_cache = self",
        "    cache_v = 2 * cache_v\n    k_cache, v_cache = self",
        [LLAMA_LAYER, "KV store"],
    ),
    "positions": (
        "llama",
        "kernels.ops.attention.clamp_position.ClampPositionOp.forward_native",
        "- 1",
        "- 2",
        ["positions in decode"],
    ),
    "yarn": (
        "deepseek-v3",
        f"{ROPES}.rope_variant.DeepseekScalingRotaryEmbedding.forward_native",
        "query_rot * cos +",
        "query_rot * cos -",
        ["DeepSeek's RoPE"],
    ),
    "gate": (
        "deepseek-v3",
        "srt.layers.moe.topk.biased_grouped_topk_impl",
        "gating_output.sigmoid()",
        "(2 * gating_output).sigmoid()",
        ["grouped gate"],
    ),
    "sum": (
        "qwen3-moe",
        "srt.layers.moe.moe_runner.triton_utils.fused_moe.moe_combine_topk",
        "if routed_scaling_factor is None:",
        "if True:",
        ["sum over experts"],
    ),
    "filters": (
        "llama",
        "srt.layers.sampler.top_k_top_p_min_p_filter_sorted_probs_torch",
        ">= top_ks",
        "> top_ks",
        ["sampling from logits", "sampling with filters"],
    ),
    "sampler": (
        "llama",
        "srt.layers.sampler.Sampler.forward",
        "    target_logprobs = None",
        "    logits = logits.nan_to_num()\n    target_logprobs = None",
        ["sampling from logits"],
    ),
}


@pytest.mark.parametrize("kind", EDITS)
def test_an_edit_to_a_formula_of_sglangs(kind, tmp_path, request):
    model, *change, titles = EDITS[kind]
    flags, before = TRITON if model == "deepseek-v3" else NATIVE, functools.partial(edit, *change, tmp_path)
    if model in ("llama", "gemma3") or request.config.getoption("--full"):  # experts decode slowly
        ours, theirs = both_ways(decoded, model, flags, before=before)
        assert_caught(ours, theirs, *titles, error=0.02 if model == "deepseek-v3" else 0.005)
    else:
        assert set(left_to_sglang(in_child(start, model, flags, before).log)) == set(titles)


def test_an_edit_to_a_quantization_of_sglangs(tmp_path):
    change = f"{QUANTIZATION}._native_dynamic_per_tensor_quant_fp8", "fp8_max", "(fp8_max / 2)"
    ours, theirs = both_ways(decoded, "llama-fp8", before=functools.partial(edit, *change, tmp_path))
    assert_caught(ours, theirs, "FP8 by tensor or token", "norm to FP8", "activation to FP8", error=0.1)


@pytest.mark.parametrize(
    "new, lost",
    [
        ("x, _ = self.down_proj(x)  # a comment", []),
        ("x, _ = self.down_proj((x))", []),
        ("x = self.down_proj(x)[0]", ["activation to FP8"]),
    ],
)
def test_a_comment_in_an_assumed_function_costs_nothing(new, lost, tmp_path):
    before = functools.partial(
        edit, "srt.models.llama.LlamaMLP.forward", "x, _ = self.down_proj(x)", new, tmp_path
    )
    log = in_child(start, "llama", before=before, config=fp8("static")).log
    assert list(left_to_sglang(log)) == lost


@runs_in_child
def test_the_self_check_disturbs_nothing_and_needs_no_hipcc():
    from tools.sglang_harness import on_simulator

    from sglk_sglang import _choice

    serve, states = _choice.serve, []

    def state(runner):
        pool = runner.token_to_kv_pool
        tensors = torch.get_rng_state(), *pool.k_buffer, *pool.v_buffer, *runner.model.state_dict().values()
        return [each.clone() for each in tensors]

    def watched(runner, settings):
        for buffer in runner.token_to_kv_pool.k_buffer:
            buffer.normal_()
        states.append(state(runner))
        serve(runner, settings)
        states.append(state(runner))

    _choice.serve = watched
    load("qwen3")
    assert all(map(torch.equal, *states)) and len(states) == 2
    assert not on_simulator.built_with_hipcc
