"""SGLang's unmodified model runner, on the simulator. Needs the environment of tools/sglang_harness."""

import functools
import json
import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from tools.kernel import with_includes_inlined

import sglk
from sglk._core.loader import runtime

pytestmark = pytest.mark.simulator

MOST_CALLS = {"llama": 5, "qwen3": 5, "qwen3-moe": 8, "llama-fp8": 9}

# FP8 magnifies any change of rounding. DeepSeek runs in bfloat16, and Gemma's logits reach hundreds.
ALLOWED_ERRORS = {"llama-fp8": 1.0, "deepseek-v3": 0.2, "gemma2": 0.5, "gemma3": 0.5}


def decode(*arguments, **variables):
    """The report of its one batch, and the log."""
    done = subprocess.run(
        [sys.executable, "-m", "tools.sglang_harness.decode", *map(str, arguments)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"SGLK_LOG": "1"} | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    (report,) = json.loads(done.stdout)["batches"].values()
    return report, done.stderr


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """A model's report, log, file of logits and cache, from one run without plugins."""

    @functools.cache
    def run(model):
        logits, cache = (tmp_path_factory.mktemp(model) / name for name in ("logits.pt", "cache"))
        return *decode(model, "--no-plugins", "--save", logits, SGLK_CACHE_DIR=cache), logits, cache

    return run


def test_our_version_satisfies_sglangs_pin():
    pins = [pin for pin in map(Requirement, metadata.requires("sglang")) if pin.name == "sglang-kernel"]
    assert pins and all(sglk.__version__ in pin.specifier for pin in pins)


def test_a_model_decodes_from_an_empty_cache_and_the_same_with_the_plugin_off(model, plain, tmp_path):
    first, log, _, cache = plain(model)
    assert "sglk: compiled" in log
    assert first["launches_per_layer"]["sglk"] > 0

    second, log = decode(model, SGLK_CACHE_DIR=cache, SGLK_NO_COMPILE=1, SGLK_SGLANG=" OFF")
    assert "sglk: loaded" in log
    assert second == first


def test_the_plugin_serves_a_whole_layer_and_the_sampler(model, plain):
    before, _, logits, _ = plain(model)
    report, log = decode(model, "--against", logits, "--log-level", "info")
    assert log.count("sglk serves") == 1 and "sglk:" not in log.replace("sglk: compiled", "").replace(
        "sglk: loaded", ""
    )
    assert report["logit_error"] <= ALLOWED_ERRORS.get(model, 0.02)
    assert report["launches_in_sampling"] == {"eager": 1, "sglk": 1}
    launches = report["launches_per_layer"]
    if model == "gemma2":  # its norms are one Triton kernel each already
        assert launches == {"sglk": 7, "matmul": 4, "triton": 2}
    else:
        assert sum(launches.values()) < sum(before["launches_per_layer"].values()) / 2
    if model in MOST_CALLS:
        assert before["built_with_hipcc"] and not report["built_with_hipcc"]
        assert launches.keys() == {"sglk", "matmul", "triton"} and launches["sglk"] <= MOST_CALLS[model]


def crc64(data):
    crc = (1 << 64) - 1
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0xC96C5795D7870F42 * (crc & 1)
    return crc ^ (1 << 64) - 1


def spoilt_cache(folder):
    """Holds one entry, with the right key and checksum, and the code of a norm that is 2% too large."""
    (variant,) = (
        each for each in runtime.catalogue("gfx1201") if each.name == "rms_norm.f16.runs1.aligned.narrow"
    )
    runtime.prewarm(variant.name, "gfx1201", folder)
    source = with_includes_inlined(variant.source, "entry", "nvidia", set())
    code = runtime.compile_probe(
        source.replace("input.sum * factor", "input.sum * 1.02F * factor"), runtime.describe_target("gfx1201")
    )
    (entry,) = folder.glob("*.sglk")
    old = entry.read_bytes()
    new = old[:16] + len(code).to_bytes(8, "little") + old[24:][: int.from_bytes(old[12:16], "little")] + code
    entry.unlink()
    entry.write_bytes(new + crc64(new).to_bytes(8, "little"))
    return folder


def test_a_spoilt_kernel_fails_its_proof_and_sglang_decodes_without_it(plain, tmp_path):
    _, _, logits, _ = plain("qwen3-moe")
    report, log = decode("qwen3-moe", "--against", logits, SGLK_CACHE_DIR=spoilt_cache(tmp_path))
    assert (
        "the proof of norm.norm in float16 failed, so SGLang's own code stays: Tensor-likes are not close"
        in log
    )
    assert report["logit_error"] <= 0.02
    assert report["launches_per_layer"]["eager"] > 0 and report["launches_in_sampling"]["sglk"] == 1


def test_info_shows_sglang_and_what_it_lacks():
    done = subprocess.run(
        [sys.executable, "-m", "sglk", "info"],
        env=os.environ | {"SGLK_SGLANG": "norm"},
        capture_output=True,
        text=True,
    )
    assert "SGLang     1.0.1 (supported)" in done.stdout
    assert "4 hooks apply: RMSNorm.forward_aiter, RMSNorm.forward_hip" in done.stdout
    assert "- SGLang imports aiter even with SGLANG_USE_AITER=0" in done.stdout
