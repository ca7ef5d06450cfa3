"""Where the plugin changes what SGLang does, since that would be wrong or would not start."""

import argparse
import json
import os
import sys
import types
from importlib.util import find_spec
from unittest import mock

import pytest
import torch

from serving.children import in_child, on_two_ranks, runs_in_child
from serving.scenarios import load, sampling_info
from sglk_sglang._sglang import sglang

pytestmark = pytest.mark.simulator


def resolved(model, flags, folder, architecture="gfx1201", has_aiter=False):
    """The attention backend that SGLang settles on, and whether lean attention is switched off."""
    from sglang.srt import plugins
    from tools.sglang_harness import loading, radeon

    if has_aiter:
        sys.meta_path.insert(0, radeon.AiterFinder())
    properties = types.SimpleNamespace(
        **radeon.IDENTITY | {"gcnArchName": architecture, "total_memory": 24 << 30}
    )
    radeon.tell_sglang("get_device_properties", lambda _=None: properties)
    plugins.load_plugins()
    (folder / "config.json").write_text(json.dumps(loading.Setup(model, is_dequantized=True).whole_config()))
    parser, arguments = argparse.ArgumentParser(), sglang("srt.server_args.ServerArgs")
    arguments.add_cli_args(parser)
    parsed = arguments.from_cli_args(parser.parse_args(["--model-path", str(folder), *flags.split()]))
    try:
        parsed.resolve_once()
    except ValueError as error:
        return str(error)
    view = sglang("srt.arg_groups.model_override_base.resolved_view")(parsed)
    return view.attention_backend, sglang("srt.environ.envs").SGLANG_DISABLE_LEAN_ATTENTION.get()


@pytest.mark.parametrize(
    "name, flags, architecture, has_aiter, outcome",
    [
        ("llama", "", "gfx1201", False, ("triton", True)),
        ("llama", "", "gfx1100", True, ("triton", True)),
        ("gpt-oss-mxfp4", "", "gfx1151", True, ("triton", True)),
        ("llama", "", "gfx942:sramecc+:xnack-", False, ("triton", False)),
        ("llama", "", "gfx942", True, ("aiter", False)),
        ("gpt-oss-mxfp4", "", "gfx942", True, ("aiter", False)),
        ("llama", "--attention-backend aiter --enable-lean-attention", "gfx1201", True, ("aiter", False)),
        ("llama", "--attention-backend torch_native", "gfx1201", False, ("torch_native", True)),
    ],
)
def test_defaults(name, flags, architecture, has_aiter, outcome, tmp_path):
    assert in_child(resolved, name, flags, tmp_path, architecture, has_aiter).result == outcome


@pytest.mark.parametrize(
    "flags, variables, choice",
    [
        ("--decode-attention-backend aiter", {}, "--decode-attention-backend aiter"),
        ("", {"SGLANG_USE_AITER": "on"}, "SGLANG_USE_AITER"),
    ],
)
def test_a_choice_of_aiter_without_it_gets_one_sentence(flags, variables, choice, tmp_path):
    message = in_child(resolved, "llama", flags, tmp_path, variables=variables).result
    assert message.startswith(f"{choice} needs the aiter package, which is not installed")


@runs_in_child
def test_sglang_imports_without_aiter_and_does_not_see_one():
    module = sglang("srt.layers.quantization.quark_int4fp8_moe")
    assert find_spec("aiter") is None and "aiter" not in sys.modules
    with pytest.raises(ImportError, match="this model needs aiter"):
        module.shuffle_weight(torch.ones(2))


@runs_in_child
def test_a_radeon_gets_aiters_all_reduce_only_on_request():
    from sglang.srt import plugins
    from tools.sglang_harness import radeon

    sys.meta_path.insert(0, radeon.AiterFinder())
    plugins.load_plugins()
    module = sglang("srt.distributed.device_communicators.custom_all_reduce")
    with mock.patch.multiple(
        module, _use_custom_all_reduce_v2=lambda *_: False, _enable_register_for_capturing=lambda: True
    ):
        assert module.dispatch_custom_allreduce(None, None).__module__.startswith("sglk")
        os.environ["SGLANG_USE_AITER_AR"] = "1"
        assert isinstance(module.dispatch_custom_allreduce(None, None).func, radeon.Stub)


def sum_after_a_trial(rank):
    """With a clock by which RCCL takes a minute for the smallest message, and no time for the others."""
    from sglang.srt import plugins

    from sglk._ranks import link_trial

    plugins.load_plugins()
    torch.distributed.init_process_group(rank=rank, world_size=2)
    link_trial.seconds_for_each = mock.Mock(side_effect=[60, 0, 0, 0])
    group = sglang("srt.distributed.parallel_state.init_model_parallel_group")(
        [[0, 1]], rank, "gloo", use_pynccl=False, use_custom_allreduce=True
    )
    small, large = (torch.full((count,), rank + 1.0) for count in (4096, 4100))
    sums = [group.ca_comm.custom_all_reduce(each) for each in (small, large)]
    torch.distributed.barrier()
    return [None if each is None else each.unique().tolist() for each in sums]


def test_our_all_reduce_serves_the_sizes_at_which_it_won(tmp_path):
    assert [each.result for each in on_two_ranks(sum_after_a_trial, tmp_path)] == [[[3.0], None]] * 2


# The target model: the next token's probabilities, for each token.
CHAIN = torch.tensor(
    [[0.5, 0.3, 0.15, 0.05], [0.1, 0.2, 0.3, 0.4], [0.25, 0.25, 0.45, 0.05], [0.7, 0.1, 0.15, 0.05]]
)

# Each node's token, first child and next sibling. The first is the last token of the text.
DRAFTS = {
    "chain": ([0, 0, 1, 3], [1, 2, 3, -1], [-1, -1, -1, -1]),
    "tree": ([0, 0, 1, 3], [1, -1, 3, -1], [-1, 2, -1, -1]),
}
REQUESTS = 500


def verified(draft, **settings):
    """The tokens that one verification gives each request, with -1 after its last."""
    tokens, children, siblings = (torch.tensor(each).repeat(REQUESTS, 1) for each in draft)
    nodes = torch.arange(tokens.numel())
    tree = types.SimpleNamespace(
        draft_token=tokens.flatten(),
        draft_token_num=4,
        max_tree_depth=4,
        tree_topk=2,
        positions=nodes,
        retrieve_index=nodes.view(-1, 4),
        retrieve_next_token=children,
        retrieve_next_sibling=siblings,
    )
    batch = types.SimpleNamespace(
        device="cpu", forward_mode=mock.Mock(is_idle=lambda: False), seq_lens=tokens[:, 0]
    )
    output, logits = types.SimpleNamespace(next_token_logits_layout=None), CHAIN.log()[tokens.flatten()]
    info = sampling_info(REQUESTS, **settings)
    predicted, _, accepted = sglang("srt.speculative.eagle_utils.eagle_sample")(
        tree, batch, output, logits, info, watermark=False
    )
    assert torch.equal(logits, CHAIN.log()[tokens.flatten()])
    return torch.where(accepted >= 0, predicted[accepted.long()], -1)


def filtered(probs, temperature, top_k=4, top_p=1.0):
    probs = (probs.log() / temperature).softmax(0)
    ranked, order = probs.sort(descending=True)
    probs[order[(torch.arange(4) >= top_k) | (ranked.cumsum(0) - ranked > top_p)]] = 0
    return probs / probs.sum()


@runs_in_child
def test_drafts_give_the_target_models_distribution_and_still_save_steps():
    with mock.patch("sglk_sglang._model.Model.speculates", True):
        load("llama")
    torch.manual_seed(0)
    for draft, settings in (
        ("chain", {"temperature": 2.0}),
        ("tree", {"temperature": 1.0, "top_k": 3, "top_p": 0.85}),
    ):
        tokens = verified(DRAFTS[draft], **settings)
        assert (tokens >= 0).sum(1).float().mean() > 1.4
        for before, after in (torch.zeros(REQUESTS), tokens[:, 0]), *zip(tokens.T, tokens.T[1:]):
            for token, probs in enumerate(CHAIN):
                drawn, want = after[(before == token) & (after >= 0)], filtered(probs, **settings)
                counts = drawn.bincount(minlength=4)
                assert (
                    (counts - len(drawn) * want).abs() <= 4 * (len(drawn) * want * (1 - want)).sqrt()
                ).all()
    assert verified(DRAFTS["chain"], top_k=1, temperature=1.0).unique(dim=0).tolist() == [[0, 0, -1, -1]]
