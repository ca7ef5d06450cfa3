"""FP8 quantization of a matrix product's input. The dtype of `output_q` decides the format."""

from torch import Tensor

from sgl_kernel._operators import ops

__all__ = ["sgl_per_token_group_quant_8bit", "sgl_per_token_group_quant_fp8", "sgl_per_token_quant_fp8"]


def sgl_per_token_quant_fp8(input: Tensor, output_q: Tensor, output_s: Tensor) -> None:
    """Quantize each row with a scale of its own, so that `output_q * output_s` approximates `input`."""
    ops.sgl_per_token_quant_fp8.default(input, output_q, output_s)


def sgl_per_token_group_quant_8bit(
    input: Tensor,
    output_q: Tensor,
    output_s: Tensor,
    group_size: int,
    eps: float,
    fp8_min: float,
    fp8_max: float,
    scale_ue8m0: bool = False,
    fuse_silu_and_mul: bool = False,
    masked_m: Tensor | None = None,
    enable_v2: bool | None = None,
) -> None:
    """Quantize each `group_size` columns with the scale `max(eps, max |x|) / fp8_max`.

    `scale_ue8m0` rounds that up to a power of two. `enable_v2` is ignored.
    """
    if fuse_silu_and_mul or masked_m is not None:
        raise NotImplementedError(
            "sgl_per_token_group_quant_8bit: fuse_silu_and_mul and masked_m are not supported, expected "
            "neither. torch.ops.sglk.silu_and_mul_quant_fp8 fuses the activation"
        )
    ops.sgl_per_token_group_quant_8bit.default(
        input, output_q, output_s, group_size, eps, fp8_min, fp8_max, scale_ue8m0
    )


sgl_per_token_group_quant_fp8 = sgl_per_token_group_quant_8bit
