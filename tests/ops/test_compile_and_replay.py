"""The elementwise wrappers and the grammar mask, under torch.compile and in replayed graphs."""

import pytest
import torch

import sgl_kernel
from conformance.elementwise_support import assert_same_bits
from sglk._selftest.grammar import random_bitmask
from support.devices import capture


def randn(*shape):
    return torch.randn(shape).bfloat16()


def table():
    return torch.randn(9, 64), torch.randint(9, (3,), dtype=torch.int32)


def zeros(*shape, dtype):
    return torch.zeros(shape).to(dtype)


# Fresh arguments for each wrapper, outputs included.
ARGUMENTS = {
    "silu_and_mul": lambda: (randn(3, 64), randn(3, 32)),
    "gelu_and_mul": lambda: (randn(3, 64), randn(3, 32)),
    "gelu_tanh_and_mul": lambda: (randn(3, 64), randn(3, 32)),
    "gelu_quick": lambda: (randn(3, 64), randn(3, 64)),
    "rotary_embedding": lambda: (torch.randint(9, (3,)), randn(3, 128), randn(3, 64), 64, randn(9, 64)),
    "dsv4_fused_q_norm_rope": lambda: (randn(3, 2, 128), *table(), 1e-6, randn(3, 2, 128)),
    "dsv4_fused_k_norm_rope_flashmla": lambda: (
        *(randn(3, 512), randn(512), *table()),
        *(torch.randperm(3).int(), zeros(3, 1152, dtype=torch.uint8)),
    ),
    "dsv4_fused_q_indexer_rope_hadamard_quant": lambda: (
        *(randn(3, 2, 128), zeros(3, 2, 128, dtype=torch.float8_e4m3fn), randn(3, 2)),
        *(torch.zeros(3, 2, 1), 0.5, *table()),
    ),
    "apply_token_bitmask_inplace_cuda": lambda: (
        randn(3, 100),
        random_bitmask(3, 100),
        torch.randperm(3)[:2].int(),
    ),
}


def copies(arguments, device):
    return [value.to(device, copy=True) if torch.is_tensor(value) else value for value in arguments]


def tensors(arguments):
    return [value for value in arguments if torch.is_tensor(value)]


def assert_as_eager(name, got, arguments, device):
    want = copies(arguments, device)
    getattr(sgl_kernel, name)(*want)
    for got_tensor, want_tensor in zip(tensors(got), tensors(want), strict=True):
        assert_same_bits(got_tensor.cpu(), want_tensor.cpu())


@pytest.fixture
def compile_whole(device):
    torch.compiler.reset()
    backend = "inductor" if device.type == "cuda" else "aot_eager"
    return lambda function: torch.compile(function, fullgraph=True, backend=backend)


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_compiled_call_writes_what_an_eager_one_does(device, compile_whole, name):
    arguments = ARGUMENTS[name]()
    got = copies(arguments, device)
    compile_whole(getattr(sgl_kernel, name))(*got)
    assert_as_eager(name, got, arguments, device)


@pytest.mark.parametrize("name", ["silu_and_mul", "gelu_quick", "dsv4_fused_q_norm_rope"])
def test_a_compiled_call_returns_the_result_that_it_allocates(device, compile_whole, name):
    wrapper, arguments = getattr(sgl_kernel, name), copies(ARGUMENTS[name]()[:-1], device)
    assert torch.equal(compile_whole(wrapper)(*arguments), wrapper(*arguments))


def test_compiled_rope_writes_through_slices_of_one_tensor(device, compile_whole):
    def attention_inputs(positions, qkv, cache):
        query, key, _ = qkv.split([128, 64, 64], -1)
        sgl_kernel.rotary_embedding(positions, query, key, 64, cache)
        return qkv * 2

    arguments = torch.randint(9, (3,)), randn(3, 256), randn(9, 64)
    got = compile_whole(attention_inputs)(*copies(arguments, device))
    assert torch.equal(got, attention_inputs(*copies(arguments, device)))


@pytest.mark.parametrize("name", ARGUMENTS)
def test_a_replay_sees_changed_inputs(device, name):
    held = copies(ARGUMENTS[name](), device)
    replay = capture(device, lambda: getattr(sgl_kernel, name)(*held))
    for _ in range(2):
        arguments = ARGUMENTS[name]()
        for target, source in zip(tensors(held), tensors(arguments)):
            target.copy_(source)
        replay()
        assert_as_eager(name, held, arguments, device)
