"""The grouped gate of docs/operators/moe.md."""

import math
from functools import partial

import pytest
import torch

from support.checks import (
    BF16,
    F16,
    F32,
    assert_no_pending_error,
)
from support.contracts.layer import (
    FEW,
    MANY,
    assert_batch_invariant,
    assert_refused,
    assert_schema,
    captured,
)
from support.contracts.moe_grouped_gate import MODELS, Gate


@pytest.mark.parametrize("model", MODELS)
def test_gate_values(device, model):
    gate = Gate(*MODELS[model])
    for tokens, dtype in [(1, F32), (21, F32), (5, BF16), (3, F16)]:
        gate.check(device, *gate.inputs(tokens, dtype))


def test_gate_other_shapes(device):
    for shape in [
        (1, 1, 1, 1),
        (4, 2, 1, 2),
        (72, 8, 3, 6),
        (160, 8, 3, 6),
        (128, 4, 4, 8),
        (512, 16, 5, 22),
        (288, 1, 1, 8),
        (896, 1, 1, 16),
        (1024, 1, 1, 32),
    ]:
        gate = Gate(*shape)
        gate.check(device, *gate.inputs(5), skew=1)


def test_gate_scaling_and_shared_experts(device):
    for model in ("deepseek", "kimi"):
        for renormalize, scale, shared, weight in [
            (False, 1.0, 0, 1.0),
            (False, 2.827, 1, 1.0),
            (True, 1.0, 1, 0.4),
            (True, 2.5, 3, 0.125),
        ]:
            gate = Gate(*MODELS[model], renormalize, scale, shared, weight)
            gate.check(device, *gate.inputs(4))


def test_gate_groups_rank_by_their_best_two(device):
    """Group 0 has the best expert and group 1 the best total, but groups 2 and 3 have the best pairs."""
    logits, bias = torch.zeros(1, 32), torch.zeros(4, 8)
    bias[0, 3], bias[1], bias[2, 6:], bias[3, :2] = 1.0, 0.45, 0.55, torch.tensor([0.5, 0.7])
    assert Gate(32, 4, 2, 4).check(device, logits, bias.flatten()).tolist() == [[25, 22, 23, 24]]


def test_gate_ties_go_to_the_lowest_id(device):
    for shape in MODELS.values():
        levels = torch.tensor([-1.0, 0.5, 2.0])[
            torch.multinomial(torch.tensor([50.0, 3, 1]), 6 * shape[0], True)
        ]
        logits = levels.view(6, -1).to(BF16)
        logits[0] = 0
        Gate(*shape).check_exactly(device, logits, torch.zeros(shape[0]))


def test_gate_negative_and_large_biases(device):
    for shape in (MODELS["deepseek"], MODELS["glm"]):
        logits, bias = Gate(*shape).inputs(9)
        for shift in (-3, 34):
            Gate(*shape).check(device, logits - 4, bias / 10 + shift)


def test_gate_extreme_logits(device):
    for renormalize in (True, False):
        gate = Gate(*MODELS["deepseek"], renormalize)
        logits, bias = gate.inputs(6)
        logits[0], logits[1], logits[2], logits[3], logits[4, ::2] = (
            -math.inf,
            -200,
            math.inf,
            logits[3] - 50,
            3e38,
        )
        gate.check(device, logits, bias)


def test_gate_nan_rows_get_distinct_experts(device):
    for shape in MODELS.values():
        gate = Gate(*shape, shared=1)
        logits, bias = gate.inputs(7)
        logits[1], logits[3, 0], logits[5, 3:] = math.nan, math.nan, -math.nan
        weights, ids = gate.run(device, logits, bias)
        gate.assert_valid_ids(ids)
        gate.verify(weights[::2], ids[::2], logits[::2], bias)


def test_gate_padded_tokens(device):
    gate = Gate(*MODELS["deepseek"], shared=1)
    for count, valid in [(5, [5]), (0, [0]), (9, 9), (9, [40])]:
        logits, bias = gate.inputs(9)
        logits[count:] = math.nan
        weights, ids = gate.run(device, logits, bias, valid=valid)
        gate.verify(weights[:count], ids[:count], logits[:count], bias)
        assert not weights[count:].any() and not ids[count:].any()


def test_gate_row_stride_and_defaults(device):
    gate = Gate(*MODELS["deepseek"])
    logits, bias = gate.inputs(5)
    arguments = gate.arguments(device, logits, bias)[:8]
    arguments[2] = torch.nn.functional.pad(logits, (4, 8), value=9).to(device)[:, 4:-8]
    torch.ops.sglk.grouped_topk_sigmoid(*arguments)
    gate.verify(*gate.read(), logits, bias)


def check_gate_invariance(device, tokens, picks):
    for shape in MODELS.values():
        logits, bias = Gate(*shape).inputs(tokens)
        assert_batch_invariant(partial(Gate(*shape).run, device, bias=bias), [logits], picks)


def test_gate_batch_invariance(device):
    check_gate_invariance(device, 70, FEW)


def test_gate_bad_arguments_are_refused(device):
    gate, short = Gate(32, 4, 2, 8, shared=1), lambda t: t[:-1]
    assert_refused(
        torch.ops.sglk.grouped_topk_sigmoid,
        gate.arguments(device, *gate.inputs(4), valid=[4]),
        [
            (0, torch.Tensor.half),
            (0, short),
            (1, torch.Tensor.long),
            (1, lambda t: t[:, :8].contiguous()),
            (2, torch.Tensor.int),
            (2, short),
            (3, short),
            (3, torch.Tensor.double),
            (4, lambda _: 0),
            (4, lambda _: 5),
            (4, lambda _: 16),
            (5, lambda _: 0),
            (5, lambda _: 5),
            (8, lambda _: -1),
            (8, lambda _: 9),
            (10, torch.Tensor.float),
            (10, lambda t: t.repeat(2)),
        ],
    )


def test_gate_no_tokens(device):
    gate = Gate(*MODELS["deepseek"])
    gate.run(device, *gate.inputs(0))
    assert_no_pending_error(device)


def test_gate_schema():
    names = "gating_output correction_bias num_groups topk_groups renormalize routed_scale "
    names += "num_shared shared_weight num_valid"
    assert_schema(
        torch.ops.sglk.grouped_topk_sigmoid, "topk_weights topk_ids " + names, "topk_weights topk_ids"
    )


@pytest.mark.big
def test_gate_model_sizes(device):
    for shape, tokens in zip(MODELS.values(), [32768, 8192, 4099, 70000]):
        gate = Gate(*shape, shared=1)
        gate.check(device, *gate.inputs(tokens))


@pytest.mark.big
def test_gate_batch_invariance_from_decode_to_prefill(device):
    check_gate_invariance(device, 20000, MANY)


@pytest.mark.big
def test_graph_replay_follows_num_valid(device):
    gate = Gate(*MODELS["deepseek"], shared=1)
    logits, bias = gate.inputs(16)
    arguments = gate.arguments(device, logits, bias, valid=[3])
    graph = captured(lambda: torch.ops.sglk.grouped_topk_sigmoid(*arguments))
    for count in (16, 5):
        arguments[-1].fill_(count)
        graph.replay()
        weights, ids = gate.read()
        gate.verify(weights[:count], ids[:count], logits[:count], bias)
        assert not weights[count:].any() and not ids[count:].any()
