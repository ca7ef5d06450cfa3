"""The hooks, one module for each part of a model. Importing them imports nothing of SGLang."""

from sglk_sglang._hook import Hook
from sglk_sglang.hooks import (
    attention,
    attention_layer,
    delta_net,
    fp8_input,
    heads,
    kv_store,
    mlp,
    moe,
    norm,
    positions,
    quant,
    sampling,
    siblings,
    skinny,
    speculative,
)

# Of two hooks on one target, the later gets each call first.
HOOKS: list[type[Hook]] = [
    hook
    for module in (
        skinny,
        siblings,
        attention,
        norm,
        fp8_input,
        quant,
        attention_layer,
        mlp,
        delta_net,
        heads,
        kv_store,
        positions,
        moe,
        sampling,
        speculative,
    )
    for hook in module.HOOKS
]
