"""Prewarming and upkeep of the kernel cache, and in `sglk.ops` the operators that `sgl_kernel` lacks.

`sgl_kernel` stands on `sglk._core`, and the rest of this package stands on `sgl_kernel`.
"""

from sglk._core.prewarm import prewarm
from sglk._version import __version__

__all__ = ["__version__", "prewarm"]
