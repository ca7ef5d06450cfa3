"""FP8 quantization of a matrix product's input."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from sglk._fp8 import FP8_LIMITS, GROUP
from sglk_sglang._agreement import expect_agreement
from sglk_sglang._hook import Hook
from sglk_sglang._model import Model
from sglk_sglang._refusal import attempt, expect
from sglk_sglang._trial import Sides, Trial

_MODULE = "kernels.ops.quantization.fp8_kernel"


def has_fp8_weights(layer: Any) -> bool:
    """A packed layer has only their empty shells."""
    return any(
        weight.dtype in FP8_LIMITS and weight.numel() > 0 for weight in layer.parameters(recurse=False)
    )


def _parameter(layer: Any, ending: str) -> Tensor | None:
    return next((each for name, each in layer.named_parameters(recurse=False) if name.endswith(ending)), None)


def _has_blocks(layer: Any) -> bool:
    method = getattr(layer, "scheme", None) or layer.quant_method
    return bool(getattr(method, "weight_block_size", None)) or _parameter(layer, "scale_inv") is not None


class _Quantization(Hook):
    family = "quant"
    is_traceable = True

    @classmethod
    def is_called_for(cls, layer: Any) -> bool:
        raise NotImplementedError

    @classmethod
    def layers(cls, model: Model) -> list[Any]:
        products = model.modules_of("LinearBase", "FusedMoE")
        return [each for each in products if has_fp8_weights(each) and cls.is_called_for(each)]

    def __init__(self, layer: Any, model: Model) -> None:
        super().__init__(layer, model)
        self.dtype, self.fp8 = model.dtype, model.fp8
        sizes = ("input_size_per_partition", "input_size", "hidden_size")
        self.width: int = next(getattr(layer, name) for name in sizes if hasattr(layer, name))

    def key(self) -> object:
        return self.width

    def expect_input(self, x: Tensor, scale: Tensor | None = None) -> None:
        """Under torch.compile an operator's refusal would come too late, so this leaves it none."""
        expect(x.dtype == self.dtype, "the input is not of the model's dtype")
        expect(x.is_cuda and x.is_contiguous() and x.numel() > 0, "the input is strided or empty")
        is_one_scale = scale is None or (
            scale.dtype == torch.float32 and scale.numel() == 1 and scale.is_cuda
        )
        expect(is_one_scale, "the scale is not one float32")

    def compare(self, ours: Any, theirs: Any) -> None:
        """SGLang computes some scales in the input's dtype."""
        expect_agreement(ours[1], theirs[1], "the scale", precision=self.dtype)
        expect_agreement(ours[0], theirs[0])


class PerGroup(_Quantization):
    title = "FP8 by groups"
    target = f"{_MODULE}.per_token_group_quant_fp8"

    @classmethod
    def is_called_for(cls, layer: Any) -> bool:
        """Scales for each channel go with one group for each token."""
        scale = _parameter(layer, "weight_scale")
        return _has_blocks(layer) or (scale is not None and scale.numel() > 1)

    def run(
        self,
        x: Tensor,
        group_size: int,
        eps: float = 1e-10,
        column_major_scales: bool = False,
        output_q: Tensor | None = None,
        output_s: Tensor | None = None,
    ) -> Any:
        self.expect_input(x)
        expect(eps >= 1e-30 and x.shape[-1] % group_size == 0, "`eps` or `group_size` is unusual")
        expect(x.dim() == 2 or not column_major_scales, "scales by columns are not of a matrix")
        groups = x.shape[-1] // group_size
        if output_q is None:
            output_q = torch.empty_like(x, dtype=self.fp8)
        if output_s is None and column_major_scales:
            output_s = x.new_empty((groups, len(x)), dtype=torch.float32).t()
        elif output_s is None:
            output_s = x.new_empty((*x.shape[:-1], groups), dtype=torch.float32)
        limit, operator = FP8_LIMITS[output_q.dtype], torch.ops.sgl_kernel.sgl_per_token_group_quant_8bit
        attempt(operator.default, x, output_q, output_s, group_size, eps, -limit, limit, False)
        return output_q, output_s

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        x, group = self.model.random(rows, self.width), GROUP if _has_blocks(self.layer) else self.width
        yield replace(sides.on(x=x, group_size=group), compare=self.compare)


class PerTensorOrToken(_Quantization):
    title = "FP8 by tensor or token"
    target = f"{_MODULE}.scaled_fp8_quant"
    replaces_aiter = True

    @classmethod
    def is_called_for(cls, layer: Any) -> bool:
        return not _has_blocks(layer)

    def run(
        self,
        input: Tensor,
        scale: Tensor | None = None,
        num_token_padding: int | None = None,
        use_per_token_if_dynamic: bool = False,
    ) -> Any:
        self.expect_input(input, scale)
        expect(input.dim() == 2, "the input is not a matrix")
        rows = max(len(input), num_token_padding or 0)
        codes = input.new_empty((rows, input.shape[1]), dtype=self.fp8)
        if scale is not None:
            attempt(torch.ops.sglk.per_tensor_quant_fp8.default, codes[: len(input)], input, None, scale)
        elif use_per_token_if_dynamic:
            scale = input.new_empty((rows, 1), dtype=torch.float32)
            attempt(torch.ops.sgl_kernel.sgl_per_token_quant_fp8.default, input, codes, scale)
        else:
            scale = input.new_empty((1,), dtype=torch.float32)
            attempt(torch.ops.sglk.per_tensor_quant_fp8.default, codes[: len(input)], input, scale, None)
        return codes, scale

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        x, scale = self.model.random(rows, self.width), torch.full((1,), 0.005, device="cuda")
        for options in {}, {"use_per_token_if_dynamic": True}, {"scale": scale}:
            yield replace(sides.on(input=x, **options), compare=self.compare)


class Static(_Quantization):
    title = "FP8 by a static scale"
    target = f"{_MODULE}.static_quant_fp8"

    @classmethod
    def is_called_for(cls, layer: Any) -> bool:
        return getattr(layer, "input_scale", None) is not None

    def run(self, x: Tensor, x_s: Tensor) -> Any:
        self.expect_input(x, x_s)
        codes = torch.empty_like(x, dtype=self.fp8)
        attempt(torch.ops.sglk.per_tensor_quant_fp8.default, codes, x, None, x_s)
        return codes, x_s

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        """Values that FP8 holds exactly or clamps, since Triton's rounding to it differs between targets."""
        x = (4 * self.model.random(rows, self.width)).to(self.fp8).to(self.dtype)
        yield sides.on(x=x, x_s=torch.full((1,), 2.0**-6, device="cuda"))


HOOKS: list[type[Hook]] = [PerGroup, PerTensorOrToken, Static]
