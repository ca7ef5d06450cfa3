"""Defaults that work without AITER, and on a Radeon. What the user chose stays."""

from importlib.util import find_spec
from typing import Any

from sglk_sglang._machine import architecture, is_radeon, uses_aiter
from sglk_sglang._sglang import Function, log, sglang, wrap_on_import

_OVERRIDES = "srt.arg_groups.model_override_base"
_ATTENTION = ("attention_backend", "prefill_attention_backend", "decode_attention_backend")
_OTHER_BACKENDS = (
    "speculative_draft_attention_backend",
    "mm_attention_backend",
    "moe_runner_backend",
    "fp8_gemm_runner_backend",
)


def _without_aiter(backend: Any) -> Any:
    if backend != "aiter" or (find_spec("aiter") and not is_radeon()):
        return backend
    cause = f"AITER's does not support {architecture()}" if is_radeon() else "AITER is not installed"
    log.info("sglk makes Triton's attention the default, since %s", cause)
    return "triton"


def _default_backend(original: Function, *args: Any, **kwargs: Any) -> Any:
    return _without_aiter(original(*args, **kwargs))


def _choices_of_a_model(original: Function, provider: Any, arguments: Any, *rest: Any) -> Any:
    """gpt-oss and a few others pick their own backend."""
    declared = original(provider, arguments, *rest)
    if any(getattr(arguments, name) == "aiter" for name in _ATTENTION):
        return declared
    return {name: _without_aiter(value) if name in _ATTENTION else value for name, value in declared.items()}


def _resolve(original: Function, arguments: Any) -> Any:
    if getattr(arguments, "_resolution_finished", False):
        return original(arguments)
    if not find_spec("aiter"):
        _refuse_choices_of_aiter(arguments)
    if is_radeon():
        _avoid_lean_attention(arguments)
    return original(arguments)


def _refuse_choices_of_aiter(arguments: Any) -> None:
    choices = [
        f"--{name.replace('_', '-')} {value}"
        for name in (*_ATTENTION, *_OTHER_BACKENDS)
        if str(value := getattr(arguments, name, "")).startswith("aiter")
    ]
    if choices := choices + ["SGLANG_USE_AITER"] * uses_aiter():
        raise ValueError(
            f"{choices[0]} needs the aiter package, which is not installed: leave it out, or install AITER"
        )


def _avoid_lean_attention(arguments: Any) -> None:
    """SGLang picks that decode kernel from batch 16. Its workers inherit the variable."""
    switch = getattr(sglang("srt.environ.envs"), "SGLANG_DISABLE_LEAN_ATTENTION", None)
    if switch is None:
        return
    if not switch.is_set() and not arguments.enable_lean_attention:
        switch.set(True)
    if not switch.get() and arguments.enable_lean_attention is not False:
        log.warning(
            "sglk: lean attention will fail for heads of 128, as it needs more LDS than the 64 KiB of %s",
            architecture(),
        )


def arrange() -> None:
    name_it = "choose --attention-backend triton yourself where AITER is of no use"
    wrap_on_import(f"{_OVERRIDES}.get_default_attn_backend", _default_backend, name_it)
    wrap_on_import(f"{_OVERRIDES}._invoke_provider", _choices_of_a_model, name_it)
    wrap_on_import(
        "srt.server_args.ServerArgs.resolve_once", _resolve, "set SGLANG_DISABLE_LEAN_ATTENTION=1 on a Radeon"
    )
