"""A plugin that makes an unmodified SGLang run on sglk's kernels. See docs/sglang.md."""

import os


def register() -> None:
    """SGLang calls this in each of its processes. It imports nothing of SGLang, and loads no kernel."""
    import torch

    from sglk_sglang._settings import VARIABLE, parse_settings

    if torch.version.hip and (settings := parse_settings(os.environ.get(VARIABLE, ""))).families:
        from sglk_sglang._entry import enter
        from sglk_sglang.mends import all_reduce, checkpoints, deepseek, defaults, gemma, speculation

        for mend in defaults, checkpoints, deepseek, gemma, all_reduce, speculation:
            mend.arrange()
        enter(settings)
