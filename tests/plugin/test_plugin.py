"""The plugin's own machinery, which needs no SGLang. tests/serving runs the hooks under it."""

import importlib
import logging
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

from sglk._core.import_hooks import after_import
from sglk_sglang._digests import DIGESTS, digest_of
from sglk_sglang._ranks import agree
from sglk_sglang._refusal import attempt, expect
from sglk_sglang._seam import Seam
from sglk_sglang._settings import FAMILIES, Settings, parse_settings
from sglk_sglang.hooks import HOOKS, quant


@pytest.mark.parametrize(
    "text, families, replaces_aiter",
    [
        *((text, FAMILIES, False) for text in ("", " Auto ", "on", "1", "TRUE", "yes")),
        *((text, (), False) for text in ('"off"', "0", "False", " no")),
        ("ALL", FAMILIES, True),
        ("norm,sampling", ("norm", "sampling"), False),
        (" Norm ; sampling  moe,", ("norm", "sampling", "moe"), False),
        ("all+moe", ("moe",), True),
    ],
)
def test_settings(text, families, replaces_aiter):
    assert parse_settings(text) == Settings(frozenset(families), replaces_aiter)


@pytest.mark.parametrize(
    "text, message",
    [("norms", "'norms', expected on, off, all, fp8, or a list of linear"), ("0,norm", "off alone")],
)
def test_bad_settings_list_the_choices(text, message):
    with pytest.raises(ValueError, match=f"SGLK_SGLANG .*{message}"):
        parse_settings(text)


@pytest.mark.parametrize("hip", [None, "7.2"])
def test_a_process_that_loads_no_model_imports_nothing(hip):
    code = f"import sys, torch, sglk_sglang; torch.version.hip = {hip!r}; sglk_sglang.register()"
    heavy = "sgl_", "sglk._runtime", "sglang", "sglk_sglang.hooks"
    code += f"; print([m for m in sys.modules if m.startswith({heavy})])"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_an_action_follows_its_import(tmp_path, monkeypatch):
    (tmp_path / "watched_module.py").write_text("value = 3")
    monkeypatch.syspath_prepend(tmp_path)
    seen = []
    for _ in range(2):
        after_import("watched_module", lambda: seen.append(sys.modules["watched_module"].value))
        importlib.import_module("watched_module")
    assert seen == [3, 3]


def test_hooks_are_told_apart_and_their_assumptions_have_digests():
    assert len({hook.title for hook in HOOKS}) == len(HOOKS)
    assert {hook.family for hook in HOOKS} == set(FAMILIES)
    assert {path for hook in HOOKS for path in hook.assumes} <= DIGESTS.keys()


def test_a_digest_sees_the_code_and_not_the_comments():
    def first():
        def step(x):
            if x:
                x += 1
                x *= 2
            return x

        return step

    def commented():
        def step(x: int) -> int:
            """Now with a docstring."""
            if x:
                x += 1  # and a comment
                x *= 2
            return x

        return step

    def dedented():
        def step(x):
            if x:
                x += 1
            x *= 2
            return x

        return step

    assert digest_of(first()) == digest_of(commented()) != digest_of(dedented())
    assert digest_of(first()) == "75d214623c5e", "a digest must be the same under every Python"


@pytest.fixture
def bind(monkeypatch):
    """Binds `run` in place of a function of a made-up SGLang, which has a second name in another module."""

    def bind(theirs, run, is_traceable=False):
        for name in "sglang", "sglang.layer", "sglang.caller":
            monkeypatch.setitem(sys.modules, name, types.ModuleType(name))
        sys.modules["sglang.layer"].function = sys.modules["sglang.caller"].alias = theirs
        Seam("layer.function", None).bind(run, repr(run), is_traceable)
        return sys.modules["sglang.caller"].alias

    return bind


def test_a_call_that_sets_a_parameter_unknown_to_the_hook_goes_to_sglang(bind):
    bound = bind(lambda x, seed, scale=2, *, is_new=False: "theirs", lambda x, scale=1: x * scale)
    assert [bound(3, None), bound(3, None, 4), bound(x=3, seed=None, is_new=False)] == [6, 12, 6]
    assert [bound(3, 7), bound(3, None, is_new=True)] == ["theirs"] * 2


def test_only_a_refusal_leaves_the_call_to_sglang(bind, device, caplog):
    caplog.set_level(logging.INFO)
    refusing = bind(lambda x: "theirs", lambda x: expect(x, "it is zero"))
    assert [refusing(1), refusing(0), refusing(0)] == [None, "theirs", "theirs"]
    assert [each.message.endswith("it is zero") for each in caplog.records] == [True]

    floats, operator = torch.zeros(2, device=device), torch.ops.sglk.clamp_position
    assert bind(lambda x: "theirs", lambda x: attempt(operator, x.clone(), x))(floats) == "theirs"
    with pytest.raises(RuntimeError, match="clamp_position"):  # after a side effect, a hook does not attempt
        bind(lambda x: "theirs", lambda x: operator(x.clone(), x))(floats)
    with pytest.raises(RuntimeError, match="size"):
        bind(lambda x: "theirs", lambda x: attempt(torch.add, x, x.repeat(2)))(floats)


def test_hooks_under_torch_compile(bind, device, compile_whole):
    """Quantization is traced, as is its refusal. Another hook leaves the call to SGLang."""
    model = types.SimpleNamespace(dtype=torch.float32, fp8=torch.float8_e4m3fn)
    hook = quant.PerTensorOrToken(types.SimpleNamespace(input_size=64), model)
    hook.expect_input = lambda x, scale: expect(x.dtype == torch.float32, "no")
    quantize = bind(lambda input, use_per_token_if_dynamic=False: (input, 2), hook.run, is_traceable=True)
    negate = bind(lambda x: -x, lambda x: x)

    def layer(x):
        codes, scale = quantize(x, True)
        return negate(codes.float() * scale)

    x = torch.randn(3, 64, device=device)
    torch.testing.assert_close(compile_whole(layer)(x), -x, rtol=0.07, atol=1e-3)
    torch.testing.assert_close(compile_whole(layer)(x.double()), -2 * x)


def test_a_failure_on_one_rank_is_one_on_all():
    store, failures = dist.HashStore(), [{}, {"norm": "it is off"}, {}]
    with ThreadPoolExecutor(3) as ranks:
        answers = ranks.map(
            lambda rank: agree(store, rank, range(3), failures[rank], ["norm", "gate"]), range(3)
        )
        assert list(answers) == [{"norm": "on rank 1, it is off"}] * 3
    with pytest.raises(RuntimeError, match="the other ranks use sglk for gate"):
        agree(store, 2, range(3), {"gate": "it is off"}, ["norm", "gate"])


def test_a_rank_that_comes_too_late_gets_the_same_answer():
    store, timeout = dist.HashStore(), timedelta(milliseconds=10)
    assert [list(agree(store, rank, range(2), {}, ["norm"], timeout)) for rank in range(2)] == [["norm"]] * 2
