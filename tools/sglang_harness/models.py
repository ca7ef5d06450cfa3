"""The models, as Hugging Face configurations, with random weights."""

from typing import Any

import torch

Config = dict[str, Any]

_DENSE = {
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "head_dim": 128,
    "hidden_act": "silu",
}
_LLAMA_3_8B = _DENSE | {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "num_hidden_layers": 32,
    "vocab_size": 128256,
    "intermediate_size": 14336,
    "max_position_embeddings": 8192,
    "rms_norm_eps": 1e-5,
    "rope_theta": 5e5,
}
_QWEN3_8B = _DENSE | {
    "architectures": ["Qwen3ForCausalLM"],
    "model_type": "qwen3",
    "num_hidden_layers": 36,
    "vocab_size": 151936,
    "intermediate_size": 12288,
    "max_position_embeddings": 40960,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1e6,
}
_QWEN3_30B_A3B = _QWEN3_8B | {
    "architectures": ["Qwen3MoeForCausalLM"],
    "model_type": "qwen3_moe",
    "num_hidden_layers": 48,
    "hidden_size": 2048,
    "num_key_value_heads": 4,
    "num_experts": 128,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 768,
    "norm_topk_prob": True,
}

# These three are here for their kinds of layer, and are run only tiny.
_GEMMA_2 = _LLAMA_3_8B | {
    "architectures": ["Gemma2ForCausalLM"],
    "model_type": "gemma2",
    "hidden_act": "gelu_pytorch_tanh",
    "hidden_activation": "gelu_pytorch_tanh",
    "query_pre_attn_scalar": 128,
    "sliding_window": 64,
    "attn_logit_softcapping": 0.0,  # Triton's interpreter has no tanh
    "final_logit_softcapping": None,
}
_GEMMA_3 = _GEMMA_2 | {"architectures": ["Gemma3ForCausalLM"], "model_type": "gemma3_text"}
_DEEPSEEK_V3 = {
    "architectures": ["DeepseekV3ForCausalLM"],
    "model_type": "deepseek_v3",
    "hidden_act": "silu",
    "hidden_size": 256,
    "intermediate_size": 512,
    "moe_intermediate_size": 128,
    "num_hidden_layers": 2,
    "first_k_dense_replace": 1,
    "moe_layer_freq": 1,
    "num_attention_heads": 4,
    "vocab_size": 512,
    "q_lora_rank": 128,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "n_routed_experts": 16,
    "n_shared_experts": 1,
    "n_group": 4,
    "topk_group": 2,
    "num_experts_per_tok": 2,
    "topk_method": "noaux_tc",
    "scoring_func": "sigmoid",
    "norm_topk_prob": True,
    "routed_scaling_factor": 2.5,
    "rms_norm_eps": 1e-6,
    "max_position_embeddings": 2048,
    "rope_theta": 1e4,
    "rope_scaling": {
        "type": "yarn",
        "factor": 4.0,
        "original_max_position_embeddings": 512,
        "mscale": 1.0,
        "mscale_all_dim": 1.0,
    },
}

# A name that ends in "fp8" is quantized as it is loaded.
MODELS: dict[str, Config] = {
    "llama": _LLAMA_3_8B,
    "llama-fp8": _LLAMA_3_8B,
    "qwen3": _QWEN3_8B,
    "qwen3-moe": _QWEN3_30B_A3B,
    "deepseek-v3": _DEEPSEEK_V3,
    "gemma2": _GEMMA_2,
    "gemma3": _GEMMA_3,
}

# The file in SGLang's models/, where that is not named as the model type.
MODEL_FILES = {"deepseek_v3": "deepseek_v2", "gemma3_text": "gemma3_causal"}

# Sizes that the simulator runs in seconds.
_TINY = {
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 512,
    "num_experts": 16,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 128,
}


def config_of(model: str, tiny: bool) -> Config:
    return {name: _TINY.get(name, value) if tiny else value for name, value in MODELS[model].items()}


def randomize(model: torch.nn.Module, device: str) -> None:
    """Makes each layer matter and the logits peaked. SGLang's dummy weights give flat logits."""
    generator = torch.Generator(device).manual_seed(0)
    for name, weight in model.named_parameters():
        if name.endswith(("weight_scale", "weight_scale_inv", "input_scale")):
            weight.data.fill_(0.03 if "input" in name else 0.06)
        elif weight.ndim > 0:
            # In float32, because 16-bit draws differ between PyTorch releases.
            noise = torch.randn(weight.shape, generator=generator, device=device, dtype=torch.float32)
            scale = 1 if "embed" in name else (3 if "lm_head" in name else 1) / weight.shape[-1] ** 0.5
            scale = 1 if weight.element_size() == 1 else scale  # FP8 codes
            weight.data.copy_(1 + noise / 4 if weight.ndim == 1 else noise.mul_(scale))
