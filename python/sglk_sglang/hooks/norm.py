"""RMS norms. Like SGLang's on ROCm, they leave their arguments alone."""

from collections.abc import Iterator
from typing import Any, ClassVar

import torch
from torch import Tensor

from sglk_sglang._hook import Hook
from sglk_sglang._model import Model
from sglk_sglang._refusal import attempt, expect
from sglk_sglang._seam import Seam
from sglk_sglang._sglang import sglang
from sglk_sglang._trial import Sides, Trial

_OPTIONS = (
    "cast_x_before_out_mul",
    "fp32_residual",
    "override_orig_dtype",
    "variance_size_override",
    "x_pad_to_multiple",
)


def expect_plain_norm(layer: Any, target: str = "srt.layers.layernorm.RMSNorm.forward_native") -> None:
    base = sglang(target.rpartition(".")[0])
    methods = ("forward", "forward_native", "forward_hip")
    expect(
        all(getattr(type(layer), name, None) is getattr(base, name) for name in methods),
        f"{type(layer).__name__} has a formula of its own",
    )
    for option in _OPTIONS:
        expect(not getattr(layer, option, None), f"`{option}` is set")
    expect(Seam(target, layer).original() != layer.forward_native, "the model asks for PyTorch's norm")


def empty_like(x: Tensor) -> Tensor:
    return torch.empty_like(x, memory_format=torch.contiguous_format)


class Norm(Hook):
    title = "RMS norm"
    family = "norm"
    target = "srt.layers.layernorm.RMSNorm.forward_native"
    replaces_aiter = True
    is_gemma: ClassVar[bool] = False

    def __init__(self, layer: Any, model: Model) -> None:
        super().__init__(layer, model)
        expect_plain_norm(layer, self.target)
        expect(layer.weight.dtype == model.dtype, f"its weight is {layer.weight.dtype}")
        self.eps = layer.variance_epsilon if hasattr(layer, "variance_epsilon") else layer.eps

    def key(self) -> object:
        return type(self.layer), self.layer.weight.shape, self.eps

    def run(
        self,
        x: Tensor,
        residual: Tensor | None = None,
        post_residual_addition: Tensor | None = None,
        quant_linear: Any = None,
    ) -> Any:
        out, weight = empty_like(x), self.layer.weight.data
        if residual is None:
            operator = torch.ops.sgl_kernel.gemma_rmsnorm if self.is_gemma else torch.ops.sgl_kernel.rmsnorm
            attempt(operator.default, out, x if x.dim() < 4 else x.contiguous(), weight, self.eps, False)
            return out
        if post_residual_addition is not None:
            residual = residual + post_residual_addition
        total = empty_like(x)
        attempt(torch.ops.sglk.add_rmsnorm.default, out, total, x, residual, weight, self.eps, self.is_gemma)
        return out, total

    def inputs(self, rows: int) -> list[Tensor]:
        """Every other row is so small that epsilon matters."""
        values = self.model.random(3, rows, len(self.layer.weight))
        values[:, 1::2] *= self.eps**0.5
        return list(values)

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        x, residual, addition = self.inputs(rows)
        yield sides.on(x=x)
        yield sides.on(x=x, residual=residual)
        if sides.takes("post_residual_addition"):
            yield sides.on(x=x, residual=residual, post_residual_addition=addition)


class GemmaNorm(Norm):
    title = "Gemma's norm"
    target = "srt.layers.layernorm.GemmaRMSNorm.forward_native"
    replaces_aiter = False
    is_gemma = True


class Gemma3Norm(GemmaNorm):
    title = "Gemma 3's norm"
    target = "srt.layers.layernorm.Gemma3RMSNorm.forward_native"


class Gemma4Norm(Norm):
    """Decode calls it in the routers. On ROCm, SGLang has only PyTorch's code for it."""

    title = "Gemma 4's norm"
    target = "srt.layers.layernorm.Gemma4RMSNorm.forward_native"
    replaces_aiter = False

    @classmethod
    def layers(cls, model: Model) -> list[Any]:
        return [each for each in super().layers(model) if each.with_scale and each.scale_shift == 0]

    def trials(self, sides: Sides, rows: int) -> Iterator[Trial]:
        yield sides.on(x=self.inputs(rows)[0])


HOOKS: list[type[Hook]] = [Norm, GemmaNorm, Gemma3Norm, Gemma4Norm]
