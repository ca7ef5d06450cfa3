"""A norm or an activation that writes FP8 for the linear layer after it, which takes that as a tuple."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sglk._fp8 import GROUP
from sglk_sglang._hook import Function, Hook, changed_among, hook_into
from sglk_sglang._proof import HALVES, Proof
from sglk_sglang._server import server, sglang

HOOKS: list[Hook] = []
hook = hook_into(HOOKS, "fused")


def _in_each_mode(dtype: torch.dtype) -> list[tuple[Any, ...]]:
    return [(mode, 3, 4096, dtype, server.fp8) for mode in ("token", "group", "static")]


NORM_QUANT = Proof("fused.norm_quant", _in_each_mode, ["rms_norm_fp8.{}.*"], HALVES)
SILU_QUANT = Proof("fused.silu_quant", _in_each_mode, ["quantize_rows.{}.*.silu"], HALVES)

_QUANTIZATION = "srt.layers.quantization"
_COMPRESSED = f"{_QUANTIZATION}.compressed_tensors.schemes.CompressedTensorsW8A8Fp8"
_BLOCK_PRODUCT = f"{_QUANTIZATION}.fp8_utils.triton_w8a8_block_fp8_linear"
_QWEN3_LAYER = "srt.models.qwen3.Qwen3DecoderLayer"

# They decide which scales a layer wants.
CONSUMERS = (
    f"{_QUANTIZATION}.fp8.Fp8LinearMethod.apply",
    f"{_QUANTIZATION}.fp8_utils.apply_fp8_linear",
    f"{_COMPRESSED}._apply_weights",
    _BLOCK_PRODUCT,
)
PRODUCERS = (f"{_QWEN3_LAYER}.forward",)

# While an MLP runs: the layer that reads the output of its activation.
_consumers: dict[int, Any] = {}


def prepare(model: torch.nn.Module) -> None:
    """Call once the model is loaded. LoRA adapters and gathers between ranks need the input as it is."""
    has_fp8 = any(weight.dtype == server.fp8 for weight in model.parameters())
    if (
        "fused" not in server.settings.families
        or server.uses_aiter
        or not has_fp8
        or changed_among(CONSUMERS)
    ):
        return
    context = sglang("srt.runtime_context")
    parallel = context.get_parallel()
    server.passes_fp8_tuples = not (
        context.get_lora().enable_lora
        or parallel.attn_tp_size != parallel.tp_size
        or parallel.enable_attn_tp_input_scattered
    )

    # Llama and Qwen2 name their norms' consumers themselves.
    layers: list[Any] = [
        each
        for each in model.modules()
        if f"sglang.{_QWEN3_LAYER}" == f"{type(each).__module__}.{type(each).__name__}"
    ]
    if layers and not changed_among(PRODUCERS):
        for layer in layers:
            layer.input_layernorm.fuse_input_quant(layer.self_attn.qkv_proj)
            layer.post_attention_layernorm.fuse_input_quant(layer.mlp.gate_up_proj)


def _is_plain_block_product(product: Any) -> bool:
    if isinstance(product, partial) and not product.args and not any(product.keywords.values()):
        product = product.func
    return product is sglang(_BLOCK_PRODUCT)


def _mode_of(linear: Any, dtype: torch.dtype) -> str | None:
    """The scales that the layer would choose. None for a dynamic per-tensor one, or an unknown layer."""
    method, scheme = linear.quant_method, getattr(linear, "scheme", None)
    if type(method) is sglang(f"{_QUANTIZATION}.fp8.Fp8LinearMethod"):
        if method.use_marlin or method.use_mxfp8 or method.block_fp8_as_mxfp8:
            return None
    elif type(scheme) is sglang(_COMPRESSED):
        method = scheme
    else:
        return None

    if method.weight_block_size is not None:
        prefers_halves = (
            getattr(linear, "small_m_w8a16", False)
            or getattr(linear, "_block_fp8_bf16_weight", None) is not None
        )
        is_plain = list(method.weight_block_size) == [GROUP, GROUP] and _is_plain_block_product(
            method.w8a8_block_fp8_linear
        )
        return "group" if is_plain and dtype == torch.bfloat16 and not prefers_halves else None
    if linear.input_scale is not None:
        return "static" if linear.input_scale.numel() == 1 else None
    return (
        "token"
        if method is scheme or method.use_per_token_if_dynamic or linear.weight_scale.numel() > 1
        else None
    )


def _outputs_for(
    linear: Any, x: Tensor, width: int, proof: Proof
) -> tuple[tuple[Any, ...], Tensor | None, Tensor | None] | None:
    """What the layer takes, and the operator's `out_scales` and `static_scale`."""
    if linear is None or not server.passes_fp8_tuples or x.dim() != 2 or len(x) == 0:
        return None
    mode = _mode_of(linear, x.dtype)
    if not mode or not proof.holds(x.dtype) or sglang("srt.runtime_context").get_forward().sp_active:
        return None
    codes = x.new_empty((len(x), width), dtype=server.fp8)
    if mode == "static":
        return (codes, linear.input_scale, x.dtype), None, linear.input_scale
    if mode == "group" and width % GROUP:
        return None
    scales = x.new_empty((len(x), width // GROUP if mode == "group" else 1), dtype=torch.float32)
    return (codes, scales) if mode == "group" else (codes, scales, x.dtype), scales, None


def normalized_for(
    linear: Any, x: Tensor, residual: Tensor | None, weight: Tensor, eps: float
) -> tuple[Any, ...] | None:
    outputs = _outputs_for(linear, x, x.shape[-1], NORM_QUANT)
    if outputs is None:
        return None
    taken, *scales = outputs
    torch.ops.sglk.rmsnorm_quant_fp8.default(taken[0], x, residual, weight, eps, *scales)
    return taken


def _activated_for(linear: Any, activation: Any, x: Tensor) -> tuple[Any, ...] | None:
    if not server.passes_fp8_tuples or type(activation) is not sglang("srt.layers.activation.SiluAndMul"):
        return None
    if type(linear) is not sglang("srt.layers.linear.RowParallelLinear") or not linear.input_is_parallel:
        return None
    outputs = _outputs_for(linear, x, x.shape[-1] // 2, SILU_QUANT)
    if outputs is None:
        return None
    taken, *scales = outputs
    torch.ops.sglk.silu_and_mul_quant_fp8.default(taken[0], x, *scales)
    return taken


@hook(f"{_QUANTIZATION}.fp8_activation.DenseSiluAndMulQuant.forward_decode", SILU_QUANT)
def activation_in_decode(_helper: Any, x: Tensor, act_fn: Any, down_proj: Any) -> Any:
    return _activated_for(down_proj, act_fn, x)


@hook("srt.layers.activation.SiluAndMul.forward_cuda", SILU_QUANT)
def activation(layer: Any, x: Tensor) -> Any:
    return _activated_for(_consumers[id(layer)], layer, x) if id(layer) in _consumers else None


def _mlp_hook(target: str) -> Callable[[Function], Function]:
    return hook(target, SILU_QUANT, relies_on=[target], is_scope=True)


@contextlib.contextmanager
def _naming_consumer(mlp: Any) -> Iterator[None]:
    key = id(getattr(mlp, "act_fn", None))
    _consumers[key] = getattr(mlp, "down_proj", None)
    try:
        yield
    finally:
        _consumers.pop(key, None)


@_mlp_hook("srt.models.llama.LlamaMLP.forward")
@_mlp_hook("srt.models.qwen2.Qwen2MLP.forward")
def mlp(layer: Any, x: Any, forward_batch: Any = None) -> Any:
    return _naming_consumer(layer)


@_mlp_hook("srt.models.deepseek_v2.DeepseekV2MLP.forward")
def deepseek_mlp(
    layer: Any,
    x: Any,
    forward_batch: Any = None,
    gemm_output_zero_allocator: Any = None,
    gateup_pre_quant: Any = None,
) -> Any:
    return _naming_consumer(layer)
