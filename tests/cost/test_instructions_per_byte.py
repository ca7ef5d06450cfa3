"""Whether a GPU can issue a kernel's instructions as fast as its memory delivers the bytes."""

from dataclasses import replace

import pytest
from tools import cost

from sglk._bench.constants import changed_constants
from sglk._cases import attention, linear
from sglk._core.loader import runtime
from support.devices import posing_as

pytestmark = pytest.mark.simulator

# Lane-instructions for each byte of peak bandwidth, on MI300X, MI355X, RX 7900 XTX and RX 9070 XT.
BUDGETS = {"gfx942": 7.7, "gfx950": 4.9, "gfx1100": 16, "gfx1201": 19}

# A matrix instruction takes as long as this many vector ones. WMMA blocks the vector unit; MFMA does not.
MATRIX_SLOTS = {"gfx942": 4, "gfx950": 4, "gfx1100": 32, "gfx1201": 16}

for_each_target = pytest.mark.parametrize("target", BUDGETS, indirect=True)


def for_each_byte(device, target, call):
    """The first launch's vector and matrix work."""
    with posing_as(device, compute_units=2), cost.counting() as launches:  # so that the loop is most of it
        call.run()
    counts, lanes = launches[0][1], runtime.target_of(None).wave_size / call.least_bytes
    return counts["vector"] * lanes, counts["matrix"] * MATRIX_SLOTS[target] * lanes


@for_each_target
@pytest.mark.family("linear")
@pytest.mark.parametrize("rows, is_small", [(1, False), (16, False), (16, True)])
def test_int4_products_keep_up_with_memory(device, target, rows, is_small):
    """At 16 rows, a small weight takes the direct kernel and a large one the staged."""
    call = linear.dense("awq", rows, 256, 8192)
    weights_alone = replace(call, least_bytes=call.args[2].nbytes)
    with changed_constants(None, linear_small_weights_per_cu=1 << 24 if is_small else 1):
        assert sum(for_each_byte(device, target, weights_alone)) <= BUDGETS[target]


@for_each_target
@pytest.mark.family("attention")
@pytest.mark.parametrize("model", ["d128", "d128-fp8"])
def test_decode_attention_keeps_up_with_memory(device, target, model):
    vector, matrix = for_each_byte(device, target, attention.decode(model, 8192))
    assert (max(vector, matrix) if target.startswith("gfx9") else vector + matrix) <= BUDGETS[target]
