"""Changes the constants that choose layouts, for a while. See runtime/target/tuning.h."""

import contextlib
from collections.abc import Iterator

from sglk._loader import runtime


@contextlib.contextmanager
def tuned(gpu_index: int | None, **changes: int) -> Iterator[None]:
    before = runtime.testing.tune(gpu_index, changes)
    try:
        yield
    finally:
        runtime.testing.tune(gpu_index, before)
