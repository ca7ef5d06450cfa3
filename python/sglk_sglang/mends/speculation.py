"""On ROCm, SGLang verifies most drafts greedily, whatever the temperature. This makes it sample.

A token is drawn for each node of the draft tree, from the target model's distribution there. Verifying
greedily against those draws accepts a child only if it is its parent's draw. So every token that comes out is
a draw.
"""

import inspect
from typing import Any

import torch
from torch import Tensor

from sglk._core.import_hooks import after_import
from sglk_sglang._sglang import RUNNER, Function, has, log, sglang, wrap, wrap_on_import

_TARGET = "srt.speculative.eagle_utils._tree_accept"
_ARGUMENTS = ("verify_input", "next_token_logits", "sampling_info")


def _certain_logits(logits: Tensor, info: Any, nodes: int, positions: Tensor) -> Tensor:
    """Logits that allow only each node's draw.

    SGLang's own functions draw, served by their hooks. So a seed means what it does without drafts.
    """

    def for_each_node(setting: Tensor) -> Tensor:
        return setting.repeat_interleave(nodes, 0)

    probs = (logits.float() / for_each_node(info.temperatures)).softmax(-1)
    seeds = None if info.sampling_seeds is None else for_each_node(info.sampling_seeds)
    sampler = sglang("srt.layers.sampler")
    if info.facts.truncates:
        filters = map(for_each_node, (info.top_ks, info.top_ps, info.min_ps))
        tokens = sampler.top_k_top_p_min_p_sampling_from_probs_torch(
            probs, *filters, info.facts.need_min_p, seeds, positions
        )
    else:
        tokens = sampler.sampling_from_probs_torch(probs, seeds, positions)
    return probs.fill_(-torch.inf).scatter_(1, tokens.long().view(-1, 1), 0)


def _accept(original: Function, **arguments: Any) -> Any:
    tree, logits, info = (arguments[name] for name in _ARGUMENTS)
    samples_itself = sglang("srt.runtime_context").get_spec().speculative_use_rejection_sampling
    if not (info.facts.all_greedy or samples_itself):
        arguments["next_token_logits"] = _certain_logits(logits, info, tree.draft_token_num, tree.positions)
    return original(**arguments)


def _can_be_mended() -> bool:
    parameters = inspect.signature(sglang(_TARGET)).parameters if has(_TARGET) else {}
    return all(
        name in parameters and parameters[name].kind == inspect.Parameter.KEYWORD_ONLY for name in _ARGUMENTS
    )


def _mend() -> None:
    if _can_be_mended():
        wrap(_TARGET, _accept)


def _warn_of_what_stays_greedy(original: Function, runner: Any, *args: Any, **kwargs: Any) -> Any:
    """DFLASH does too, and says so itself."""
    algorithm = runner.server_args.speculative_algorithm
    if algorithm and not runner.is_draft_worker and (algorithm.upper() == "DFLY" or not _can_be_mended()):
        log.warning(
            "sglk: on ROCm, this SGLang may verify %s's drafts greedily, whatever the temperature", algorithm
        )
    return original(runner, *args, **kwargs)


def arrange() -> None:
    after_import(f"sglang.{_TARGET.rpartition('.')[0]}", _mend)
    wrap_on_import(f"{RUNNER}.load_model", _warn_of_what_stays_greedy, "check that speculation samples")
