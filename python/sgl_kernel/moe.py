"""Mixture-of-experts routing: choosing experts, grouping tokens by expert, and summing the results."""

from torch import Tensor

from sgl_kernel._operators import ops

__all__ = ["moe_align_block_size", "moe_sum", "moe_sum_reduce", "topk_sigmoid", "topk_softmax"]


def moe_align_block_size(
    topk_ids: Tensor,
    num_experts: int,
    block_size: int,
    sorted_token_ids: Tensor,
    experts_ids: Tensor,
    num_tokens_post_pad: Tensor,
    cumsum_buffer: Tensor,
    pad_sorted_token_ids: bool = False,
    ignore_invalid_expert: bool = False,
) -> None:
    """Group the positions in `topk_ids` by expert, so that each run of `block_size` serves one expert.

    `num_experts` counts buckets: pass one more than the model has, since the id -1 takes the first.
    `sorted_token_ids` gets the positions, `experts_ids` each block's expert, and `num_tokens_post_pad` the
    length that the blocks take. `pad_sorted_token_ids` fills unused places with `topk_ids.numel()`, and
    `ignore_invalid_expert` drops the id -1.
    """
    ops.moe_align_block_size.default(
        topk_ids,
        num_experts,
        block_size,
        sorted_token_ids,
        experts_ids,
        num_tokens_post_pad,
        cumsum_buffer,
        pad_sorted_token_ids,
        ignore_invalid_expert,
    )


def topk_softmax(
    topk_weights: Tensor,
    topk_ids: Tensor,
    gating_output: Tensor,
    renormalize: bool = False,
    moe_softcapping: float = 0.0,
    correction_bias: Tensor | None = None,
) -> None:
    """Write each token's highest softmax weights, best first, and their experts.

    Before the softmax, a `moe_softcapping` of `c` turns logits into `c * tanh(x / c)`, and then
    `correction_bias` is added. `renormalize` makes the chosen weights sum to one.
    """
    ops.topk_softmax.default(
        topk_weights, topk_ids, gating_output, renormalize, moe_softcapping, correction_bias
    )


def topk_sigmoid(
    topk_weights: Tensor,
    topk_ids: Tensor,
    gating_output: Tensor,
    renormalize: bool = False,
    correction_bias: Tensor | None = None,
) -> None:
    """Write each token's experts of highest `sigmoid(x) + correction_bias`, best first, and their sigmoids.

    The bias only steers the choice. `renormalize` makes the chosen weights sum to one.
    """
    ops.topk_sigmoid.default(topk_weights, topk_ids, gating_output, renormalize, correction_bias)


def moe_sum_reduce(input_tensor: Tensor, output_tensor: Tensor, routed_scaling_factor: float = 1) -> None:
    """Write `input_tensor.sum(1) * routed_scaling_factor`."""
    ops.moe_sum_reduce.default(input_tensor, output_tensor, routed_scaling_factor)


def moe_sum(input_tensor: Tensor, output_tensor: Tensor) -> None:
    """Write `input_tensor.sum(1)`, for a `[tokens, k, width]` input."""
    ops.moe_sum.default(input_tensor, output_tensor)
