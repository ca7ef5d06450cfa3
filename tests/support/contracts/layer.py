"""What the norms, FP8 quantization, the fusions and the later MoE operators all promise."""

import math

import pytest
import torch

from support.checks import (
    BF16,
    F32,
    assert_same_bits,
)

SLACK = 4e-6  # float32 arithmetic against the float64 references

FEW = [
    slice(0, 1),
    slice(39, 40),
    slice(1, 8),
    slice(8, 16),
    slice(16, 24),
]  # smaller batches, out of 40 rows

MANY = [slice(0, 1), slice(7, 23), slice(100, 228), slice(1000, 2000)]  # and out of thousands


def spread(*shape, dtype=BF16):
    """Rows whose magnitudes differ by up to 2**12."""
    return (torch.randn(shape) * 2 ** torch.empty(*shape[:-1], 1).uniform_(-8, 4)).to(dtype)


def poisoned(*shape, dtype=F32):
    return torch.full(shape, math.nan, dtype=dtype)


def assert_between(got, low, high, what):
    got = got.double()
    good = ((low <= got) & (got <= high)) | (low.isnan() & got.isnan())
    if not good.all():
        at = tuple((~good).nonzero()[0].tolist())
        wanted = f"[{low[at].item()}, {high[at].item()}]"
        raise AssertionError(
            f"{what}: {int((~good).sum())} wrong, first at {at}: {got[at].item()} for {wanted}"
        )


def assert_rounded(got, want, slack, what="result", top=math.inf):
    """`got` is the nearest-even rounding of something within `slack` of `want`, clamped to `top`."""
    slack = slack.nan_to_num(0, 0) + torch.finfo(F32).tiny
    low, high = ((want + s).clamp(-top, top).float().to(got.dtype).double() for s in (-slack, slack))
    assert_between(got, low, high, what)


def assert_for_either_sum(x, residual, check):
    """`check` passes on `x + residual`, either as it is or rounded to their dtype."""
    if residual is None:
        return check(x.double())
    try:
        check(x.double() + residual.double())
    except AssertionError:
        check((x + residual).double())


def assert_batch_invariant(run, tensors, picks):
    """`run(*tensors)` gives a row for each row of its arguments. A slice of those gives the same bits."""
    whole = run(*tensors)
    for pick in picks:
        for part, full in zip(run(*(t[pick] for t in tensors)), whole):
            assert_same_bits(part, full[pick], f"rows {pick} on their own")


def assert_refused(op, arguments, changes):
    """`op(*arguments)` works; with any one `(index, change)` it raises, and writes nothing."""
    op(*arguments)
    for index, change in changes:
        changed = [*arguments[:index], change(arguments[index]), *arguments[index + 1 :]]
        tensors = [a for a in changed if torch.is_tensor(a)]
        before = [t.to("cpu", copy=True) for t in tensors]
        with pytest.raises(RuntimeError):
            op(*changed)
        for tensor, old in zip(tensors, before):
            assert_same_bits(tensor.cpu(), old, "an argument of a refused call")


def assert_schema(op, names, written):
    arguments = op.default._schema.arguments
    assert [a.name for a in arguments] == names.split()
    assert [a.name for a in arguments if a.alias_info and a.alias_info.is_write] == written.split()


def captured(launch):
    """A graph of `launch()`, which has also run once outside it."""
    launch()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        launch()
    return graph
