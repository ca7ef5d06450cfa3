"""Tuning in SGLang's model runner, with a made-up clock. See docs/tuning.md."""

import os
import types
from functools import partial
from unittest import mock

import numpy
import pytest
import torch
from tools.sglang_harness import decode

from serving.children import in_child, on_two_ranks
from serving.scenarios import (
    OFF,
    TRITON,
    Decoded,
    decoded,
    load,
    logit_error,
    relative_error,
    start,
    table_in,
)
from sglk import ops
from sglk._cases import linear
from sglk._core.loader import runtime
from sglk._tuning.problem import Launches, Workload

pytestmark = pytest.mark.simulator


def use_clock(times):
    """By the first kernel's name. SGLang's code launches none of ours."""
    from sglk._tuning import session
    from sglk_sglang import _tuning
    from sglk_sglang.hooks import attention
    from sglk_sglang.packing import dense

    def clock(launches):
        planned, _ = runtime.rehearse(launches[0])
        return times.get(planned[0][0].split(".")[0] if planned else "sglang", 10.0)

    _tuning.make_clock, session.SECONDS, dense._PREFILL_ROWS = lambda: clock, 300, 70
    attention._TIMED_POOL_BYTES = 1 << 16


def prefer_dots():
    use_clock({"dot_product": 5.0})


def prefer_sglang():
    use_clock({"sglang": 5.0})


@pytest.fixture
def cache(tmp_path):
    """It starts with the usual kernels, and no choices."""
    usual = runtime.cache_folders()[1]
    return {"SGLK_CACHE_DIR": tmp_path, "SGLK_READONLY_CACHE_DIRS": usual}


def test_winners_serve_and_a_restart_gives_the_same_bits(cache):
    first, second = (
        in_child(decoded, "llama-awq", before=each, variables=cache) for each in (prefer_dots, prefer_sglang)
    )
    assert logit_error(first, in_child(decoded, "llama-awq", variables=OFF, is_dequantized=True)) < 0.003
    assert numpy.array_equal(first.result.logits, second.result.logits)
    assert table_in(first.log)["lm_head"] == table_in(second.log)["lm_head"] == "sglk"
    assert "by up to 2.00x" in table_in(first.log)["tuning"]
    assert table_in(second.log)["tuning"].endswith("0 were timed now")

    off = in_child(start, "llama-awq", before=prefer_dots, variables=cache | {"SGLK_TUNE": " Off "})
    assert table_in(off.log)["tuning"] == "none: SGLK_TUNE is off"
    assert table_in(off.log)["lm_head"].startswith("SGLang")


def test_sglang_keeps_what_it_does_faster(cache):
    outcomes = table_in(in_child(start, "llama", before=prefer_sglang, variables=cache).log)
    assert outcomes["lm_head"] == outcomes["16-bit layers"] == "SGLang: ours was not timed faster"


def test_16_bit_layers_keep_their_logits_when_ours_wins(cache):
    ours, theirs = (
        in_child(decoded, "llama", before=prefer_dots, variables=cache),
        in_child(decoded, "llama", variables=OFF),
    )
    assert table_in(ours.log)["16-bit layers"] == "sglk"
    assert logit_error(ours, theirs) < 0.002


def one_and_two_requests(driver):
    return Decoded(torch.cat([decode.run(driver, size, 4)[1] for size in (1, 2)], 1).numpy(), {})


def decode_and_change_a_router():
    """Reports the 16-bit products of its block, and whether that is right, after each change."""
    prefer_dots()
    driver = load("qwen3.5-moe-awq", TRITON)
    logits = one_and_two_requests(driver).logits
    block = next(each for each in driver.torch_runner.model.modules() if hasattr(each, "shared_expert"))
    router = block.gate.weight
    x = torch.randn(2, router.shape[1], dtype=router.dtype)

    def outcome():
        launches, _ = runtime.rehearse(lambda: block(x))
        is_right = relative_error(block(x), type(block).forward(block, x)) < 0.002
        return sum(".plain." in variant for variant, *_ in launches), is_right

    with torch.no_grad():
        report = {"loaded": outcome()}
        router.copy_(router.flip(0))
        report["updated"] = outcome()
        router.data = router.flip(0)
        return Decoded(logits, report | {"replaced": outcome()})


def decode_dequantized():
    return one_and_two_requests(load("qwen3.5-moe-awq", TRITON, is_dequantized=True))


def test_layers_of_one_input_share_a_product_until_a_weight_is_replaced(cache):
    ours = in_child(decode_and_change_a_router, variables=cache)
    for title in "DeltaNet's two projections", "router with the shared expert", "DeltaNet's split":
        assert table_in(ours.log)[title] == "sglk"
    assert logit_error(ours, in_child(decode_dequantized, variables=OFF)) < 0.003
    assert ours.result.report == {"loaded": (2, True), "updated": (2, True), "replaced": (3, True)}


def test_a_start_that_may_not_compile_tunes_among_what_it_has(cache):
    in_child(start, "llama-awq")
    log = in_child(start, "llama-awq", before=prefer_dots, variables=cache | {"SGLK_NO_COMPILE": 1}).log
    assert table_in(log)["4-bit layers"] == "sglk" and "were timed now" in table_in(log)["tuning"]


def tune_beside_a_rank_that_disagrees(folder, rank):
    from sglang.srt.distributed import parallel_state

    from sglk_sglang import _ranks, _tuning

    os.environ["SGLK_CACHE_DIR"] = str(folder / str(rank))
    torch.distributed.init_process_group(rank=rank, world_size=2)
    group = parallel_state.init_model_parallel_group(
        [[0, 1]], rank, "gloo", use_pynccl=False, use_custom_allreduce=False
    )
    use_clock({("dot_product", "staged_product")[rank]: 5.0})
    call = linear.dense("awq", 5, 32, 2048)
    launch = partial(ops.linear, *call.args[1:])
    with mock.patch.object(parallel_state, "get_tp_group", return_value=group):
        model = types.SimpleNamespace(is_deterministic=False, gpu_index=None)
        _tuning.tune([(5, Workload(lambda: Launches([launch])))], model)
        draft = types.SimpleNamespace(is_draft_worker=True)
        failures = _ranks.failures_of_all_ranks(draft, {"norm": "it is off"} if rank else {}, ["norm"])
    return runtime.rehearse(launch)[0][0][0].split(".")[0], failures


def test_ranks_agree_on_a_choice_and_on_a_draft_models_failure(tmp_path):
    outcomes = on_two_ranks(partial(tune_beside_a_rank_that_disagrees, tmp_path), tmp_path)
    assert [each.result for each in outcomes] == [("dot_product", {"norm": "on rank 1, it is off"})] * 2
