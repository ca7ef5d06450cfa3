"""A linear layer with a packed weight."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sglk._cases.linear import dequantized
from sglk._tuning.clock import rotation
from sglk._tuning.problem import Launches, Workload
from sglk_sglang._agreement import expect_agreement
from sglk_sglang._model import Model
from sglk_sglang._refusal import attempt
from sglk_sglang._trial import Comparison
from sglk_sglang.packing.layouts import Matrix
from sglk_sglang.packing.slices import TILE, pack, pack_plain

_JUDGED_OUTPUTS = 256  # at each end
_MOST_TUNED_ROWS, _PREFILL_ROWS = 256, 512


class PackedLinear:
    """It becomes the layer's `quant_method`, so that SGLang's shortcuts for the old one no longer apply."""

    def __init__(self, layer: Any, matrix: Matrix, model: Model) -> None:
        """Raises `Refusal` if `pack_weight` does not take it."""
        self.layer, self._model = layer, model
        self.quant_config = getattr(layer.quant_method, "quant_config", None)
        self._outputs, self._order, self._read = matrix.outputs, matrix.input_order, matrix.read
        codes, *_ = sample = matrix.read(slice(0, min(TILE, matrix.outputs)))
        self._inputs = codes.shape[1] * (2 if codes.dtype == torch.uint8 else 1)
        self.key = self._outputs, pack_plain(sample).shape, codes.dtype, self._order is None

    def pack(self) -> None:
        self._weight = pack(self._read, self._outputs, TILE)

    def unpack(self) -> None:
        del self._weight

    def take_over(self) -> None:
        del self._read
        for name, parameter in self.layer.named_parameters(recurse=False):
            if name != "bias":
                parameter.data = parameter.new_empty(0)
        self.layer.quant_method, self.layer.scheme = self, None

    def process_weights_after_loading(self, _layer: Any) -> None:
        pass

    def _rows_of(self, x: Tensor) -> Tensor:
        rows = x.reshape(-1, x.shape[-1]).to(self._model.dtype)
        return rows.contiguous() if self._order is None else rows.index_select(1, self._order)

    def apply_and_gate(self, x: Tensor) -> Tensor:
        """Raises `Refusal` if the operator does."""
        out = x.new_empty(*x.shape[:-1], self._outputs // 2)
        attempt(
            torch.ops.sglk.linear_silu_and_mul.default,
            out.flatten(0, -2),
            self._rows_of(x),
            self._weight,
            None,
        )
        return out

    def apply(self, layer: Any, x: Tensor, bias: Tensor | None = None) -> Tensor:
        rows, padding = self._rows_of(x), -self._outputs % TILE
        if padding and bias is not None:
            bias = torch.nn.functional.pad(bias, (0, padding))
        out = rows.new_empty(rows.shape[0], self._outputs + padding)
        torch.ops.sglk.linear.default(out, rows, self._weight, bias)
        out = out[:, : self._outputs].contiguous() if padding else out
        return out.view(*x.shape[:-1], self._outputs).to(x.dtype)

    def trials(self, rows: int) -> Iterator[Comparison]:
        x, bias = self._model.random(rows, self._inputs), self._model.random(self._outputs) / 8
        last = max(self._outputs - _JUDGED_OUTPUTS, 0) // TILE * TILE
        ends = slice(0, min(_JUDGED_OUTPUTS, self._outputs)), slice(last, self._outputs)

        def by_formula() -> Tensor:
            inputs = (x if self._order is None else x[:, self._order]).float()
            return torch.cat([inputs @ dequantized(*self._read(end)).T + bias[end] for end in ends], 1).to(
                x.dtype
            )

        def ours() -> Tensor:
            out = self.apply(self.layer, x, bias)
            return torch.cat([out[:, end] for end in ends], 1)

        yield Comparison(by_formula, ours, compare=partial(expect_agreement, judge="the formula"))

    def workloads(self, alike: Sequence["PackedLinear"]) -> Iterator[tuple[int, Workload]]:
        layers = [alike[index] for index in rotation(len(alike), self._weight.nbytes)]

        def draw(rows: int) -> Launches:
            x = self._model.random(rows, self._inputs)
            return Launches([partial(each.apply, each.layer, x) for each in layers])

        for rows in (*self._model.batch_sizes(_MOST_TUNED_ROWS, self._model.draft_tokens), _PREFILL_ROWS):
            yield rows, Workload(partial(draw, rows))
