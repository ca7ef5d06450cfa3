"""A release of SGLang that we were not written for. `tools/check --full` runs this file with one."""

from importlib import metadata

import pytest

from serving.children import in_child
from serving.scenarios import TRITON, both_ways, decoded, logit_error, table_in


@pytest.mark.parametrize("name", ["llama", "qwen3"])
def test_norms_and_sampling_still_serve(name):
    assert metadata.version("sglang") != "1.0.1"
    ours, theirs = both_ways(decoded, name, TRITON)
    outcomes = table_in(ours.log)
    assert outcomes["RMS norm"] == outcomes["sampling with filters"] == "sglk"
    assert ours.log.count("sglk leaves these to SGLang") == 1 and "this release of SGLang" not in ours.log
    assert ours.result.report["launches_in_sampling"]["sglk"] == 1
    assert logit_error(ours, theirs) < 0.002


def test_a_4_bit_model_is_right():
    ours, plain = (in_child(decoded, "llama-awq", is_dequantized=each) for each in (False, True))
    assert table_in(ours.log)["4-bit layers"] == "sglk"
    assert logit_error(ours, plain) < 0.003
