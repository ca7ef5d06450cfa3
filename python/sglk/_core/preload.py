"""Gets kernels ready before they are called."""

import logging
import os
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor

from sglk._core.loader import runtime

_MAX_COMPILERS = 8


def load_side_by_side(variants: Collection[str], gpu_index: int | None) -> set[str]:
    """Returns those that could not be loaded. A call that needs one fails for the same reason."""
    if not variants:
        return set()
    target = runtime.target_of(gpu_index).name
    missing = [each for each in variants if not runtime.is_cached(each, target, None)]
    if missing and not runtime.environment_flag("SGLK_NO_COMPILE"):
        logging.getLogger("sglk").info(
            "sglk is compiling kernels for %s: %d to go. `sglk prewarm` does that ahead of time",
            target,
            len(missing),
        )
    with ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), _MAX_COMPILERS)) as pool:
        loads = {variant: pool.submit(runtime.load_variant, gpu_index, variant) for variant in variants}
    return {variant for variant, load in loads.items() if load.exception()}
