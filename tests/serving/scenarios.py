"""What SGLang does with a tiny model. These run in a child."""

import re
import types
from typing import NamedTuple

import torch
from tools.sglang_harness import decode, loading
from tools.sglang_harness.models import CONFIGS

from serving.children import in_child

# Triton's interpreter is ten times slower.
NATIVE, TRITON = "--attention-backend torch_native", "--attention-backend triton"

OFF = {"SGLK_SGLANG": "off"}


def fp8(scheme="dynamic", **more):
    return {"quantization_config": {"quant_method": "fp8", "activation_scheme": scheme, **more}}


def load(model, flags=NATIVE, **setup):
    return loading.load(loading.Setup(model, ["--log-level", "info", *flags.split()], **setup))


class Decoded(NamedTuple):
    logits: object
    report: dict

    @property
    def launches(self):
        return self.report["launches_per_layer"]


def steps(driver):
    report, logits = decode.run(driver, 2, 4)
    return Decoded(logits.numpy(), report)


def start(model, flags=NATIVE, before=lambda: None, **setup):
    """For its log alone."""
    before()
    load(model, flags, **setup)


def decoded(model, flags=NATIVE, before=lambda: None, **setup):
    before()
    return steps(load(model, flags, **setup))


def both_ways(scenario, *arguments, **keywords):
    """With the plugin, and with it off."""
    # SGLang alone applies DeepSeek's factor twice, so that run is given its square root.
    root = {"routed_scaling_factor": CONFIGS["deepseek-v3"]["routed_scaling_factor"] ** 0.5}
    mended = {"config": root} if "deepseek-v3" in arguments else {}
    return (
        in_child(scenario, *arguments, **keywords),
        in_child(scenario, *arguments, variables=OFF, **keywords, **mended),
    )


def relative_error(got, want):
    got, want = torch.as_tensor(got).float(), torch.as_tensor(want).float()
    return ((got - want).norm() / want.norm()).item()


def logit_error(ours, theirs):
    return relative_error(ours.result.logits, theirs.result.logits)


def sampling_info(rows, top_k=1 << 30, top_p=1.0, min_p=0.0, temperature=1.7, **others):
    from sglang.srt.sampling.sampling_batch_info import SamplingBatchInfo, SamplingFacts

    return SamplingBatchInfo(
        vocab_size=0,
        facts=SamplingFacts.from_top_ks(top_k, top_k, need_top_p=top_p < 1, need_min_p=min_p > 0),
        temperatures=torch.full((rows, 1), temperature),
        top_ks=torch.full((rows,), top_k, dtype=torch.int32),
        top_ps=torch.full((rows,), top_p),
        min_ps=torch.full((rows,), min_p),
        **others,
    )


def sample(sampler, logits, info, with_logprobs=False):
    rows, output = (
        len(logits),
        types.SimpleNamespace(next_token_logits=logits.clone(), next_token_logprobs=None),
    )
    tokens = sampler(output, info, with_logprobs, [0] * rows, [None] * rows, torch.arange(rows))
    return tokens, output.next_token_logprobs


def table_in(log):
    """The plugin's table: each row's outcome, by its title."""
    (table,) = re.findall(r"sglk in \w+:\n((?:  .*\n)+)", log)
    return dict(re.split(r"  +", line.strip(), maxsplit=1) for line in table.splitlines())


def left_to_sglang(log):
    """Apart from what follows from the simulator, the target and the attention backend."""
    usual = "sglk$|.*(has no clock|GPU has FP8 products|backend is torch_native|model has MLA)"
    return {title: outcome for title, outcome in table_in(log).items() if not re.match(usual, outcome)}
