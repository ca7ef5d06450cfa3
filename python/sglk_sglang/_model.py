"""What hooks know of the model that they serve, and of its server."""

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import torch
from torch import Tensor

from sglk_sglang._machine import environment, gpu_index, uses_aiter
from sglk_sglang._settings import Settings
from sglk_sglang._sglang import is_a, sglang

Found = TypeVar("Found")


def bucket_of(rows: int) -> int:
    """The power of two whose tuned choice serves that many rows."""
    return 1 << (rows - 1).bit_length()


class Model:
    def __init__(self, runner: Any, settings: Settings) -> None:
        self.runner = runner
        self.settings = settings
        self.arguments = runner.server_args
        self.dtype: torch.dtype = runner.model_config.dtype
        self.gpu_index = gpu_index()
        self.uses_aiter = uses_aiter()
        self.ours_is_faster: dict[Hashable, bool] = {}  # than SGLang, by a hook's name for a kind of call
        self._remembered: dict[Any, Any] = {}

    def remembered(self, survey: Callable[["Model"], Found]) -> Found:
        """For a walk through the whole model, whose result each layer's hook needs."""
        if survey not in self._remembered:
            self._remembered[survey] = survey(self)
        found: Found = self._remembered[survey]
        return found

    @cached_property
    def modules(self) -> list[Any]:
        return list(self.runner.model.modules())

    def modules_of(self, *class_names: str) -> list[Any]:
        return [each for each in self.modules if any(is_a(each, name) for name in class_names)]

    @cached_property
    def fp8(self) -> torch.dtype:
        dtype: torch.dtype = sglang("kernels.ops.quantization.fp8_kernel.fp8_dtype")
        return dtype

    @property
    def is_deterministic(self) -> bool:
        """A trainer may be matching SGLang's own kernels, bit for bit."""
        return bool(
            self.arguments.enable_deterministic_inference
            or self.arguments.rl_on_policy_target
            or environment("SGLANG_ENABLE_DETERMINISTIC_INFERENCE")
        )

    @cached_property
    def has_forward_hooks(self) -> bool:
        """SGLang adds those of `--forward-hooks` later."""
        return bool(self.arguments.forward_hooks) or any(
            each._forward_hooks or each._forward_pre_hooks for each in self.modules
        )

    @property
    def has_lora(self) -> bool:
        return bool(sglang("srt.runtime_context").get_lora().enable_lora)

    @property
    def speculates(self) -> bool:
        return not self.runner.spec_algorithm.is_none()

    @property
    def draft_tokens(self) -> int:
        """That each request brings to a step."""
        return (self.speculates and self.arguments.speculative_num_draft_tokens) or 1

    def batch_sizes(self, most: int, rows_of_request: int = 1) -> list[int]:
        """The powers of two that cover a decode step's rows, up to `most`."""
        rows = self.runner.max_running_requests * rows_of_request
        return [1 << bit for bit in range((min(rows, most) - 1).bit_length() + 1)]

    def random(self, *shape: int, dtype: torch.dtype | None = None) -> Tensor:
        """Normally distributed, and by default of the model's dtype."""
        return torch.randn(shape, dtype=dtype or self.dtype, device="cuda")
