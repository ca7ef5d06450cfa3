"""The tree operators in plain PyTorch, on the CPU."""

from typing import NamedTuple

import torch
from torch import Tensor

import sgl_kernel

NO_NODE = -1


class Trees(NamedTuple):
    """Each is `[requests, nodes]`, in the order in which the operators take them."""

    positions: Tensor
    rows: Tensor
    first_children: Tensor
    next_siblings: Tensor


def _first_in_row(cells: Tensor) -> Tensor:
    return torch.where(cells.any(-1), cells.byte().argmax(-1), NO_NODE)


def _trees(lengths: Tensor, depths: Tensor, parents: Tensor, is_child: Tensor) -> Trees:
    are_siblings = (parents[:, :, None] == parents[:, None, :]) & (parents[:, :, None] != NO_NODE)
    rows = torch.arange(parents.numel()).view_as(parents)
    return Trees(
        lengths[:, None] + depths, rows, _first_in_row(is_child), _first_in_row(are_siblings.triu(1))
    )


def build_trees(parent_list: Tensor, selected: Tensor, lengths: Tensor, topk: int) -> tuple[Tensor, Trees]:
    """The `[requests, nodes, nodes]` mask and the tables of trees without cycles."""
    groups = selected // topk
    holds_parent = parent_list.gather(1, groups)[:, :, None] == selected[:, None, :]
    drafted_parents = _first_in_row(torch.cat([groups[:, :, None] == 0, holds_parent], -1))
    parents = torch.cat([torch.full((len(selected), 1), NO_NODE), drafted_parents], 1)

    nodes = torch.arange(parents.shape[1])
    mask = torch.zeros(*parents.shape, len(nodes), dtype=torch.bool)
    ancestors = nodes.expand_as(parents)
    while not mask.gather(2, ancestors[:, :, None]).all():
        mask.scatter_(2, ancestors[:, :, None], True)
        ancestors = parents.gather(1, ancestors).clamp(min=0)
    return mask, _trees(lengths, mask.sum(-1) - 1, parents, parents[:, None, :] == nodes[:, None])


def reconstruct_trees(mask: Tensor, lengths: Tensor) -> Trees:
    ancestors = mask.bool().tril(-1)
    parents = torch.where(ancestors, torch.arange(mask.shape[-1]), NO_NODE).amax(-1)
    return _trees(lengths, ancestors.sum(-1), parents, ancestors.mT)


def accepted_path(
    candidates: list[int], first_children: list[int], next_siblings: list[int], targets: list[int]
) -> list[int]:
    """The nodes of one tree that greedy verification accepts, given the target's token at each."""
    path, child = [0], first_children[0]
    while child != NO_NODE:
        if candidates[child] == targets[path[-1]]:
            path.append(child)
            child = first_children[child]
        else:
            child = next_siblings[child]
    return path


def verify_trees(candidates: Tensor, trees: Trees, targets: Tensor, steps: int) -> list[Tensor]:
    """`predicts`, `accept_index` and `accept_token_num`, with -1 wherever nothing is written."""
    predicts = torch.full((targets.numel(),), -1)
    accepted, counts = torch.full((len(targets), steps), -1), torch.full((len(targets),), -1)
    for request, rows in enumerate(trees.rows):
        tables = candidates[request], trees.first_children[request], trees.next_siblings[request]
        path = rows[accepted_path(*(t.tolist() for t in (*tables, targets.flatten()[rows])))[:steps]]
        predicts[path] = targets.flatten()[path]
        accepted[request, : len(path)], counts[request] = path, len(path) - 1
    return [predicts.int(), accepted.int(), counts.int()]


def random_drafts(requests: int, topk: int, depth: int, nodes: int) -> tuple[Tensor, Tensor]:
    """`parent_list` and `selected_index` from a beam search over random costs."""
    costs = [torch.rand(requests, topk, dtype=torch.float64)]
    parents, numbered = [torch.full((requests, 1), NO_NODE)], 0
    for _ in range(depth - 1):
        beam_costs, beam = costs[-1].topk(topk, largest=False)
        parents.append(numbered + beam)
        numbered += costs[-1].shape[1]
        costs.append((beam_costs[:, :, None] + 0.01 + torch.rand(requests, topk, topk)).flatten(1))
    cheapest = torch.cat(costs, 1).topk(nodes - 1, largest=False).indices
    return torch.cat(parents, 1), cheapest.sort().values


def _check_trees(device: torch.device, requests: int, topk: int, depth: int, nodes: int) -> None:
    def blank(like: Tensor) -> Tensor:
        return torch.full_like(like, -1, device=device)

    def compare(got: list[Tensor], want: list[Tensor]) -> None:
        torch.testing.assert_close([tensor.cpu() for tensor in got], want, rtol=0, atol=0)

    parent_list, selected = random_drafts(requests, topk, depth, nodes)
    lengths = torch.randint(40, (requests,))
    want_mask, trees = build_trees(parent_list, selected, lengths, topk)
    padded = [torch.nn.functional.pad(tree, (n, 0)).flatten() for tree, n in zip(want_mask, lengths.tolist())]
    full_mask = torch.cat(padded)

    mask = torch.zeros_like(full_mask, device=device)
    built, rebuilt = Trees(*map(blank, trees)), Trees(*map(blank, trees))
    drafts = parent_list.to(device), selected.to(device), lengths.to(device)
    sgl_kernel.build_tree_kernel_efficient(*drafts, mask, *built, topk, depth, nodes, 0)
    sgl_kernel.reconstruct_indices_from_tree_mask(want_mask.to(device), drafts[2], *rebuilt, requests, nodes)
    compare([mask, *built, *rebuilt], [full_mask, *trees, *trees])

    candidates, targets = torch.randint(2, (2, requests, nodes))
    want = verify_trees(candidates, trees, targets, depth + 1)
    predicts, accepted, counts = map(blank, want)
    sgl_kernel.verify_tree_greedy(
        predicts, accepted, counts, candidates.to(device), *built[1:], targets.to(device)
    )
    compare([predicts, accepted, counts], want)


def check(device: torch.device) -> None:
    _check_trees(device, requests=21, topk=4, depth=5, nodes=8)
    _check_trees(device, requests=3, topk=8, depth=5, nodes=70)
