"""SGLang's kernel package for ROCm, compiled on first use for the GPU at hand."""

from sgl_kernel import _aiter_imports as _aiter_imports
from sgl_kernel._unavailable import *
from sgl_kernel.allreduce import *
from sgl_kernel.elementwise import *
from sgl_kernel.gemm import *
from sgl_kernel.grammar import *
from sgl_kernel.kvcacheio import *
from sgl_kernel.memory import *
from sgl_kernel.moe import *
from sgl_kernel.sampling import *
from sgl_kernel.speculative import *
from sgl_kernel.top_k import *
from sglk import __version__ as __version__
