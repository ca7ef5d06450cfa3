"""The models, as Hugging Face configurations."""

from typing import Any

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

_GPT_OSS_20B = _DENSE | {
    "architectures": ["GptOssForCausalLM"],
    "model_type": "gpt_oss",
    "num_hidden_layers": 24,
    "vocab_size": 201088,
    "hidden_size": 2880,
    "intermediate_size": 2880,
    "num_attention_heads": 64,
    "head_dim": 64,
    "num_local_experts": 32,
    "num_experts_per_tok": 4,
    "swiglu_limit": 7.0,
    "sliding_window": 128,
    "attention_bias": True,
    "rms_norm_eps": 1e-5,
}
_QWEN35_27B = _QWEN3_8B | {
    "architectures": ["Qwen3_5ForCausalLM"],
    "model_type": "qwen3_5_text",
    "num_hidden_layers": 64,
    "vocab_size": 248320,
    "hidden_size": 5120,
    "intermediate_size": 17408,
    "num_attention_heads": 24,
    "num_key_value_heads": 4,
    "head_dim": 256,
    "full_attention_interval": 4,
    "linear_num_key_heads": 16,
    "linear_num_value_heads": 48,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 128,
    "linear_value_head_dim": 128,
    "tie_word_embeddings": False,
    "rope_theta": 1e7,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1e7,
        "partial_rotary_factor": 0.25,
        "mrope_section": [11, 11, 10],
        "mrope_interleaved": True,
    },
}
_QWEN35_35B_A3B = _QWEN35_27B | {
    "architectures": ["Qwen3_5MoeForCausalLM"],
    "model_type": "qwen3_5_moe_text",
    "num_hidden_layers": 40,
    "hidden_size": 2048,
    "num_attention_heads": 16,
    "num_key_value_heads": 2,
    "linear_num_value_heads": 32,
    "num_experts": 256,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": 512,
    "shared_expert_intermediate_size": 512,
}
_GEMMA_4_31B = _DENSE | {
    "architectures": ["Gemma4ForCausalLM"],
    "model_type": "gemma4_text",
    "num_hidden_layers": 60,
    "vocab_size": 262144,
    "hidden_size": 5376,
    "intermediate_size": 21504,
    "num_key_value_heads": 16,
    "head_dim": 256,
    "sliding_window": 1024,
    "num_global_key_value_heads": 4,  # in every sixth layer, and the last
    "global_head_dim": 512,
    "attention_k_eq_v": True,
    "hidden_size_per_layer_input": 0,
    "final_logit_softcapping": 30.0,
    "max_position_embeddings": 40960,
}

# These three are here for their kinds of layer, and are run only tiny.
_GEMMA_2 = _LLAMA_3_8B | {
    "architectures": ["Gemma2ForCausalLM"],
    "model_type": "gemma2",
    "hidden_act": "gelu_pytorch_tanh",
    "hidden_activation": "gelu_pytorch_tanh",
    "query_pre_attn_scalar": 128,
    "sliding_window": 64,
    "attn_logit_softcapping": 50.0,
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
    "gemma4": _GEMMA_4_31B,
    "qwen3.5": _QWEN35_27B,
    "qwen3.5-moe": _QWEN35_35B_A3B,
}

# These load a random checkpoint: the configuration, and a format of `formats.py`.
_INT4 = ("awq", "gptq", "gptq-zeros", "gptq-v2", "w4a16", "w4a16-zeros", "w4a16-channel")
_FP8 = ("fp8-tensor", "fp8-channel", "w8a8-tensor", "w8a8-block")
QUANTIZED: dict[str, tuple[Config, str]] = {
    f"{name}-{form}": (config, form)
    for name, config, forms in (
        ("llama", _LLAMA_3_8B, (*_INT4, "gptq-channel", "gptq-act-order", "w4a16-act-order", *_FP8, "w8a16")),
        ("qwen3", _QWEN3_8B, ("fp8-block",)),
        ("qwen3-moe", _QWEN3_30B_A3B, (*_INT4, *_FP8, "fp8-block")),
        ("qwen3.5", _QWEN35_27B, ("awq", "w4a16")),
        ("qwen3.5-moe", _QWEN35_35B_A3B, ("awq", "w4a16")),
        ("gpt-oss", _GPT_OSS_20B, ("mxfp4",)),
    )
    for form in forms
}
CONFIGS = MODELS | {name: config for name, (config, _) in QUANTIZED.items()}

# The file in SGLang's models/, where that is not named as the model type.
MODEL_FILES = {
    "deepseek_v3": "deepseek_v2",
    "gemma3_text": "gemma3_causal",
    "gemma4_text": "gemma4_causal",
    "phi3": "llama",
    "qwen3_5_moe_text": "qwen3_5_text",
}

# Sizes that the simulator runs in seconds.
TINY_DENSE = {
    "hidden_size": 256,
    "intermediate_size": 512,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 512,
}
_TINY = TINY_DENSE | {
    "num_experts": 16,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 128,
    "num_local_experts": 8,
    "shared_expert_intermediate_size": 128,
    "full_attention_interval": 2,
    "linear_num_key_heads": 1,
    "linear_num_value_heads": 2,
    "num_global_key_value_heads": 1,
}


def config_of(model: str, tiny: bool) -> Config:
    return {name: _TINY.get(name, value) if tiny else value for name, value in CONFIGS[model].items()}
