"""The plugin's own machinery, which needs no SGLang. tests/serving runs the hooks under it."""

import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from tools import cost

from sglk_sglang import _hook
from sglk_sglang._hook import Hook
from sglk_sglang._proof import Proof
from sglk_sglang._proving import prove, variants_for
from sglk_sglang._ranks import agree
from sglk_sglang._server import Server, server
from sglk_sglang._settings import FAMILIES, Settings, parse_settings
from sglk_sglang.hooks import HOOKS, quant


@pytest.mark.parametrize(
    "text, families, replaces_aiter",
    [
        ("", FAMILIES, False),
        (" Auto ", FAMILIES, False),
        ("ALL", FAMILIES, True),
        ('"off"', (), False),
        ("norm,sampling", ("norm", "sampling"), False),
        (" Norm ; sampling  moe,", ("norm", "sampling", "moe"), False),
        ("all+moe", ("moe",), True),
    ],
)
def test_settings(text, families, replaces_aiter):
    assert parse_settings(text) == Settings(frozenset(families), replaces_aiter)


@pytest.mark.parametrize(
    "text, message",
    [("norms", "'norms', expected auto, off, all, or a list of norm, quant"), ("off,norm", "off alone")],
)
def test_bad_settings_list_the_choices(text, message):
    with pytest.raises(ValueError, match=f"SGLK_SGLANG .*{message}"):
        parse_settings(text)


def test_off_rocm_nothing_is_imported():
    code = "import sys, torch, sglk_sglang; torch.version.hip = None; sglk_sglang.register()"
    code += "; print([m for m in sys.modules if m.startswith(('sgl_', 'sglk.', 'sglang'))])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_aiters_operators_are_left_to_it_unless_asked_for(monkeypatch):
    def wanted(text):
        monkeypatch.setattr(_hook, "server", Server(parse_settings(text), uses_aiter=True))
        return {hook.name for hook in HOOKS if hook.is_wanted()}

    assert {hook.family for hook in HOOKS} == set(FAMILIES)
    assert {"RMSNorm.forward_aiter", "biased_grouped_topk", "scaled_fp8_quant"} <= wanted("all") - wanted(
        "auto"
    )
    assert "Sampler.forward" in wanted("auto") - wanted("norm")


def theirs(x, scale=1):
    return "theirs"


@pytest.fixture
def hook(monkeypatch):
    monkeypatch.setitem(sys.modules, "sglang", types.SimpleNamespace())
    monkeypatch.setitem(sys.modules, "sglang.layer", types.SimpleNamespace(theirs=theirs))
    monkeypatch.setattr(Server, "promises_bits", lambda _: False)
    return Hook("norm", "layer.theirs", lambda x, scale=1: x, ())


def test_a_hook_fits_only_the_target_that_it_knows(hook, monkeypatch):
    assert hook.mismatch() is None
    assert "cannot be had" in replace(hook, target="layer.moved").mismatch()
    for other in (lambda x: x, lambda x, factor=1: x, lambda x, scale=2: x, lambda x, *, scale=1: x):
        assert replace(hook, function=other).mismatch() == "its target has another signature"

    relying = replace(hook, relies_on=["layer.theirs"])
    monkeypatch.setitem(_hook.DIGESTS, "layer.theirs", _hook.digest_of("layer.theirs"))
    assert relying.mismatch() is None
    sys.modules["sglang.layer"].theirs = lambda x, scale=1: "newer"
    assert relying.mismatch() == "layer.theirs has changed"


def test_only_a_refusal_leaves_the_call_to_sglang(hook):
    assert [hook.around(theirs, x) for x in ("ours", None, _hook.DONE)] == ["ours", "theirs", None]
    refused = replace(hook, function=lambda x: torch.ops.sglk.clamp_position(x, x))
    assert refused.around(theirs, torch.zeros(1)) == "theirs"
    with pytest.raises(AttributeError):
        replace(hook, function=lambda x: x.missing).around(theirs, 1)


def test_no_proof_runs_in_a_capture_or_on_one_of_several_ranks(monkeypatch):
    proof = Proof("norm.norm", lambda _: (), ())
    with mock.patch.object(Proof, "run", return_value=True) as run:
        monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: True)
        assert not proof.holds(torch.float16)
        monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: False)
        with mock.patch.multiple(dist, is_initialized=lambda: True, get_world_size=lambda: 2):
            assert not proof.holds(torch.bfloat16)
        run.assert_not_called()
        assert proof.holds(torch.float16) and proof.holds(torch.float16)
        run.assert_called_once()


def test_hooks_under_torch_compile(device, compile_whole, monkeypatch):
    """Quantization is traced, and a hook that works in place leaves the call to SGLang."""
    hooks = {hook.name: hook for hook in HOOKS}
    monkeypatch.setattr(server, "fp8", torch.float8_e4m3fn)
    monkeypatch.setattr(quant, "_takes", lambda x: quant.QUANT.holds(x.dtype))
    monkeypatch.setitem(quant.QUANT.verdicts, torch.float32, True)

    def layer(x):
        codes, scale = hooks["scaled_fp8_quant"].around(None, x, use_per_token_if_dynamic=True)
        return hooks["moe_combine_topk"].around(torch.neg, codes.float() * scale)

    x = torch.randn(3, 64, device=device)
    torch.testing.assert_close(compile_whole(layer)(x), -x, rtol=0.07, atol=1e-3)


@pytest.mark.simulator
@pytest.mark.parametrize(
    "proof", {each: None for hook in HOOKS for each in hook.proofs}, ids=lambda each: each.case
)
def test_a_proof_loads_what_it_launches_and_names_no_missing_kernel(proof, monkeypatch):
    monkeypatch.setattr(server, "fp8", torch.float8_e4m3fn)
    dtype = proof.dtypes[0]
    assert all(variants_for([pattern], torch.empty(0, dtype=dtype)) for pattern in proof.kernels)
    with cost.counting() as launches:
        prove(proof.case, proof.shapes(dtype), [], torch.empty(0, dtype=dtype))
    loaded = {name.replace(".", "_") for name in variants_for(proof.kernels, torch.empty(0, dtype=dtype))}
    assert {kernel for kernel, _ in launches} <= loaded


def test_ranks_keep_only_what_all_of_them_proved():
    store, passed = dist.HashStore(), [{"norm", "sampling"}, {"norm"}, {"norm", "sampling", "moe"}]
    with ThreadPoolExecutor(3) as ranks:
        assert list(ranks.map(lambda rank: agree(store, rank, 3, passed[rank]), range(3))) == [{"norm"}] * 3


def test_a_rank_that_comes_too_late_gets_the_same_answer():
    store, timeout = dist.HashStore(), timedelta(milliseconds=10)
    assert [agree(store, rank, 2, {"sampling"}, timeout) for rank in range(2)] == [set(), set()]
