"""SGLang's kernel package for ROCm, compiled on first use for the GPU at hand."""

from sgl_kernel._unavailable import cutlass_w4a8_moe_mm, get_cutlass_w4a8_moe_mm_data, merge_state_v2, moe_sum
from sgl_kernel.allreduce import *  # noqa: F403
from sgl_kernel.elementwise import (
    dsv4_fused_k_norm_rope_flashmla,
    dsv4_fused_q_indexer_rope_hadamard_quant,
    dsv4_fused_q_norm_rope,
    gelu_and_mul,
    gelu_quick,
    gelu_tanh_and_mul,
    rotary_embedding,
    silu_and_mul,
)
from sgl_kernel.grammar import apply_token_bitmask_inplace_cuda
from sgl_kernel.kvcacheio import *  # noqa: F403
from sgl_kernel.memory import *  # noqa: F403
from sgl_kernel.moe import *  # noqa: F403
from sgl_kernel.speculative import *  # noqa: F403
from sgl_kernel.top_k import *  # noqa: F403
from sglk import __version__

__all__ = [
    "__version__",
    "apply_token_bitmask_inplace_cuda",
    "cutlass_w4a8_moe_mm",
    "dsv4_fused_k_norm_rope_flashmla",
    "dsv4_fused_q_indexer_rope_hadamard_quant",
    "dsv4_fused_q_norm_rope",
    "gelu_and_mul",
    "gelu_quick",
    "gelu_tanh_and_mul",
    "get_cutlass_w4a8_moe_mm_data",
    "merge_state_v2",
    "moe_sum",
    "rotary_embedding",
    "silu_and_mul",
]
