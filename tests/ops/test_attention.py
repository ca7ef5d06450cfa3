"""Every method of attention, on random batches."""

from functools import partial

import pytest
import torch

from sglk import ops
from sglk._fp8 import device_fp8
from support import simulator
from support.checks import BF16, F16, case_id
from support.contracts.attention import Batch, both, normal
from support.devices import posing_as
from support.tuning import check_every_method


def random_batch(device, rng, width, dtype, is_extend):
    cached = [rng.choice([0, 1, rng.randint(2, 70), rng.randint(70, 400)]) for _ in range(rng.randint(1, 4))]
    new = [rng.choice([0, 1, 4, rng.randint(1, 40)]) for _ in cached[1:]] + [17] if is_extend else None
    key_heads = rng.randint(1, 2)
    heads = key_heads * rng.choice([1, 2, 3, 7] if is_extend else [1, 4, 7, 19]), key_heads
    options = {
        "cache": rng.choice([dtype, device_fp8(device)]),
        "logit_cap": rng.choice([0.0, 20.0]),
        "sinks": rng.choice([None, normal(heads[0], dtype=dtype)]),
        "k_scale": rng.choice([1.0, 0.7]),
        "v_scale": rng.choice([1.0, 3.0]),
    }
    batch, rule = Batch(cached, new, heads, width, dtype, **options), rng.choice(["causal", "window", "tree"])
    if is_extend and rule == "window":
        batch.window = rng.randint(1, 100)
    return batch.with_masks() if is_extend and rule == "tree" else batch


@pytest.mark.parametrize("dtype", [BF16, F16], ids=case_id)
@pytest.mark.parametrize(
    "width, is_extend", [(64, True), (128, True), (256, True), (128, False), (512, False)]
)
def test_every_method(device, rng, dtype, width, is_extend):
    batch = random_batch(device, rng, width, dtype, is_extend)
    check_every_method(device, rng, partial(batch.op, *batch.arguments(device)), partial(batch.check, device))


def test_requests_of_equal_length(device, rng):
    requests, keys = rng.choice([2, 3, 8]), rng.choice([63, 64, 129, 490])
    with posing_as(device, compute_units=requests * rng.randint(1, 2)):
        for batch in both([keys] * requests, [3] * requests):
            batch.check(device)


@pytest.mark.simulator
@pytest.mark.parametrize("target", ["gfx90a"], indirect=True)
def test_flushing_float16_subnormals_loses_no_fp8_value(device, target):
    batch = Batch([5], heads=(1, 1), dtype=F16, cache=device_fp8(device), dense=True)
    batch.v_cache = torch.randint(1, 8, batch.v_cache.shape, dtype=torch.uint8).view(batch.v_cache.dtype)
    with simulator.flushing_subnormals():
        batch.check(device)


@pytest.mark.simulator
@pytest.mark.parametrize("target", ["gfx1030"], indirect=True)
def test_a_gpu_without_matrix_instructions_is_refused(device, target):
    with pytest.raises(RuntimeError, match=r"decode_attention: .*gfx1030.* expected"):
        Batch([5]).run(device)


def test_the_wrappers_scale_by_the_width(device, compile_whole):
    for batch, wrapper in (
        (Batch([40, 3]), ops.decode_attention),
        (Batch([40, 3], [2, 5]), ops.extend_attention),
    ):
        arguments = batch.arguments(device)[1 : batch.names.index("scale")]
        batch.assert_right(wrapper(*arguments), device)
        batch.assert_right(compile_whole(wrapper)(*arguments), device)
