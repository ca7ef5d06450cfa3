"""Functions of SGLang whose steps a hook takes for granted. Under other code, that hook stays out."""

import ast
import functools
import hashlib
import inspect
import textwrap
from typing import Any

from sglk_sglang._agreement import Disagreement
from sglk_sglang._sglang import has, sglang, short_name

# From `digest_of`, for SGLang 1.0.1. Read the new function before you change one.
DIGESTS = {
    "kernels.ops.speculative.tree.build_tree_kernel_efficient": "cd0ae8f07105",
    "kernels.ops.speculative.tree.reconstruct_indices_from_tree_mask": "f766d0c77e48",
    "kernels.ops.speculative.tree.verify_tree_greedy": "27604f7dd5a1",
    "srt.layers.moe.topk._post_process_topk_ids": "3843b2cabab3",
    "srt.layers.moe.topk.select_experts": "c142804c16b8",
    "srt.layers.quantization.compressed_tensors.schemes.CompressedTensorsW8A8Fp8._apply_weights": "8f5e3ebff066",
    "srt.layers.quantization.fp8.Fp8LinearMethod.apply": "d5c1dd0d4a1d",
    "srt.layers.quantization.fp8_activation.DenseSiluAndMulQuant.forward_decode": "3d1bbd171036",
    "srt.layers.quantization.fp8_utils.apply_fp8_linear": "30d833a1853b",
    "srt.layers.quantization.fp8_utils.triton_w8a8_block_fp8_linear": "e4cd2b2c9242",
    "srt.layers.quantization.moe_wna16.MoeWNA16Method.get_weight_loader": "5d58a2220aeb",
    "srt.layers.sampler.Sampler._sample_from_probs": "b4a761869dfb",
    "srt.layers.sampler.Sampler.forward": "410df0a72080",
    "srt.models.deepseek_v2.DeepseekV2MLP.forward": "a89d2508410d",
    "srt.models.llama.LlamaMLP.forward": "95807300fc7c",
    "srt.models.qwen2.Qwen2MLP.forward": "e556a1577980",
    "srt.models.qwen2_moe.Qwen2MoeMLP.forward": "d2ebcffd124d",
    "srt.models.qwen2_moe.Qwen2MoeSparseMoeBlock.forward": "a51338089eb0",
    "srt.models.qwen3.Qwen3DecoderLayer.forward": "0ceb064ed0df",
    "srt.models.qwen3_5.Qwen3_5GatedDeltaNet._forward_input_proj": "d6d520cfa94b",
    "srt.models.qwen3_5.Qwen3_5GatedDeltaNet.forward": "a7140e897a87",
}

_NO_EFFECT = ("annotation", "returns", "type_comment", "ctx", "kind")


def expect_unchanged(path: str) -> None:
    """For a function that only some models depend on. Others go in a hook's `assumes`."""
    if has_changed(path):
        raise Disagreement(change_of(path))


def change_of(path: str) -> str:
    return f"{short_name(path)} is not as we know it"


@functools.cache
def has_changed(path: str) -> bool:
    try:
        return not has(path) or digest_of(sglang(path)) != DIGESTS.get(path)
    except (OSError, TypeError, SyntaxError):  # what stands there has no source of its own
        return True


def digest_of(function: Any) -> str:
    """Of its syntax tree. Comments, docstrings, annotations and layout do not count, nor Python's version."""
    tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
    return hashlib.sha256(repr(_essence(tree)).encode()).hexdigest()[:12]


def _essence(node: Any) -> Any:
    if isinstance(node, list):
        return [_essence(each) for each in node if not _is_docstring(each)]
    if not isinstance(node, ast.AST):
        return node
    fields = [(name, value) for name, value in ast.iter_fields(node) if name not in _NO_EFFECT]
    return type(node).__name__, [(name, _essence(value)) for name, value in fields if value not in (None, [])]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
