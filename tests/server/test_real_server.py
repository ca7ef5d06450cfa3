"""SGLang's HTTP server on the simulator, with a real model, no AITER and no hipcc."""

import functools
import re

import pytest

from server.judge import CASES, Judge, ask
from server.packing import pack_to_4_bits
from serving.scenarios import table_in

pytestmark = pytest.mark.simulator

# These keep the simulator's server small. None is needed on a GPU.
FLAGS = """--cuda-graph-backend-decode disabled --cuda-graph-backend-prefill disabled --max-total-tokens 1024
--context-length 512 --max-running-requests 16 --chunked-prefill-size 32 --sleep-on-idle --skip-server-warmup
--watchdog-timeout 3000 --random-seed 1"""
NATIVE = "--attention-backend torch_native"  # Triton's interpreter is ten times slower

judge_of = functools.cache(Judge)


def check(model, flags, cases, tolerance=0.5, reference=None, **variables):
    """Returns the log, and each case's answers."""
    from tools.sglang_harness.server import serving

    with serving(model, f"{FLAGS} {flags}".split(), variables) as server:
        answers, log = {case: ask(server, case) for case in cases}, server.log
    judge = judge_of(reference or model)
    errors = {case: max(map(judge.error, answers[case])) for case in cases}
    assert {case: error for case, error in errors.items() if error > tolerance} == {}
    assert "hot" not in answers or judge.greedy_share(answers["hot"]) < 0.7
    assert "needs hipcc" not in log and "sglk leaves" not in log and "sglk in " in log
    return log, answers


def assert_attention_is_ours(log):
    assert table_in(log)["decode attention"] == table_in(log)["extend attention"] == "sglk"
    assert not re.search("sglk passes some calls of .* attention", log)


def test_every_kind_of_request(smol):
    check(smol, NATIVE, CASES)


@pytest.mark.parametrize("target", ["gfx1100", pytest.param("gfx1201", marks=pytest.mark.full)])
def test_no_flag_is_needed(smol, target):
    log, _ = check(smol, "--dtype float16", ["greedy", "prefix"], SGLK_SIMULATE=target)
    assert "sglk makes Triton's attention the default" in log
    assert_attention_is_ours(log)


@pytest.mark.full
@pytest.mark.parametrize("flags, tolerance", [("", 0.5), ("--kv-cache-dtype fp8_e4m3", 3)])
def test_every_kind_of_request_with_our_attention(smol, flags, tolerance):
    assert_attention_is_ours(check(smol, flags, CASES, tolerance)[0])


@pytest.mark.full
def test_a_real_model_in_4_bits(smol, tmp_path):
    packed, plain = pack_to_4_bits(smol, tmp_path)
    log, _ = check(packed, "", ["greedy", "logprobs", "mixed", "prefix"], 0.1, plain, SGLK_SIMULATE="gfx1100")
    assert table_in(log)["4-bit layers"] == "sglk"


@pytest.mark.full
def test_fp8(smol):
    check(smol, f"{NATIVE} --quantization fp8 --kv-cache-dtype fp8_e4m3", CASES, tolerance=3)


@pytest.mark.full
def test_three_ranks(smol):
    log, _ = check(smol, f"{NATIVE} --tp 3", ["greedy", "mixed", "prefix"])
    assert log.count("sglk in ") == 1 and "ours does not take 3 ranks" in log


@pytest.mark.full
def test_drafts_are_accepted_and_the_temperature_holds(smol):
    flags = "--dtype float16 --speculative-algorithm NGRAM --speculative-num-draft-tokens 4"
    log, answers = check(smol, flags, ["repeat", "hot"])
    assert_attention_is_ours(log)
    assert answers["repeat"][1].reply["meta_info"]["spec_verify_ct"] < 5


@pytest.mark.parametrize(
    "reachable, finding",
    [
        (0, "a peer's signal did not arrive within 3 s"),
        # The flags arrive, and the data does not.
        pytest.param(33000, "a sum of 16 KiB was wrong", marks=pytest.mark.full),
        pytest.param(1 << 40, "ours is slower", marks=pytest.mark.full),
    ],
)
def test_a_bad_link_leaves_a_working_server(reachable, finding):
    from tools.sglang_harness.loading import Setup
    from tools.sglang_harness.server import serving_random

    setup = Setup("llama", [*NATIVE.split(), "--tp", "2", "--sleep-on-idle"])
    variables = {"SGLK_SIM_LINK_BYTES": str(reachable), "HARNESS_RCCL_SECONDS": "1e-9"}
    with serving_random(setup, variables) as server:
        reply = server.generate(
            input_ids=[5, 6, 7], sampling_params={"max_new_tokens": 3, "ignore_eos": True}
        )
        (line,) = (each for each in server.log.splitlines() if "the all-reduce of ranks" in each)
    assert len(reply["output_ids"]) == 3
    assert "is RCCL's" in line and finding in line
