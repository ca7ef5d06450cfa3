"""Random weights under which each layer matters and the logits are peaked. SGLang's give flat logits."""

from collections.abc import Iterator
from typing import Any

import torch
from tools.sglang_harness.formats import Format
from tools.sglang_harness.models import Config
from torch import Tensor

Named = Iterator[tuple[str, Tensor]]

# Parts of the names of layers that popular checkpoints keep in 16 bits.
_KEPT_PLAIN = {
    "qwen3_5_text": ["in_proj_a", "in_proj_b", "q_proj", "k_proj", "v_proj"],
    "qwen3_5_moe_text": ["linear_attn", "self_attn", "shared_expert"],
}


def _vector(kind: str, name: str, noise: Tensor) -> Tensor:
    """A norm's weight, or another parameter of one axis."""
    if "A_log" in name:  # DeltaNet's state then lasts for about 15 tokens
        return noise / 4 - 3
    if kind.startswith("qwen3_5") and "linear_attn" not in name:  # these norms add 1 themselves
        return noise / 4
    if kind == "gemma4_text" and name == "model.norm.weight":  # or its tied head would repeat the input
        return noise
    if kind == "gemma4_text" and "k_norm" in name:  # it does not scale its scores
        return (1 + noise / 4) / len(noise) ** 0.5
    return 1 + noise / 4


def randomize(model: Any, kind: str, device: str) -> None:
    """Fills the parameters that SGLang has made."""
    generator = torch.Generator(device).manual_seed(0)
    for name, weight in model.named_parameters():
        if name.endswith(("weight_scale", "weight_scale_inv", "input_scale")):
            weight.data.fill_(0.03 if "input" in name else 0.06)
        elif weight.ndim > 0:
            # In float32, because 16-bit draws differ between PyTorch releases.
            noise = torch.randn(weight.shape, generator=generator, device=device, dtype=torch.float32)
            is_head = hasattr(model, "lm_head") and weight is model.lm_head.weight
            if weight.ndim == 1:
                noise = _vector(kind, name, noise)
            elif is_head or not ("embed" in name or weight.element_size() == 1):
                noise.mul_((3 if is_head else 1) / weight.shape[-1] ** 0.5)
            weight.data.copy_(noise)
    for norm in model.modules():
        if hasattr(norm, "refresh_gemma_weight"):  # 1 + weight, which only a loader keeps up to date
            norm.refresh_gemma_weight()


def quantization_config(kind: str, form: Format) -> Config:
    config, plain = form.config(), _KEPT_PLAIN.get(kind, [])
    if "ignore" in config:
        return config | {"ignore": config["ignore"] + [f"re:.*{part}" for part in plain]}
    return config | ({"modules_to_not_convert": plain} if plain else {})


class Checkpoint:
    """The tensors of a quantized model's files, by name. Dequantized, they are the same, rounded."""

    def __init__(
        self, config: Config, form: Format, is_dequantized: bool, dtype: torch.dtype, device: str
    ) -> None:
        self.config, self.form, self.is_dequantized, self.dtype = config, form, is_dequantized, dtype
        self.kind, self.hidden = config["model_type"], config["hidden_size"]
        self.generator = torch.Generator(device).manual_seed(0)

    def __iter__(self) -> Named:
        vocabulary = self.config["vocab_size"]
        yield self._plain("model.embed_tokens.weight", vocabulary, self.hidden)
        for number in range(self.config["num_hidden_layers"]):
            layer = f"model.layers.{number}"
            for norm in "input", "post_attention":
                yield self._plain(f"{layer}.{norm}_layernorm.weight", self.hidden)
            if (number + 1) % self.config.get("full_attention_interval", 1):
                yield from self._delta_net(f"{layer}.linear_attn")
            else:
                yield from self._attention(f"{layer}.self_attn")
            if self.kind == "gpt_oss":
                yield from self._stacked_experts(f"{layer}.mlp")
            elif "num_experts" in self.config:
                yield from self._experts(f"{layer}.mlp")
            else:
                yield from self._mlp(f"{layer}.mlp", self.config["intermediate_size"])
        yield self._plain("model.norm.weight", self.hidden)
        yield self._plain("lm_head.weight", vocabulary, self.hidden, scale=3 / self.hidden**0.5)

    def _noise(self, *shape: int) -> Tensor:
        return torch.randn(shape, generator=self.generator, device=self.generator.device, dtype=torch.float32)

    def _plain(self, name: str, *shape: int, scale: float = 1) -> tuple[str, Tensor]:
        noise, is_vector = self._noise(*shape), "norm" in name or "A_log" in name
        return name, (_vector(self.kind, name, noise) if is_vector else noise.mul_(scale)).to(self.dtype)

    def _matrix(self, *shape: int) -> Named:
        weight, stored = self.form.draw(self._noise, shape, self.dtype)
        parts = {"weight": weight.to(self.dtype)} if self.is_dequantized else stored
        return ((part, tensor.contiguous()) for part, tensor in parts.items())

    def _linear(self, name: str, outputs: int, inputs: int) -> Named:
        if self.kind == "gpt_oss" or any(part in name for part in _KEPT_PLAIN.get(self.kind, [])):
            yield self._plain(f"{name}.weight", outputs, inputs, scale=inputs**-0.5)
        else:
            yield from ((f"{name}.{part}", tensor) for part, tensor in self._matrix(outputs, inputs))
        if self.kind == "gpt_oss" or (self.config.get("attention_bias") and "attn" in name):
            yield self._plain(f"{name}.bias", outputs, scale=0.25)

    def _attention(self, name: str) -> Named:
        heads, kv_heads, size = (
            self.config[key] for key in ("num_attention_heads", "num_key_value_heads", "head_dim")
        )
        with_gates = 2 * heads if self.kind.startswith("qwen3_5") else heads
        for which, count in zip("qkv", (with_gates, kv_heads, kv_heads)):
            yield from self._linear(f"{name}.{which}_proj", count * size, self.hidden)
        yield from self._linear(f"{name}.o_proj", self.hidden, heads * size)
        if self.kind.startswith("qwen3"):
            yield from (self._plain(f"{name}.{which}_norm.weight", size) for which in "qk")
        if self.kind == "gpt_oss":
            yield self._plain(f"{name}.sinks", heads)

    def _delta_net(self, name: str) -> Named:
        config = self.config
        heads, size = config["linear_num_value_heads"], config["linear_value_head_dim"]
        mixed = 2 * config["linear_num_key_heads"] * config["linear_key_head_dim"] + heads * size
        for part, outputs in {"qkv": mixed, "z": heads * size, "b": heads, "a": heads}.items():
            yield from self._linear(f"{name}.in_proj_{part}", outputs, self.hidden)
        yield from self._linear(f"{name}.out_proj", self.hidden, heads * size)
        yield self._plain(f"{name}.conv1d.weight", mixed, 1, config["linear_conv_kernel_dim"], scale=0.5)
        for part, count in {"A_log": heads, "dt_bias": heads, "norm.weight": size}.items():
            yield self._plain(f"{name}.{part}", count)

    def _projections(self, inner: int) -> dict[str, tuple[int, int]]:
        return {
            "gate_proj": (inner, self.hidden),
            "up_proj": (inner, self.hidden),
            "down_proj": (self.hidden, inner),
        }

    def _mlp(self, name: str, inner: int) -> Named:
        for projection, shape in self._projections(inner).items():
            yield from self._linear(f"{name}.{projection}", *shape)

    def _experts(self, name: str) -> Named:
        count = self.config["num_experts"]
        yield self._plain(f"{name}.gate.weight", count, self.hidden, scale=self.hidden**-0.5)
        for projection, shape in self._projections(self.config["moe_intermediate_size"]).items():
            for part, stack in self._matrix(count, *shape):
                yield from (
                    (f"{name}.experts.{expert}.{projection}.{part}", each)
                    for expert, each in enumerate(stack)
                )
        if shared := self.config.get("shared_expert_intermediate_size"):
            yield from self._mlp(f"{name}.shared_expert", shared)
            yield from self._linear(f"{name}.shared_expert_gate", 1, self.hidden)

    def _stacked_experts(self, name: str) -> Named:
        """gpt-oss keeps all of a layer's experts in one tensor, transposed if it is plain."""
        count, inner = self.config["num_local_experts"], self.config["intermediate_size"]
        yield from self._linear(f"{name}.router", count, self.hidden)
        for projection, shape in {
            "gate_up_proj": (2 * inner, self.hidden),
            "down_proj": (self.hidden, inner),
        }.items():
            prefix = f"{name}.experts.{projection}"
            for part, tensor in self._matrix(count, *shape):
                yield (prefix, tensor.mT) if self.is_dequantized else (f"{prefix}_{part}", tensor)
            yield self._plain(f"{prefix}_bias", count, shape[0], scale=0.25)
