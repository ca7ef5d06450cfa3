"""What the hooks know of the SGLang that they run in."""

import functools
import logging
import pkgutil
from dataclasses import dataclass, field
from typing import Any

import torch

from sglk_sglang._settings import Settings

log = logging.getLogger("sglk")


@functools.cache
def sglang(path: str) -> Any:
    """Imports `sglang.<path>`. Not for a hook's target, which is replaced later."""
    return pkgutil.resolve_name(f"sglang.{path}")


def is_switched_on(variable: str) -> bool:
    return bool(getattr(sglang("srt.environ.envs"), variable).get())


@dataclass
class Server:
    settings: Settings = field(default_factory=Settings)
    uses_aiter: bool = False
    fp8: torch.dtype | None = None

    # These three are known once a model is loaded.
    is_deterministic: bool = False
    compiles: bool = False
    passes_fp8_tuples: bool = False  # a layer's input reaches its matrix product as it was made

    def promises_bits(self) -> bool:
        """A trainer may be matching SGLang's own kernels."""
        if self.is_deterministic or torch.compiler.is_compiling():
            return self.is_deterministic
        return bool(sglang("srt.batch_invariant_ops.is_batch_invariant_mode_enabled")())

    def read_arguments(self, arguments: Any) -> None:
        self.is_deterministic = bool(
            arguments.enable_deterministic_inference
            or arguments.rl_on_policy_target
            or is_switched_on("SGLANG_ENABLE_DETERMINISTIC_INFERENCE")
        )
        self.compiles = bool(arguments.enable_torch_compile)


server = Server()
