"""Packs a real model to 4 bits with the compressed-tensors library's own code."""

import shutil
from pathlib import Path

import torch


@torch.no_grad()
def pack_to_4_bits(source, folder):
    """Returns the folders of the packed model, and of its weights in float32."""
    from compressed_tensors.compressors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config, fake_quantize
    from compressed_tensors.quantization.utils import calculate_qparams
    from transformers import AutoModelForCausalLM

    packed, plain = (
        Path(shutil.copytree(source, folder / name, ignore=shutil.ignore_patterns("*.safetensors")))
        for name in ("packed", "plain")
    )
    model, reference = (
        AutoModelForCausalLM.from_pretrained(source, dtype=each) for each in ("float16", "float32")
    )
    weights = {"num_bits": 4, "type": "int", "strategy": "group", "group_size": 32, "symmetric": False}
    groups = {"linear": {"targets": ["Linear"], "weights": weights}}
    apply_quantization_config(model, QuantizationConfig(config_groups=groups, ignore=["lm_head"]))
    for name, layer in model.named_modules():
        if scheme := getattr(layer, "quantization_scheme", None):
            scales, zeros = calculate_qparams(
                *layer.weight.unflatten(1, (-1, 32)).aminmax(dim=-1), scheme.weights
            )
            layer.weight_scale.copy_(scales)
            layer.weight_zero_point.copy_(zeros)
            rounded = fake_quantize(layer.weight, layer.weight_scale, layer.weight_zero_point, scheme.weights)
            reference.get_submodule(name).weight.copy_(rounded)

    compressor = ModelCompressor.from_pretrained_model(model, quantization_format="pack-quantized")
    compressor.compress_model(model)
    model.save_pretrained(packed)
    compressor.update_config(packed)
    reference.save_pretrained(plain)
    return packed, plain
