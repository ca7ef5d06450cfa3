"""Before a hook serves, its kernels are loaded, and run against their formulas on the user's GPU."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.distributed as dist

from sglk_sglang._server import log

HALVES = (torch.bfloat16, torch.float16)
FLOATS = (*HALVES, torch.float32)


@dataclass(eq=False)
class Proof:
    case: str  # of `sglk._cases`, as "family.maker"
    shapes: Callable[[torch.dtype], Sequence[tuple[Any, ...]]]  # none for the case's own small ones
    kernels: Sequence[str]  # patterns for every variant that a call could need. "{}" stands for the dtype.
    dtypes: Sequence[torch.dtype] = FLOATS
    needs_float32: bool = False  # whatever the model's dtype
    verdicts: dict[torch.dtype, bool] = field(default_factory=dict)

    def holds(self, dtype: torch.dtype = torch.float32) -> bool:
        if dtype in self.verdicts:
            return self.verdicts[dtype]
        # The start-up did not cover this dtype. Several ranks could no longer agree on it.
        if (
            dtype not in self.dtypes
            or torch.compiler.is_compiling()
            or torch.cuda.is_current_stream_capturing()
        ):
            return False
        self.verdicts[dtype] = not (dist.is_initialized() and dist.get_world_size() > 1) and self.run(dtype)
        return self.verdicts[dtype]

    def dtypes_for(self, model_dtype: torch.dtype) -> list[torch.dtype]:
        return [
            dtype
            for dtype in self.dtypes
            if dtype == model_dtype or (dtype == torch.float32 and self.needs_float32)
        ]

    def label(self, dtype: torch.dtype) -> str:
        return f"{self.case} in {str(dtype).removeprefix('torch.')}"

    def run(self, dtype: torch.dtype) -> bool:
        try:
            from sglk_sglang._proving import prove

            prove(self.case, self.shapes(dtype), self.kernels, torch.empty(0, dtype=dtype, device="cuda"))
        except Exception as error:
            cause = " ".join(str(error).split())
            log.warning(
                "sglk: the proof of %s failed, so SGLang's own code stays: %s", self.label(dtype), cause
            )
            return False
        return True
