"""Prewarming and upkeep of the kernel cache. The kernels themselves are in `sgl_kernel`."""

from sglk._prewarm import prewarm
from sglk._version import __version__

__all__ = ["__version__", "prewarm"]
