"""The two moments at which SGLang's model runner calls the plugin."""

from typing import Any

from sglk_sglang._imports import after_import
from sglk_sglang._settings import Settings
from sglk_sglang._sglang import Function, has, log, wrap

_RUNNER = "srt.model_executor.model_runner"


def enter(settings: Settings) -> None:
    def load_model(original: Function, runner: Any, *args: Any, **kwargs: Any) -> Any:
        from sglk_sglang._choice import prepare_to_load

        prepare_to_load(runner, settings)
        return original(runner, *args, **kwargs)

    def init_attention_backends(original: Function, runner: Any, *args: Any, **kwargs: Any) -> Any:
        """The model, its pools and its backends now stand, and no graph has been captured."""
        from sglk_sglang._choice import serve

        result = original(runner, *args, **kwargs)
        serve(runner, settings)
        return result

    def wrap_the_runner() -> None:
        arounds = {
            f"{_RUNNER}.ModelRunner.{each.__name__}": each for each in (load_model, init_attention_backends)
        }
        if missing := [path for path in arounds if not has(path)]:
            log.warning("sglk serves nothing, since this release of SGLang has no %s", missing[0])
            return
        for path, around in arounds.items():
            wrap(path, around)

    after_import(f"sglang.{_RUNNER}", wrap_the_runner)
