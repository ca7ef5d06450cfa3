"""The two moments at which SGLang's model runner calls the plugin."""

from typing import Any

from sglk_sglang._settings import Settings
from sglk_sglang._sglang import RUNNER, Function, wrap_on_import


def enter(settings: Settings) -> None:
    def load_model(original: Function, runner: Any, *args: Any, **kwargs: Any) -> Any:
        from sglk_sglang._choice import prepare_to_load
        from sglk_sglang.packing import packing_weights

        prepare_to_load(runner, settings)
        with packing_weights(runner, settings):
            return original(runner, *args, **kwargs)

    def init_attention_backends(original: Function, runner: Any, *args: Any, **kwargs: Any) -> Any:
        """The model, its pools and its backends now stand, and no graph has been captured."""
        from sglk_sglang._choice import serve

        result = original(runner, *args, **kwargs)
        serve(runner, settings)
        return result

    wrap_on_import(f"{RUNNER}.load_model", load_model, "it loads weights its own way")
    wrap_on_import(f"{RUNNER}.init_attention_backends", init_attention_backends, "no hook serves")
