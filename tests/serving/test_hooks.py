"""Bound hooks beside SGLang's own code, on calls that their trials do not make, or that they pass on."""

import copy
import functools
from unittest import mock

import pytest
import torch

from serving.children import runs_in_child
from serving.scenarios import NATIVE, TRITON, fp8, load, sample, sampling_info
from sglk._cases import speculative
from sglk_sglang._agreement import expect_agreement, tensors_in
from sglk_sglang._obstacles import misfit
from sglk_sglang._sglang import sglang
from sglk_sglang.hooks import HOOKS
from support.checks import BF16, OCP, assert_same_bits

pytestmark = pytest.mark.simulator


def runner_of(model, flags=NATIVE, **setup):
    torch.manual_seed(0)
    return load(model, flags, dtype="bfloat16", **setup).torch_runner


def run(function, arguments, keywords):
    """The result for copies of the tensors among the arguments, and who launched what."""
    from tools.sglang_harness import on_simulator

    copies = [copy.deepcopy(value) if tensors_in(value) else value for value in arguments]
    on_simulator.launches.clear()
    torch.manual_seed(0)
    with on_simulator.Counting():
        return function(*copies, **keywords), dict(on_simulator.launches)


def assert_served(bound, *arguments, also=None, precision=None, **keywords):
    (got, launches), (want, _) = (run(each, arguments, keywords) for each in (bound, bound.sglk_original))
    assert launches == {"sglk": 1, **(also or {})}
    expect_agreement(got, want, precision=precision)
    assert [each.stride() for each in tensors_in(got)] == [each.stride() for each in tensors_in(want)]


def assert_passed_on(bound, *arguments, **keywords):
    (got, launches), (want, theirs) = (
        run(each, arguments, keywords) for each in (bound, bound.sglk_original)
    )
    assert launches | {"sglk": 0} == theirs | {"sglk": 0}  # a call that an operator refuses is counted too
    for ours, their in zip(tensors_in(got), tensors_in(want), strict=True):
        assert_same_bits(ours, their)


def randn(*shape, dtype=BF16):
    return torch.randn(shape).to(dtype)


@runs_in_child
def test_every_hook_fits_the_supported_release():
    assert {hook.title: cause for hook in HOOKS if (cause := misfit(hook))} == {}


@pytest.mark.parametrize("name", ["llama", "gemma3"])
@runs_in_child
def test_norms(name):
    norm, x = runner_of(name).model.model.norm._forward_method, randn(3, 256)
    assert_served(norm, x)
    assert_served(norm, randn(2, 3, 256), randn(2, 3, 256))
    assert_served(norm, x[:0], x[:0])
    assert_passed_on(norm, x.half())
    assert_passed_on(norm, x, x.float())


@runs_in_child
def test_norms_with_options_or_formulas_of_their_own_are_not_bound():
    def adjust(model):
        first, second = model.model.layers
        first.input_layernorm.cast_x_before_out_mul = second.input_layernorm.fp32_residual = True
        norm = first.post_attention_layernorm
        norm.__class__ = type("Negating", (type(norm),), {"forward_native": lambda self, x, *_: -x})

    norms = [
        each
        for each in runner_of("llama", adjust=adjust).model.modules()
        if hasattr(each, "variance_epsilon")
    ]
    assert [hasattr(each._forward_method, "sglk_original") for each in norms] == [
        False,
        False,
        False,
        True,
        True,
    ]


@runs_in_child
def test_quantization():
    runner_of("llama", config=fp8("static"))
    kernels, x, scale = sglang("kernels.ops.quantization.fp8_kernel"), randn(3, 256), torch.tensor([0.02])
    assert [len(each) for each in kernels.scaled_fp8_quant(x, None, 17, True)] == [17, 17]
    assert_passed_on(kernels.scaled_fp8_quant, x.double())
    assert_passed_on(kernels.static_quant_fp8, x, scale, True)


@runs_in_child
def test_quantization_by_groups():
    runner_of("qwen3", config=fp8(weight_block_size=[128, 128]))
    quantize, x = sglang("kernels.ops.quantization.fp8_kernel.per_token_group_quant_fp8"), randn(3, 256)
    for options in {"column_major_scales": True}, {"eps": 10.0}, {"dtype": OCP}:
        assert_served(quantize, x, 128, **options)
    assert_passed_on(quantize, x, 128, 1e-10, torch.int8)


@runs_in_child
def test_norms_and_rotation_of_heads():
    layer, qk_norm = runner_of("qwen3").model.model.layers[0].self_attn, sglang("srt.layers.qk_norm")
    heads, norms, positions = (
        (randn(3, 512), randn(3, 256)),
        (layer.q_norm, layer.k_norm),
        torch.tensor([5, 0, 63]),
    )
    assert_served(qk_norm.apply_qk_norm_rope, *heads, *norms, layer.rotary_emb, positions, 128)
    q, k = (each.clone() for each in heads)
    qk_norm.apply_qk_norm(q, k, *norms, 128, allow_inplace=False)
    assert torch.equal(q, heads[0]) and torch.equal(k, heads[1])
    norms[1].variance_epsilon = 0.5
    assert_passed_on(qk_norm.apply_qk_norm_rope, *heads, *norms, layer.rotary_emb, positions, 128)


@runs_in_child
def test_stores_that_are_passed_on():
    runner = runner_of("qwen3-moe", f"{NATIVE} --kv-cache-dtype fp8_e4m3")
    layer, slots = runner.model.model.layers[1].self_attn, torch.tensor([7, 2, 4])
    assert_passed_on(runner.token_to_kv_pool.set_kv_buffer, layer.attn, slots, *randn(2, 3, 2, 128), 0.5, 2.0)

    store = {"v": randn(3, 2, 128), "k_scale": None, "v_scale": None, "slot_mapping": slots}
    store |= {name: torch.zeros(4, 2, 2, 128, dtype=BF16) for name in ("key_cache", "value_cache")}
    arguments = layer.rotary_emb._forward_method, slots, randn(3, 512), randn(3, 256), None
    assert_served(*arguments, store | {"swa_slot_mapping": None})
    assert_passed_on(*arguments, store | {"swa_slot_mapping": torch.arange(8).flip(0)})


def by_id(result):
    weights, ids = result[:2]
    return weights.gather(1, ids.long().argsort()), ids.sort().values


@runs_in_child
def test_deepseeks_gate_rope_and_sum():
    with mock.patch(
        "sglang.srt.model_executor.forward_batch_info.enable_num_token_non_padded", return_value=True
    ):
        layer = runner_of("deepseek-v3", TRITON).model.model.layers[1]
    topk = sglang("srt.layers.moe.topk")
    for experts, groups, kept in (256, 8, 4), (384, 1, 1):
        for shared, renormalize, scales in (
            (0, True, False),
            (1, True, False),
            (1, True, True),
            (0, False, False),
        ):
            arguments = randn(5, 8), torch.randn(5, experts), torch.randn(experts) / 10
            arguments += 8 + shared, renormalize, groups, kept, shared, 2.5, scales
            gates = topk.biased_grouped_topk, topk.biased_grouped_topk.sglk_original
            (got, launches), (want, _) = (run(gate, arguments, {}) for gate in gates)
            assert launches == {"sglk": 1}
            expect_agreement(by_id(got), by_id(want))

    config = copy.copy(layer.mlp.topk.topk_config)
    config.correction_bias = config.correction_bias.float()
    padded = {"num_token_non_padded": torch.tensor([3], dtype=torch.int32)}
    got, launches = run(topk.select_experts, (randn(5, 8), torch.randn(5, 16), config), padded)
    assert launches == {"sglk": 1} and got.topk_weights[:3].all() and not got.topk_weights[3:].any()

    rope, positions = layer.self_attn.rotary_emb._forward_method, torch.tensor([5, 0, 99])
    assert_served(rope, positions, randn(3, 4, 64), randn(3, 1, 64))
    assert_passed_on(rope, positions, randn(3, 4, 64), randn(3, 1, 64), torch.tensor([1, 2, 3]))

    combine = sglang("srt.layers.moe.moe_runner.triton_utils.fused_moe.moe_combine_topk")
    assert_passed_on(combine, randn(3, 8, 256), randn(3, 256), 2.5, True)
    assert_passed_on(combine, randn(3, 1, 256), randn(3, 256), None, False, False, None, False)


ROWS = 300
LOGITS = torch.tensor([2.0, 0.5, -torch.inf, 1.5, 1.0, -1.0, 0.0, -3.0]).repeat(ROWS, 1)


@runs_in_child
def test_logprobs_and_seeds():
    sampler, module = runner_of("llama").sampler, sglang("srt.layers.sampler")
    for settings in {}, {"top_k": 1}, {"top_p": 0.7}:
        call = functools.partial(sample, sampler, info=sampling_info(ROWS, **settings), with_logprobs=True)
        (tokens, logprobs), launches = run(call, [LOGITS], {})
        assert launches.get("sglk") == (None if settings == {"top_k": 1} else 1)
        temperature = 1 if settings == {"top_k": 1} else 1.7
        torch.testing.assert_close(logprobs, (LOGITS[0] / temperature).log_softmax(0)[tokens.long()])

    seeded = sampling_info(ROWS, top_p=0.7, sampling_seeds=torch.arange(ROWS))
    with mock.patch.object(
        module, "multinomial_with_seed", lambda logprobs, *_: logprobs.argmax(1, keepdim=True)
    ):
        assert "sglk" not in run(functools.partial(sample, sampler, info=seeded), [LOGITS], {})[1]
    filters = seeded.top_ks, seeded.top_ps, seeded.min_ps, False, None, None
    filtered = module.top_k_top_p_min_p_sampling_from_probs_torch
    assert_passed_on(filtered, torch.rand(ROWS, 9), *filters, return_filtered_probs=True)


@runs_in_child
def test_trees_and_renormalizing():
    with mock.patch("sglk_sglang._model.Model.speculates", True):
        runner_of("llama")
    renorm, probs = sglang("kernels.ops.sampling.renorm"), (3 * torch.randn(3, 300)).softmax(1)
    assert_served(renorm.top_k_renorm_prob, probs, 20)
    assert_served(renorm.top_p_renorm_prob, probs, 0.9)

    tree = sglang("kernels.ops.speculative.tree")
    for case in speculative.FAMILY.cases:
        call = case.call(case.small[0], "cpu")
        want = case.expected(call)
        with mock.patch.object(tree, "_jit_tree_module") as theirs:
            assert getattr(tree, call.op)(*call.args) is None
            theirs.assert_not_called()
            getattr(tree, call.op)(call.args[0].double(), *call.args[1:])
            theirs.assert_called_once()
        expect_agreement(case.results(call), want)
