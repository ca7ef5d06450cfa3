import random
import re

import pytest
import torch

import sgl_kernel
from sglk._cases.moe import best_experts, sigmoid_gate, softmax_gate
from sglk._core.loader import runtime
from support import simulator
from support.contracts.moe import assert_gate, assert_valid_ids
from support.devices import capture, posing_as
from support.layouts import Guarded, padded_strides
from support.targets import variant_names

DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
GATES = ["softmax", "sigmoid"]
VARIANTS = [
    name for name in variant_names("gfx942", "moe") if name.startswith("choose_") and "groups" not in name
]
INF, NAN = float("inf"), float("nan")
MANY_ROWS = 37  # for a GPU of one compute unit


def call(gate, weights, ids, logits, renormalize=False, bias=None, cap=0.0):
    if gate == "softmax":
        sgl_kernel.topk_softmax(weights, ids, logits, renormalize, cap, bias)
    else:
        sgl_kernel.topk_sigmoid(weights, ids, logits, renormalize, bias)


def route(device, gate, logits, k, renormalize=False, bias=None, cap=0.0, strides=None, skew=0):
    weights = Guarded(torch.zeros(len(logits), k), device, skew=skew)
    ids = Guarded(torch.zeros(len(logits), k, dtype=torch.int32), device, skew=skew)
    bias = None if bias is None else Guarded(bias, device, skew=skew).tensor
    with posing_as(device, compute_units=1):
        source = Guarded(logits, device, strides, skew).tensor
        call(gate, weights.tensor, ids.tensor, source, renormalize, bias, cap)
    return weights.read(), ids.read().long()


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_variant(device, variant, dtype):
    """Where a target lacks the variant, another serves its shape."""
    lanes, slots = re.fullmatch(r"\w+(?:\.lanes(\d+))?\.slots(\d+)", variant).groups()
    is_short = "short" in variant
    capacity = int(lanes or (1 if is_short else 3 * 32)) * int(
        slots
    )  # a wide row has at least three segments
    rows = MANY_ROWS if lanes in ("4", "8", "16") else 3
    for gate, experts, biased in (("softmax", capacity, False), ("sigmoid", capacity - 1, True)):
        logits, bias = torch.randn(rows, experts).to(DTYPES[dtype]), torch.randn(experts) if biased else None
        assert_gate(gate, *route(device, gate, logits, 4 if is_short else 5, True, bias), logits, True, bias)
        if device.type == "cpu" and variant in variant_names(runtime.target_of(None).name):
            assert simulator.last_launch().kernel.decode() == "sglk_" + variant.replace(".", "_")


@pytest.mark.parametrize("gate", GATES)
def test_short_rows_of_every_width_with_ties(device, seed, gate):
    rng, values = (
        random.Random(f"{seed} {gate}"),
        torch.tensor([-INF if gate == "softmax" else -60, -3, -0.0, 0, 0.5, 0.5, 2, 30]),
    )
    for experts in range(1, 17):
        logits = values[torch.randint(8, (MANY_ROWS, experts))].to(rng.choice(list(DTYPES.values())))
        logits[:, rng.randrange(experts)] = 1.0
        k, renormalize = rng.randint(1, min(experts, 4)), rng.random() < 0.5
        bias, cap = rng.choice([None, torch.randn(experts)]), rng.choice([0.0, 5.0]) * (gate == "softmax")
        got = route(device, gate, logits, k, renormalize, bias, cap, skew=rng.choice([0, 1]))
        assert_gate(gate, *got, logits, renormalize, bias, cap)


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
@pytest.mark.parametrize("gate", GATES)
def test_random_layouts_agree_with_pytorch(device, seed, gate, dtype):
    rng = random.Random(f"{seed} {gate} {dtype}")
    for _ in range(5):
        multiple = rng.choice([1, 8])
        experts = multiple * rng.randint(1, rng.choice([24, 150, 1300]) // multiple)
        rows = rng.choice([1, 6, MANY_ROWS if experts < 200 else 2])
        k, renormalize = rng.randint(1, min(experts, 36)), rng.random() < 0.5
        logits, bias = (3 * torch.randn(rows, experts)).to(dtype), rng.choice([None, torch.randn(experts)])
        cap = rng.choice([0.0, 0.0, 5.0, -30.0]) if gate == "softmax" else 0.0
        layout = padded_strides(logits.shape, rng, multiple), rng.choice([0, 0, 1, 2])
        got = route(device, gate, logits, k, renormalize, bias, cap, *layout)
        assert_gate(gate, *got, logits, renormalize, bias, cap)


@pytest.mark.parametrize("rows, experts", [(MANY_ROWS, 24), (3, 100), (1, 1100), (1, 513), (1, 1024)])
@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
def test_the_order_is_that_of_a_stable_sort(device, dtype, rows, experts):
    limits = torch.finfo(dtype)
    scales = torch.tensor([0, limits.tiny, limits.eps, 0.5, 1, 3, limits.max / 2, INF], dtype=dtype)
    neighbours = 1 + limits.eps * torch.randint(3, (rows, experts))
    signs = torch.randint(2, (rows, experts)) * 2 - 1
    logits = (scales[torch.randint(len(scales), (rows, experts))] * neighbours * signs).to(dtype)
    k = min(experts, 150)
    assert torch.equal(route(device, "sigmoid", logits, k)[1], best_experts(logits.double(), k))


@pytest.mark.parametrize("rows, experts", [(MANY_ROWS, 13), (4, 40), (2, 1030)])
@pytest.mark.parametrize("dtype", DTYPES.values(), ids=str)
@pytest.mark.parametrize("gate", GATES)
def test_garbage_gets_distinct_experts(device, gate, dtype, rows, experts):
    noise = torch.randint(256, (rows, experts * dtype.itemsize), dtype=torch.uint8)
    noise[0] = 0xFF
    for bias in (None, torch.tensor([NAN, INF, -INF, 0.0])[torch.randint(4, (experts,))]):
        assert_valid_ids(route(device, gate, noise.view(dtype), min(experts, 40), True, bias)[1], experts)


def test_experts_with_a_bias_of_minus_infinity_come_last_in_order(device):
    logits, bias = torch.randn(3, 37), torch.full((37,), -INF)
    bias[[5, 30]] = torch.tensor([-1e30, 1e30])
    weights, ids = route(device, "sigmoid", logits, 6, bias=bias)
    assert ids.tolist() == [[30, 5, 0, 1, 2, 3]] * 3
    torch.testing.assert_close(weights, logits.sigmoid().gather(1, ids))


def test_subnormal_sigmoids_renormalize_to_their_shares(device):
    logits = torch.linspace(-86, -102, 4)[:, None] - torch.rand(4, 16)
    assert_gate("sigmoid", *route(device, "sigmoid", logits, 4, True), logits, True, atol=0)


def test_sigmoids_that_all_underflow_renormalize_to_zero(device):
    logits = torch.tensor([[-INF] * 8, [-3e38] * 8, [-200.0] * 8])
    assert route(device, "sigmoid", logits, 3, True)[0].eq(0).all()


@pytest.mark.parametrize("gate", GATES)
def test_a_lone_renormalized_weight_is_exactly_one(device, gate):
    assert route(device, gate, 5 * torch.randn(200, 8), 1, True)[0].eq(1).all()


@pytest.mark.parametrize("cap", [0.5, 30.0, 1e6])
def test_a_cap_of_any_size_keeps_full_precision(device, cap):
    logits = 6 * torch.randn(8, 64)
    weights, ids = route(device, "softmax", logits, 64, cap=cap)
    want = softmax_gate(logits, cap=cap)[0].gather(1, ids)
    torch.testing.assert_close(weights.double(), want, rtol=3e-5, atol=0)


@pytest.mark.parametrize(
    "experts, k", [(6144, 3), (1025, 1025), pytest.param(6144, 6144, marks=pytest.mark.big)]
)
@pytest.mark.parametrize("gate", GATES)
def test_the_widest_rows(device, gate, experts, k):
    logits = torch.randn(1, experts)
    logits[:, :600] = -INF  # a whole segment
    assert_gate(gate, *route(device, gate, logits, k), logits, False)


@pytest.mark.parametrize("gate", GATES)
def test_a_graph_replays_on_new_logits(device, gate):
    logits, bias = torch.zeros(5, 96, device=device), torch.randn(96, device=device)
    weights, ids = torch.empty(5, 4, device=device), torch.empty(5, 4, dtype=torch.int32, device=device)
    replay = capture(device, lambda: call(gate, weights, ids, logits, True, bias))
    for _ in range(2):
        logits.normal_()
        replay()
        assert_gate(gate, weights.cpu(), ids.cpu().long(), logits, True, bias.cpu())


@pytest.mark.parametrize("gate, reference", [("softmax", softmax_gate), ("sigmoid", sigmoid_gate)])
def test_torch_compile_traces_the_wrapper(device, gate, reference):
    def chosen(logits):
        weights, ids = logits.new_empty(5, 4), logits.new_empty(5, 4, dtype=torch.int32)
        call(gate, weights, ids, logits)
        return weights, ids

    logits = torch.randn(5, 96)
    weights, ids = torch.compile(chosen, fullgraph=True, backend="aot_eager")(logits.to(device))
    torch.testing.assert_close(weights.cpu(), reference(logits)[0].gather(1, ids.cpu().long()).float())
    assert torch.equal(ids.cpu().long(), best_experts(logits, 4))


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda t: {"logits": t(4, 8).double()}, "gating_output is float64"),
        (lambda t: {"logits": t(8)}, r"gating_output is \[8\], expected \[tokens, experts\]"),
        (lambda t: {"logits": t(8, 4).T}, "gating_output .* expected a last stride of 1"),
        (lambda t: {"logits": t(4, 6145)}, "gating_output has 6145 experts, expected at most 6144"),
        (lambda t: {"logits": t(4, 1)}, "topk_weights has 2 columns, expected from 1 to .* 1"),
        (lambda t: {"weights": t(4, 0), "ids": t(4, 0).int()}, "topk_weights has 0 columns"),
        (lambda t: {"weights": t(4, 2).half()}, "topk_weights is float16, expected float32"),
        (lambda t: {"weights": t(3, 2)}, r"topk_weights is \[3, 2\], expected \[tokens = 4"),
        (lambda t: {"weights": t(4, 3)[:, :2]}, "topk_weights .* expected a contiguous tensor"),
        (lambda t: {"ids": t(4, 2).long()}, "topk_ids is int64, expected int32"),
        (lambda t: {"ids": t(4, 3).int()}, r"topk_ids is \[4, 3\], expected \[tokens = 4, k = 2\]"),
        (lambda t: {"bias": t(8).half()}, "correction_bias is float16, expected float32"),
        (lambda t: {"bias": t(7)}, r"correction_bias is \[7\], expected \[experts = 8\]"),
        (lambda t: {"bias": t(16)[::2]}, "correction_bias .* expected a contiguous tensor"),
    ],
)
@pytest.mark.parametrize("gate", GATES)
def test_bad_arguments_are_named(device, gate, change, message):
    def zeros(*shape):
        return torch.zeros(*shape, device=device)

    arguments = {"weights": zeros(4, 2), "ids": zeros(4, 2).int(), "logits": zeros(4, 8)} | change(zeros)
    with pytest.raises(RuntimeError, match=f"^topk_{gate}: {message}"):
        call(gate, **arguments)


@pytest.mark.parametrize("cap", [NAN, INF, 1e-45, 1e39])
def test_a_cap_that_float32_cannot_hold_is_refused(device, cap):
    with pytest.raises(RuntimeError, match="moe_softcapping is"):
        route(device, "softmax", torch.zeros(4, 8), 2, cap=cap)
