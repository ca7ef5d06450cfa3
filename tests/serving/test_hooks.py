"""Each hook beside the SGLang function that it replaces, on calls that it takes or must pass on.

This poses as a Radeon for the rest of the process, so it shares that only with tests that start their own.
"""

import contextlib
import copy
import functools
import types
from unittest import mock

import pytest
import torch

from serving.children import pose
from serving.scenarios import load
from sglk._cases import speculative
from sglk_sglang import _install
from sglk_sglang._server import server, sglang
from sglk_sglang.hooks import HOOKS, fp8_input
from support.checks import BF16, F16, OCP, assert_same_bits

pytestmark = [pytest.mark.simulator, pytest.mark.usefixtures("runner", "device")]


@pytest.fixture(scope="module")
def runner():
    """SGLang's layers need its parallel state and its arguments, which loading a model sets up."""
    pose()
    return load("llama-fp8", dtype="bfloat16").torch_runner


def tensors_in(value):
    if isinstance(value, (tuple, list, dict)):
        return [
            t for part in (value.values() if isinstance(value, dict) else value) for t in tensors_in(part)
        ]
    return [value] if torch.is_tensor(value) else []


@contextlib.contextmanager
def without_plugin():
    with mock.patch("sglk_sglang._proof.Proof.holds", return_value=False):
        yield


def run(call, arguments):
    """The result for fresh copies of the tensors among the arguments, and who launched what."""
    from tools.sglang_harness import on_simulator

    copies = [copy.deepcopy(value) if tensors_in(value) else value for value in arguments]
    on_simulator.launches.clear()
    torch.manual_seed(0)
    with on_simulator.Counting():
        result = call(*copies)
    return result, dict(on_simulator.launches)


def both(call, *arguments):
    run(call, arguments)  # a proof that is still due would be counted
    ours = run(call, arguments)
    with without_plugin():
        return ours, run(call, arguments)


def assert_alike(got, want, tolerance=2e-2):
    for ours, theirs in zip(tensors_in(got), tensors_in(want), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        step = 0.13 if ours.dtype == OCP else tolerance if ours.is_floating_point() else 0
        torch.testing.assert_close(
            ours.float(), theirs.float(), rtol=step, atol=step * theirs.float().abs().mean().item()
        )


def assert_served(call, *arguments, also=None, **tolerance):
    (got, launches), (want, _) = both(call, *arguments)
    assert launches == {"sglk": 1, **(also or {})}
    assert_alike(got, want, **tolerance)


def assert_passed_on(call, *arguments):
    (got, launches), (want, their_launches) = both(call, *arguments)
    assert {**launches, "sglk": 0, "eager": 0} == {**their_launches, "sglk": 0, "eager": 0}
    assert launches.get("eager", 0) >= their_launches.get("eager", 0)
    for ours, theirs in zip(tensors_in(got), tensors_in(want), strict=True):
        assert_same_bits(ours, theirs)


def randn(*shape, dtype=BF16):
    return torch.randn(shape).to(dtype)


def test_every_hook_fits_the_supported_release():
    assert {hook.name: cause for hook in HOOKS if (cause := hook.mismatch())} == {}
    assert {hook.target for hook in HOOKS if not hook.is_of_a_model} <= {
        hook.target for hook in _install._installed
    }


def norm_layer(kind="RMSNorm", width=256, dtype=BF16, **options):
    layer = sglang(f"srt.layers.layernorm.{kind}")(width, **options).to(dtype)
    layer.weight.data.normal_()
    return layer


@pytest.mark.parametrize("kind", ["RMSNorm", "GemmaRMSNorm", "Gemma3RMSNorm"])
def test_norms(kind):
    layer, x = norm_layer(kind), randn(3, 256)
    assert_served(layer, x)
    assert_served(layer, x, randn(3, 256))
    assert_served(lambda packed: layer(packed[:, 2:4]), randn(3, 6, 256))
    assert_served(norm_layer(kind, dtype=F16), x.half())  # a dtype that the start-up did not prove
    if kind != "Gemma3RMSNorm":
        assert_served(layer, x, randn(3, 256), randn(3, 256), also={"eager": 1})
    assert_passed_on(norm_layer(kind, dtype=torch.float32), randn(2, 3, 256))


@pytest.mark.parametrize(
    "option",
    [
        {"cast_x_before_out_mul": True},
        {"fp32_residual": True},
        {"override_orig_dtype": torch.float32},
        {"var_hidden_size": 64},
    ],
)
def test_norms_with_options_are_passed_on(option):
    assert_passed_on(norm_layer(**option), randn(3, 256), randn(3, 256))


def test_a_subclass_keeps_its_formula_and_deterministic_mode_its_bits():
    layer = norm_layer()
    with mock.patch.object(server, "is_deterministic", True):
        assert_passed_on(layer, randn(3, 256))
    layer = norm_layer()
    layer.__class__ = type("Negating", (type(layer),), {"forward_native": lambda self, x, *_: -x})
    assert_passed_on(layer, randn(3, 256))


def test_quantization():
    kernels, x, scale = sglang("kernels.ops.quantization.fp8_kernel"), randn(3, 256), torch.tensor([0.02])
    for options in {}, {"column_major_scales": True}, {"eps": 10.0}:
        call = functools.partial(kernels.per_token_group_quant_fp8, group_size=128, **options)
        assert_served(call, x, tolerance=1e-6)
        assert_served(lambda x, call=call: torch.tensor(call(x)[1].stride()), x)
    assert_served(kernels.scaled_fp8_quant, x)
    assert_served(kernels.scaled_fp8_quant, x, scale)
    assert_served(kernels.scaled_fp8_quant, x, None, None, True)
    with without_plugin():
        want = kernels.scaled_fp8_quant(x, scale)  # Triton's interpreter rounds this one's FP8 wrongly
    got, launches = run(kernels.static_quant_fp8, [x, scale])
    assert launches == {"sglk": 1}
    assert_alike(got, want)
    assert [len(t) for t in kernels.scaled_fp8_quant(x, None, 17, True)] == [17, 17]
    assert_passed_on(kernels.static_quant_fp8, x, scale, True)
    assert_passed_on(kernels.per_token_group_quant_fp8, x, 128, 1e-10, torch.int8)
    assert_passed_on(kernels.scaled_fp8_quant, x.double())


def fp8_block(mode):
    """A norm and an MLP whose layers want these scales."""
    config = sglang("srt.layers.quantization.fp8.Fp8Config")(
        True,
        "static" if mode == "static" else "dynamic",
        weight_block_size=[128, 128] if mode == "group" else None,
    )
    mlp, norm = sglang("srt.models.llama.LlamaMLP")(256, 384, "silu", config), norm_layer()
    for linear in mlp.gate_up_proj, mlp.down_proj:
        for name, weight in linear.named_parameters():
            weight.data.copy_(torch.randn(weight.shape) if name == "weight" else torch.tensor(0.06))
        linear.quant_method.process_weights_after_loading(linear)
        if mode == "token":
            linear.weight_scale.data = torch.full((linear.weight.shape[1], 1), 0.06)
    norm.fuse_input_quant(mlp.gate_up_proj)
    return lambda x, residual, batch=None: (mlp((both := norm(x, residual))[0], batch), both[1])


@pytest.mark.parametrize("mode, calls", [("static", 2), ("token", 2), ("group", 2), ("tensor", 4)])
def test_norms_and_activations_that_quantize(mode, calls, monkeypatch):
    fp8 = sglang("srt.layers.quantization.fp8_utils")
    monkeypatch.setattr(
        fp8, "static_quant_fp8", lambda x, scale, **_: fp8.scaled_fp8_quant(x, scale)
    )  # as above
    block, arguments = fp8_block(mode), (randn(5, 256), randn(5, 256))
    decode = types.SimpleNamespace(forward_mode=mock.Mock(is_decode=lambda: True))
    for batch in None, decode:
        (got, launches), (want, _) = both(block, *arguments, batch)
        assert launches["sglk"] == calls
        assert (got[0] - want[0]).float().norm() < 0.05 * want[0].float().norm()
        assert_same_bits(got[1], want[1])


def test_an_adapter_gets_its_input_unquantized(runner):
    lora = mock.patch.object(
        sglang("srt.runtime_context"), "get_lora", return_value=types.SimpleNamespace(enable_lora=True)
    )
    with lora, mock.patch.object(server, "passes_fp8_tuples", True):
        fp8_input.prepare(runner.model)
        assert run(fp8_block("static"), [randn(5, 256), randn(5, 256)])[1]["sglk"] == 4


def rope_layer(**options):
    return sglang("srt.layers.rotary_embedding").get_rope(128, 128, 64, 10000, dtype=BF16, **options)


def test_norms_and_rotation_of_heads():
    qk_norm, norms = sglang("srt.layers.qk_norm"), [norm_layer(width=128) for _ in range(2)]
    heads, positions = (randn(3, 512), randn(3, 256)), torch.tensor([5, 0, 63])
    assert_served(qk_norm.apply_qk_norm, *heads, *norms, 128)
    assert_served(qk_norm.apply_qk_norm_rope, *heads, *norms, rope_layer(), positions, 128)
    q, k = (x.clone() for x in heads)
    qk_norm.apply_qk_norm(q, k, *norms, 128, allow_inplace=False)
    assert torch.equal(q, heads[0]) and torch.equal(k, heads[1])

    norms[1].variance_epsilon = 0.5
    (got, launches), (want, _) = both(
        qk_norm.apply_qk_norm_rope, *heads, *norms, rope_layer(), positions, 128
    )
    assert launches["sglk"] == 3
    assert_alike(got, want)


@pytest.mark.parametrize("dtype", [BF16, OCP], ids=str)
def test_rotation_and_store(dtype):
    rope, scale = rope_layer(), None if dtype == BF16 else torch.tensor(0.5)

    def call(q, k, given):
        rotated = rope(torch.tensor([5, 0, 63]), q, k, fused_set_kv_buffer_arg=given)
        return rotated, given["key_cache"], given["value_cache"]

    given = {
        "v": randn(3, 2, 128),
        "k_scale": scale,
        "v_scale": scale,
        "slot_mapping": torch.tensor([7, 2, 4]),
        "swa_slot_mapping": None,
    }
    given |= {name: torch.zeros(4, 2, 2, 128, dtype=dtype) for name in ("key_cache", "value_cache")}
    assert_served(call, randn(3, 512), randn(3, 256), given)
    assert_passed_on(
        call, randn(3, 512), randn(3, 256), given | {"swa_slot_mapping": torch.arange(8).flip(0)}
    )


@pytest.mark.parametrize("dtype", [BF16, OCP], ids=str)
def test_store(dtype):
    pool = sglang("srt.mem_cache.memory_pool.MHATokenToKVPool")(8, 1, dtype, 2, 128, 2, "cuda", False)

    def store(k, v, *scales):
        pool.set_kv_buffer(types.SimpleNamespace(layer_id=1), torch.tensor([7, 2, 4]), k, v, *scales)
        return [t.view(dtype).detach() for t in (*pool.k_buffer, *pool.v_buffer)]

    def into_empty_pool(*arguments):
        pool.k_buffer, pool.v_buffer = (
            [t.new_empty(t.shape) for t in each] for each in (pool.k_buffer, pool.v_buffer)
        )
        for t in (*pool.k_buffer, *pool.v_buffer):
            t.untyped_storage().fill_(0)
        return store(*arguments)

    heads = randn(3, 2, 128), randn(3, 2, 128)
    for scales in (), (torch.tensor(0.5), torch.tensor(0.03)):
        (got, launches), (want, _) = both(into_empty_pool, *heads, *scales)
        assert launches["sglk"] == 1 and "hipcc" not in launches
        assert_alike(got, want, tolerance=0)
    if dtype == OCP:
        assert_passed_on(into_empty_pool, *heads, 0.5, 2.0)


def test_positions_and_yarn():
    clamp = sglang("srt.model_executor.forward_batch_info").clamp_position
    for dtype in torch.int32, torch.int64:
        assert_served(clamp, torch.tensor([0, 1, 9], dtype=dtype))
    assert_passed_on(clamp, torch.tensor([[0, 1, 9]]))

    yarn = sglang("srt.layers.rotary_embedding.rope_variant.DeepseekScalingRotaryEmbedding")
    rope, positions = yarn(64, 64, 32, 10000, False, 4.0, BF16), torch.tensor([5, 0, 99])
    assert_served(
        lambda q, k: rope(positions, q[..., 128:], k[..., 512:]), randn(3, 4, 192), randn(3, 1, 576)
    )
    assert_passed_on(rope, positions, randn(3, 4, 64), randn(3, 1, 64), torch.tensor([1, 2, 3]))


def by_id(result):
    weights, ids = result[:2]
    return weights.gather(1, ids.long().argsort()), ids.sort().values


@pytest.mark.parametrize("experts, groups, kept", [(256, 8, 4), (384, 1, 1)])
@pytest.mark.parametrize("shared", [0, 1])
@pytest.mark.parametrize("renormalize, scales_here", [(True, False), (True, True), (False, False)])
def test_grouped_gate(experts, groups, kept, shared, renormalize, scales_here):
    gate = sglang("srt.layers.moe.topk").biased_grouped_topk
    logits, bias = torch.randn(5, experts), torch.randn(experts) / 10
    arguments = randn(5, 8), logits, bias, 8 + shared, renormalize, groups, kept, shared, 2.5, scales_here
    (got, launches), (want, _) = both(gate, *arguments)
    assert launches == {"sglk": 1}
    assert_alike(by_id(got), by_id(want), tolerance=1e-5)


def test_the_gate_zeroes_padding_and_passes_on_a_bias_for_each_token():
    topk = sglang("srt.layers.moe.topk")
    config = topk.TopKConfig(
        4, use_grouped_topk=True, topk_group=2, num_expert_group=4, correction_bias=torch.randn(32) / 10
    )
    select = functools.partial(
        topk.select_experts, topk_config=config, num_token_non_padded=torch.tensor([3], dtype=torch.int32)
    )
    (got, launches), (want, _) = both(select, randn(5, 8), torch.randn(5, 32))
    assert launches == {"sglk": 1} and not got.topk_weights[3:].any()
    assert_alike(by_id(got), by_id(want), tolerance=1e-5)
    assert_passed_on(
        topk.biased_grouped_topk, randn(5, 8), torch.randn(5, 32), torch.randn(5, 32), 4, True, 4, 2
    )


def test_sum_over_experts():
    combine = sglang("srt.layers.moe.moe_runner.triton_utils.fused_moe").moe_combine_topk
    for factor in None, 2.5:
        assert_served(combine, randn(3, 8, 256), randn(3, 256), factor)
    assert_passed_on(combine, randn(3, 8, 256), randn(3, 256), 2.5, True)
    assert_passed_on(combine, randn(3, 1, 256), randn(3, 256), None, False, False, None, False)


ROWS = 600
LOGITS = torch.tensor([2.0, 0.5, -torch.inf, 1.5, 1.0, -1.0, 0.0, -3.0])


def sampling_info(top_k=1 << 30, top_p=1.0, min_p=0.0, **others):
    facts = types.SimpleNamespace(
        all_greedy=top_k == 1,
        truncates=(top_k, top_p, min_p) != (1 << 30, 1.0, 0.0),
        need_min_p=min_p > 0,
        max_top_k=None,
    )
    usual = dict.fromkeys(
        [
            "sampling_seeds",
            "grammars",
            "sampling_mask_batch_indices",
            "sampling_support_logprobs_capture_indices",
        ]
    )
    return types.SimpleNamespace(
        **usual | others,
        facts=facts,
        temperatures=torch.full((ROWS, 1), 1.7),
        top_ks=torch.full((ROWS,), top_k, dtype=torch.int32),
        top_ps=torch.full((ROWS,), top_p),
        min_ps=torch.full((ROWS,), min_p),
    )


def sample(runner, info, with_logprobs, logits):
    output = sglang("srt.layers.logits_processor.LogitsProcessorOutput")(next_token_logits=logits)
    return runner.sampler(
        output, info, with_logprobs, [0] * ROWS, [None] * ROWS, torch.arange(ROWS)
    ), output.next_token_logprobs


@pytest.mark.parametrize(
    "settings", [{}, {"top_k": 1}, {"top_k": 3}, {"top_p": 0.7}, {"min_p": 0.35}], ids=str
)
@pytest.mark.parametrize("with_logprobs", [False, True])
def test_the_sampler_draws_from_sglangs_distribution(runner, settings, with_logprobs):
    call = functools.partial(sample, runner, sampling_info(**settings), with_logprobs)
    ((tokens, logprobs), launches), ((theirs, their_logprobs), _) = both(call, LOGITS.repeat(ROWS, 1))
    assert tokens.dtype == theirs.dtype
    assert launches.get("sglk") == 1 or (with_logprobs and settings == {"top_k": 1})
    shares, their_shares = (each.bincount(minlength=len(LOGITS)) / ROWS for each in (tokens, theirs))
    assert torch.equal(shares > 0, their_shares > 0) and (shares - their_shares).abs().max() < 0.08
    if with_logprobs:
        assert set(zip(tokens.tolist(), logprobs.tolist())) == set(
            zip(theirs.tolist(), their_logprobs.tolist())
        )


def test_seeds_and_filtered_probabilities_are_passed_on(runner):
    sampler, info = sglang("srt.layers.sampler"), sampling_info(top_p=0.7, sampling_seeds=torch.arange(ROWS))
    with mock.patch.object(
        sampler, "multinomial_with_seed", lambda logprobs, *_: logprobs.argmax(1, keepdim=True)
    ):
        assert_passed_on(functools.partial(sample, runner, info, False), LOGITS.repeat(ROWS, 1))
        assert_passed_on(
            sampler.sampling_from_probs_torch, torch.rand(3, 9), torch.arange(3), torch.arange(3)
        )
    filtered = functools.partial(
        sampler.top_k_top_p_min_p_sampling_from_probs_torch, return_filtered_probs=True
    )
    assert_passed_on(filtered, torch.rand(ROWS, 9), info.top_ks, info.top_ps, info.min_ps, False, None, None)


def test_renormalizing():
    renorm, probs = sglang("srt.layers.sampling_renorm"), (3 * torch.randn(3, 300)).softmax(1)
    for setting in 20, torch.tensor([1, 7, 1 << 30], dtype=torch.int32):
        assert_served(renorm.top_k_renorm_prob, probs, setting, tolerance=1e-5)
    for setting in 0.9, torch.tensor([0.1, 0.7, 0.95]):
        assert_served(renorm.top_p_renorm_prob, probs, setting, tolerance=1e-5)


@pytest.mark.parametrize("case", speculative.FAMILY.cases, ids=lambda case: case.make.__name__)
def test_trees(case):
    """SGLang's own need hipcc, so these are compared with the formulas."""
    tree, call = sglang("kernels.ops.speculative.tree"), case.call(case.small[0], "cpu")
    want = case.expected(call)
    with mock.patch.object(tree, "_jit_tree_module") as theirs:
        assert getattr(tree, call.op)(*call.args) is None
        theirs.assert_not_called()
        getattr(tree, call.op)(call.args[0].double(), *call.args[1:])
        theirs.assert_called_once()
    assert_alike(case.results(call), want)
