"""SGLang's kernel package for ROCm, compiled on first use for the GPU at hand."""

from sgl_kernel.allreduce import *  # noqa: F403
from sgl_kernel.elementwise import gelu_and_mul, gelu_quick, gelu_tanh_and_mul, silu_and_mul
from sgl_kernel.kvcacheio import *  # noqa: F403
from sgl_kernel.memory import *  # noqa: F403
from sgl_kernel.moe import *  # noqa: F403
from sgl_kernel.speculative import *  # noqa: F403
from sgl_kernel.top_k import *  # noqa: F403
from sglk import __version__

__all__ = [
    "__version__",
    "gelu_and_mul",
    "gelu_quick",
    "gelu_tanh_and_mul",
    "silu_and_mul",
]
