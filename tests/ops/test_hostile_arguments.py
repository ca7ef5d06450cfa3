"""Aliased, strided and out-of-range arguments give the right value or a refusal, in every operator."""

import random
from dataclasses import replace

import torch

from sglk._core.loader import runtime
from support.cases import for_each_operator
from support.checks import assert_same_bits, raw_bytes
from support.devices import gpu_index
from support.layouts import Guarded, padded_strides


def tensor_places(call):
    return [index for index, value in enumerate(call.args) if torch.is_tensor(value)]


def with_arguments(call, changes):
    return replace(call, args=tuple(changes.get(index, value) for index, value in enumerate(call.args)))


def is_refused(call):
    """Runs the call. A refusal must say what was expected, and write nothing."""
    before = call.copy_to("cpu").tensors
    try:
        call.run()
    except RuntimeError as error:
        assert "expected" in str(error)  # noqa: PT017
        for tensor, old in zip(call.tensors, before):
            assert_same_bits(tensor.cpu(), old, "an argument of a refused call")
        return True
    return False


def random_layout(tensor, rng):
    strides = padded_strides(tensor.shape, rng, rng.choice([1, 8, 16]))[: tensor.dim()]
    if rng.random() < 0.2:
        strides = [2 * stride for stride in strides]
    elif rng.random() < 0.2:
        strides = padded_strides(tensor.shape[::-1], rng)[: tensor.dim()][::-1]
    return Guarded(tensor, tensor.device, strides, skew=rng.choice([0, 0, 1, 4]))


@for_each_operator
def test_strided_arguments(device, case, shape):
    rng, dense = random.Random(0), case.call(shape, device)
    want = case.expected(dense)
    for index in tensor_places(dense) * 2:
        guarded = random_layout(dense.args[index], rng)
        call = with_arguments(dense.copy_to(device), {index: guarded.tensor})
        if not is_refused(call):
            for got_tensor, want_tensor in zip(
                case.results(with_arguments(call, {index: guarded.read()})), want
            ):
                case.assert_close(got_tensor, want_tensor)


@for_each_operator
def test_aliased_arguments(device, case, shape):
    """An output starts at, or a little after, the start of another argument."""
    rng, dense = random.Random(0), case.call(shape, device)
    places, schema = tensor_places(dense), dense.operator._schema.arguments
    for written in (index for index in places if schema[index].is_write):
        for other in (index for index in places if index != written):
            pair = dense.args[written], dense.args[other]
            memory = torch.zeros(max(t.nbytes for t in pair) + 16, dtype=torch.uint8, device=device)
            a, b = (
                memory[start : start + t.nbytes].view(t.dtype).view(t.shape).copy_(t)
                for t, start in zip(pair, (rng.choice([0, 0, 16]), 0))
            )
            call = with_arguments(dense.copy_to(device), {written: a, other: b})
            separate = call.copy_to(device)
            if not is_refused(call):
                at, before = places.index(written), raw_bytes(separate.args[written])
                separate.run()
                is_untouched = torch.equal(raw_bytes(separate.args[written]), before)  # as a workspace may be
                if not is_untouched:
                    case.assert_close(case.results(call)[at], case.results(separate)[at])


@for_each_operator
def test_out_of_range_arguments(device, case, shape):
    """A wild number may be refused or ignored, but nothing outside the outputs is touched."""
    rng, dense = random.Random(0), case.call(shape, device)
    schema = dense.operator._schema.arguments
    for index, value in enumerate(dense.args):
        is_index = torch.is_tensor(value) and value.dtype in (torch.int32, torch.int64)
        if type(value) is not int and not (is_index and not schema[index].is_write):
            continue
        for wild in (-1, -(2**31), 2**31 - 1, rng.randrange(10**3, 10**6)):
            changed = (
                value.masked_fill(torch.rand(value.shape, device=device) < 0.6, wild) if is_index else wild
            )
            call = with_arguments(dense, {index: changed})
            guarded = {place: Guarded(call.args[place], device) for place in tensor_places(call)}
            try:
                with_arguments(call, {place: each.tensor for place, each in guarded.items()}).run()
            except RuntimeError as error:
                assert "expected" in str(error)  # noqa: PT017
            for place, each in guarded.items():
                each.read() if schema[place].is_write else each.assert_unchanged()
            runtime.testing.forget_faults(gpu_index(device))
