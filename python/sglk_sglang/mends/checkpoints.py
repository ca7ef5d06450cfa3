"""Lets SGLang load the 4-bit checkpoints that it refuses or drops on ROCm."""

import copy
import sys
from typing import Any

import torch

from sglk._core.import_hooks import after_import
from sglk_sglang._machine import has_mxfp4_products
from sglk_sglang._sglang import Function, is_a, sglang, wrap_on_import

_QUANTIZATION = "srt.layers.quantization"
_LEAST_GROUP = 32
_WNA16_METHODS = ("awq", "gptq", "moe_wna16")


def _wna16_experts(layer: Any, prefix: str, config: dict[str, Any]) -> Any:
    group, inner = config["group_size"], layer.intermediate_size_per_partition
    if config.get("desc_act") and group > 0:
        raise ValueError(
            f"sglk cannot serve {prefix}: its experts have act-order. Use a checkpoint without desc_act"
        )
    if (
        group < _LEAST_GROUP
        or group & (group - 1)
        or inner % _LEAST_GROUP
        or layer.hidden_size % _LEAST_GROUP
    ):
        raise ValueError(
            f"sglk cannot serve {prefix}: its experts have groups of {group}, and {inner} inner columns on "
            "each rank. It takes groups of 32, 64, 128 and so on, and a multiple of 32 columns. With "
            "--ep-size, ranks keep whole experts"
        )
    wna16 = sglang(f"{_QUANTIZATION}.moe_wna16")
    return wna16.MoeWNA16Method(wna16.MoeWNA16Config.from_config(config))


def _awq_method(original: Function, config: Any, layer: Any, prefix: str) -> Any:
    """SGLang gives experts no method, so it allocates 16-bit ones and loads nothing into them."""
    method = original(config, layer, prefix)
    if method is not None or not is_a(layer, "FusedMoE"):
        return method
    is_skipped = any(name in prefix for name in config.modules_to_not_convert)
    settings = {
        "quant_method": "awq",
        "bits": config.weight_bits,
        "group_size": config.group_size,
        "zero_point": config.zero_point,
    }
    return None if is_skipped else _wna16_experts(layer, prefix, settings)


def _awq_weights(original: Function, scheme: Any, *args: Any, **kwargs: Any) -> Any:
    if scheme.quant_config.group_size == -1:
        scheme.quant_config = copy.copy(scheme.quant_config)
        scheme.quant_config.group_size = kwargs["input_size"]
    return original(scheme, *args, **kwargs)


def _gptq_method(original: Function, config: Any, layer: Any, prefix: str) -> Any:
    if not is_a(layer, "FusedMoE"):
        return original(config, layer, prefix)
    if config.is_linear_unquantized(prefix) or config.is_linear_unquantized(f"{prefix}.0.down_proj"):
        return None

    def setting(name: str, usual: Any) -> Any:
        return sglang(f"{_QUANTIZATION}.utils.get_dynamic_override")(config, prefix, name, usual)

    usual = {
        "bits": config.weight_bits,
        "group_size": config.group_size,
        "sym": config.is_sym,
        "desc_act": config.desc_act,
    }
    settings = {name: setting(name, value) for name, value in usual.items()}
    return _wna16_experts(
        layer, prefix, settings | {"quant_method": "gptq", "checkpoint_format": config.checkpoint_format}
    )


def _compressed_experts_scheme(
    original: Function, config: Any, scheme_dict: Any, *args: Any, **kwargs: Any
) -> Any:
    weights = scheme_dict and scheme_dict.get("weights")
    if (
        not weights
        or weights.symmetric
        or not config._is_wNa16_group_channel(weights, scheme_dict.get("input_activations"))
    ):
        return original(config, scheme_dict, *args, **kwargs)
    scheme = original(
        config, scheme_dict | {"weights": weights.model_copy(update={"symmetric": True})}, *args, **kwargs
    )
    scheme.sym = False
    return scheme


def _compressed_experts_weights(
    original: Function, scheme: Any, layer: Any, *args: Any, **kwargs: Any
) -> None:
    """SGLang's loader transposes all but the zero points, whose parameters are transposed too."""
    original(scheme, layer, *args, **kwargs)
    for name, parameter in layer.named_parameters(recurse=False):
        if name.endswith("_zero_point"):
            load = parameter.weight_loader
            parameter.weight_loader = lambda to, zeros, *rest, load=load, **named: load(
                to, zeros.mT, *rest, **named
            )


def _shared_experts(original: Function, model_class: Any, hf_config: Any, quant_config: Any) -> Any:
    """Keeps shared experts apart. Fused with routed ones, 16-bit weights and zero points do not load."""
    are_alike = getattr(quant_config, "can_fuse_shared_expert", lambda: True)
    if quant_config and (quant_config.get_name() in _WNA16_METHODS or not are_alike()):
        gate = staticmethod(lambda *_: "sglk: these shared experts cannot be loaded as routed ones.")
        model_class = type(
            model_class.__name__, (model_class,), {"shared_experts_fusion_disable_reason": gate}
        )
    return original(model_class, hf_config, quant_config)


def _widen_choices() -> None:
    """Another release may lack any of these, and then refuses what it refused before."""
    names = vars(sys.modules[f"sglang.{_QUANTIZATION}"])
    for config in filter(None, map(names.get, ("AWQConfig", "GPTQConfig"))):
        config.get_supported_act_dtypes = staticmethod(lambda: [torch.float16, torch.bfloat16])
    if "Mxfp4Config" in names and "QUANTIZATION_METHODS" in names:
        _take_mxfp4(names["QUANTIZATION_METHODS"].setdefault("mxfp4", names["Mxfp4Config"]))


def _take_mxfp4(config: Any) -> None:
    original = config.from_config

    def from_config(settings: dict[str, Any]) -> Any:
        if has_mxfp4_products() or "mxfp4" not in settings.get("quant_method", ""):
            return original(settings)
        return config(is_checkpoint_mxfp4_serialized=True)

    config.from_config = staticmethod(from_config)


def _mxfp4_method(original: Function, method: Any, *args: Any, **kwargs: Any) -> None:
    original(method, *args, **kwargs)
    if not has_mxfp4_products():
        method.use_aiter_moe = False


def arrange() -> None:
    awq, gptq, compressed = (f"{_QUANTIZATION}.{each}" for each in ("awq", "gptq", "compressed_tensors"))
    wrap_on_import(
        f"{awq}.awq.AWQConfig.get_quant_method",
        _awq_method,
        "AWQ experts may get no weights: do not serve them",
    )
    wrap_on_import(
        f"{compressed}.schemes.compressed_tensors_wNa16_moe.CompressedTensorsWNA16MoE.create_weights",
        _compressed_experts_weights,
        "experts' zero points may load wrongly: do not serve them",
    )
    wrap_on_import(
        "srt.layers.moe.utils.resolve_shared_experts_config",
        _shared_experts,
        "give a quantized GLM or DeepSeek --disable-shared-experts-fusion",
    )
    for path, around in (
        (f"{awq}.schemes.awq_linear.AWQLinearScheme.create_weights", _awq_weights),
        (f"{gptq}.gptq.GPTQConfig.get_quant_method", _gptq_method),
        (
            f"{compressed}.compressed_tensors.CompressedTensorsConfig._get_moe_scheme_from_dict",
            _compressed_experts_scheme,
        ),
        (f"{_QUANTIZATION}.mxfp4.Mxfp4MoEMethod.__init__", _mxfp4_method),
    ):
        wrap_on_import(path, around, None)
    after_import(f"sglang.{_QUANTIZATION}", _widen_choices)
