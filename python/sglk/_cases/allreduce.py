from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

import sgl_kernel
from sglk._cases._case import Code, Family
from sglk._ranks.one_device import LocalRanks, local_ranks, shareable

CODE_BITS = {1: 8, 2: 6, 3: 4}  # by level
RUN = 64


def exact_sum(inputs: Sequence[Tensor]) -> Tensor:
    """Add in float32, in rank order, and round once."""
    total = inputs[0].float()
    for term in inputs[1:]:
        total = total + term.float()
    return total.to(inputs[0].dtype)


def error_bound(inputs: Sequence[Tensor], level: int) -> Tensor:
    """How far each element of a quantized sum of flat tensors may be from the true one."""
    count = inputs[0].numel()
    runs = functional.pad(torch.stack(list(inputs)).double(), (0, -count % RUN)).view(len(inputs), -1, RUN)
    reach = runs.abs().amax(2).sum(0).repeat_interleave(RUN)[:count]
    return 3 * reach / (1 << (CODE_BITS[level] - 1))


def assert_is_sum(outs: Sequence[Tensor], inputs: Sequence[Tensor], level: int = 0) -> None:
    """Check that all of `outs` have the same bits, and are the sum as exactly as `level` promises."""
    first = outs[0].cpu()
    for rank, out in enumerate(outs):
        if not torch.equal(out.cpu().view(torch.uint8), first.view(torch.uint8)):
            raise AssertionError(f"ranks 0 and {rank} have different results")
    if level == 0:
        torch.testing.assert_close(first, exact_sum(inputs), rtol=0, atol=0, equal_nan=True)
        return
    error = (first.double() - torch.stack(list(inputs)).double().sum(0)).abs()
    if beyond := int((~(error <= error_bound(inputs, level))).sum()):
        raise AssertionError(f"{beyond} of {error.numel()} sums are beyond level {level}'s error bound")


def reduce_registered(ranks: LocalRanks, rank: int, inp: Tensor, out: Tensor) -> None:
    sgl_kernel.allreduce.all_reduce_reg(ranks.custom[rank], inp, out)


def reduce_unregistered(ranks: LocalRanks, rank: int, inp: Tensor, out: Tensor) -> None:
    sgl_kernel.allreduce.all_reduce_unreg(ranks.custom[rank], inp, ranks.buffers[rank], out)


def reduce_quick(ranks: LocalRanks, rank: int, inp: Tensor, out: Tensor, level: int) -> None:
    sgl_kernel.allreduce.qr_all_reduce(ranks.quick[rank], inp, out, level, True)


Reduce = Callable[[LocalRanks, int, Tensor, Tensor], None]


def reduced(ranks: LocalRanks, reduce: Reduce, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Return each rank's result, on the CPU."""
    if reduce is reduce_registered:
        placed = [shareable(values, ranks.device) for values in inputs]
        ranks.register(placed)
    else:
        placed = [values.to(ranks.device) for values in inputs]
    outs = [torch.full_like(values, 7) for values in placed]
    ranks.run(lambda rank: reduce(ranks, rank, placed[rank], outs[rank]))
    return [out.cpu() for out in outs]


def _check_on_one_device(device: torch.device) -> None:
    cases: list[tuple[Reduce, int]] = [(reduce_registered, 0), (reduce_unregistered, 0)]
    cases += [(partial(reduce_quick, level=level), level) for level in (0, *CODE_BITS)]
    # With one CU, the second size takes two stages.
    with local_ranks(device, 2, compute_units=1) as ranks:
        for dtype, count in ((torch.float16, 2056), (torch.bfloat16, 20008)):
            inputs = list(torch.randn(ranks.size, count).to(dtype))
            for reduce, level in cases:
                assert_is_sum(reduced(ranks, reduce, inputs), inputs, level)


FAMILY = Family(
    "All-reduce",
    kernels={"all_reduce_*": Code.STREAMING},
    exempt={
        "*all_reduce*": "need a communicator and several ranks",
        **dict.fromkeys(
            ["*meta*", "init_custom_*", "register_*", "dispose", "qr_*"], "only manage a communicator"
        ),
    },
    check_exempt=_check_on_one_device,
)
