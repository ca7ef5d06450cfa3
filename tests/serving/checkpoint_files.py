"""Tiny random models as transformers saves them, and the logits that it gives."""

import json
import re
import shutil

import torch
from tools.sglang_harness.formats import FORMATS
from tools.sglang_harness.loading import MAX_NEW_TOKENS
from tools.sglang_harness.models import TINY_DENSE

_TINY = TINY_DENSE | {
    "max_position_embeddings": 2048,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
HEADS = {"head_dim": 64}
EXPERTS = {"num_experts_per_tok": 2, "moe_intermediate_size": 128}
GROUPED = EXPERTS | {
    "n_routed_experts": 16,
    "n_shared_experts": 1,
    "n_group": 4,
    "topk_group": 2,
    "first_k_dense_replace": 1,
    "routed_scaling_factor": 2.5,
}
MLA = GROUPED | {
    "q_lora_rank": 128,
    "num_key_value_heads": 4,
    "moe_layer_freq": 1,
    "topk_method": "noaux_tc",
    "scoring_func": "sigmoid",
}
GEMMA_4 = HEADS | {"global_head_dim": 128, "hidden_size_per_layer_input": 0, "sliding_window": 64}

# A key is transformers' model type. A second word tells two models of one type apart.
ARCHITECTURES = {
    "qwen2": {},
    "mistral": HEADS | {"sliding_window": None},
    "phi3": {"original_max_position_embeddings": 2048},
    "gemma3_text": HEADS | {"query_pre_attn_scalar": 64},
    "gemma4_text": GEMMA_4
    | {"enable_moe_block": True, "num_experts": 8, "top_k_experts": 2, "moe_intermediate_size": 128},
    "gemma4_text sharing": GEMMA_4
    | {
        "num_hidden_layers": 4,
        "num_kv_shared_layers": 2,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
    },
    "glm4": HEADS,
    "mixtral": HEADS | {"num_local_experts": 8},
    "qwen2_moe": EXPERTS | {"num_experts": 8, "shared_expert_intermediate_size": 256},
    "glm4_moe": HEADS | GROUPED,
    "glm4_moe_lite": MLA,
    "deepseek_v3": MLA,
}
_PROJECTION = re.compile(r"(proj\w*|\.w[123])\.weight$")
_WEIGHTS = "model.safetensors"


def _save_random(kind, dtype, folder):
    from transformers import AutoConfig, AutoModelForCausalLM

    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(kind.split()[0], **_TINY | ARCHITECTURES[kind]), dtype=torch.float32
    )
    for name, weight in model.named_parameters():
        if weight.ndim == 1:
            weight.data += torch.randn_like(weight) / 4
        else:
            weight.data.normal_(
                std=(2 if "lm_head" in name or "embed" in name else 1) / weight.shape[-1] ** 0.5
            )
    model.to(dtype).save_pretrained(folder)


def _quantize(plain, packed, form, kept, misplaced):
    """The plain files get the values that the packed ones stand for."""
    from safetensors.torch import load_file, save_file

    shutil.copytree(plain, packed)
    values, stored, ignored = load_file(plain / _WEIGHTS), {}, []
    for name, weight in list(values.items()):
        layer = name.removesuffix(".weight")
        is_declared = bool(_PROJECTION.search(name)) and not (kept and kept in name)
        if is_declared != bool(misplaced and misplaced in name):
            value, parts = form.draw(lambda *shape: torch.randn(shape), weight.shape, weight.dtype)
            values[name] = value.to(weight.dtype)
            stored |= {f"{layer}.{part}": tensor.contiguous() for part, tensor in parts.items()}
        else:
            stored[name] = weight
        if weight.ndim == 2 and not is_declared:
            ignored.append(layer)
    save_file(values, plain / _WEIGHTS)
    save_file(stored, packed / _WEIGHTS)

    settings = form.config()
    settings["ignore" if "ignore" in settings else "modules_to_not_convert"] = ignored
    config = json.loads((plain / "config.json").read_text())
    (packed / "config.json").write_text(json.dumps(config | {"quantization_config": settings}))


def text():
    """What `steps` feeds a model, with a column for each request."""
    torch.manual_seed(0)
    return torch.randint(_TINY["vocab_size"], (4 + MAX_NEW_TOKENS, 2))


@torch.no_grad()
def save(folder, kind, dtype, form=None, kept=None, misplaced=None):
    """Returns the checkpoint's folder, and the logits that `steps` should give.

    Layers with `kept` in their name stay in 16 bits. Those with `misplaced` are stored the other way
    than `quantization_config` says.
    """
    from transformers import AutoModelForCausalLM

    plain, packed = folder / "plain", folder / "packed"
    _save_random(kind, dtype, plain)
    if form:
        _quantize(plain, packed, FORMATS[form], kept, misplaced)
    model = AutoModelForCausalLM.from_pretrained(plain, dtype=torch.float32, attn_implementation="eager")
    return packed if form else plain, model(text()[:7].T).logits[:, 3:].transpose(0, 1).numpy()
