"""Gemma 4's router folds its scale into the weight of a norm that is said to have none.

CUDA's kernel reads that weight all the same. ROCm's formula does not, so tokens go to the wrong experts.
"""

from typing import Any

from sglk_sglang._sglang import after_loading, is_a, log


def _scale_routers(model: Any) -> None:
    routers = [each for each in model.modules() if is_a(each, "Gemma4Router")]
    for router in routers:
        router.norm.with_scale = True
    if routers:
        log.info("sglk applies the scale of Gemma's routers, which SGLang would drop")


def arrange() -> None:
    after_loading(_scale_routers, "Gemma 4 with experts may answer wrongly")
