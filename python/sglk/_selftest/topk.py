"""Top-k in plain PyTorch."""

import torch
from torch import Tensor

import sgl_kernel

K = 2048


def check_row(positions: Tensor, scores: Tensor) -> None:
    """Raise unless `positions` are the best of `scores`, which hold no NaN. Ties may fall either way."""
    k, length = len(positions), len(scores)
    if length <= k:
        expected = torch.arange(k)
        torch.testing.assert_close(positions.long(), expected.where(expected < length, -1))
        return
    distinct = torch.unique(positions.long())
    inside = distinct[(distinct >= 0) & (distinct < length)]
    torch.testing.assert_close(scores[inside].sort(descending=True)[0], scores.topk(k)[0], rtol=0, atol=0)


def slots_of(positions: Tensor, page_table: Tensor, page_size: int) -> Tensor:
    """Return the cache slots of `[rows, k]` positions. Padding stays -1."""
    pages = page_table.gather(1, positions.long().clamp(min=0) // page_size)
    return (pages * page_size + positions % page_size).where(positions >= 0, -1)


def check(device: torch.device) -> None:
    # The longest row is shared by several workgroups, and its scores lie close together.
    lengths = torch.tensor([100, 5000, 20480], dtype=torch.int32)
    scores = torch.randn(3, 20480)
    scores[2] = 1 + 1e-3 * scores[2]
    table = torch.randperm(scores.numel(), dtype=torch.int32).view(scores.shape)
    offsets = torch.tensor([7, 0, 9000], dtype=torch.int32)
    scores_there, lengths_there, table_there = scores.to(device), lengths.to(device), table.to(device)

    def check_rows(positions: Tensor) -> None:
        for row, length in enumerate(lengths.tolist()):
            check_row(positions[row], scores[row, :length])

    check_rows(sgl_kernel.fast_topk_v2(scores_there, lengths_there, K).cpu())

    narrow = scores_there[:2, :5000]
    got = sgl_kernel.fast_topk_transform_ragged_fused(
        narrow, lengths_there[:2], offsets[:2].to(device), K
    ).cpu()
    for row in range(2):
        check_row((got[row] - offsets[row]).where(got[row] >= 0, -1), scores[row, : int(lengths[row])])

    sequence_rows = torch.arange(4, dtype=torch.int32, device=device)
    got = sgl_kernel.fast_topk_transform_fused(
        scores_there, lengths_there, table_there, sequence_rows, K
    ).cpu()
    column_of_slot = table.flatten().argsort() % table.shape[1]
    check_rows(column_of_slot[got.long()].where(got >= 0, -1))

    slots, positions = (torch.empty(3, 512, dtype=torch.int32, device=device) for _ in range(2))
    sgl_kernel.deepseek_v4_topk_transform_512(
        scores_there, lengths_there, table_there, slots, 64, positions, sort_output=True
    )
    check_rows(positions.cpu())
    torch.testing.assert_close(slots.cpu(), slots_of(positions.cpu(), table, 64))
