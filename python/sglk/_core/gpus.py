"""The GPUs that a serving process would see. Looking starts a GPU runtime, so do it in a child process."""

from typing import NamedTuple

from sglk._core.loader import runtime
from sglk._core.torch_install import torch_versions


class Gpu(NamedTuple):
    product: str
    architecture: str
    target: str
    compute_units: int | None
    wave_size: int
    lds_bytes: int
    topk_lds_bytes: int
    fp8_format: str


def uses_amd() -> bool:
    """False only for the NVIDIA stand-in: a CUDA build of PyTorch, with nothing asking for HIP."""
    asks_for_hip = any(runtime.environment_text(name) for name in ("SGLK_SIMULATE", "SGLK_HIP_LIBRARY"))
    return asks_for_hip or "cuda" not in torch_versions()


def simulated_gpu() -> Gpu | None:
    name = runtime.environment_text("SGLK_SIMULATE")
    if not name:
        return None
    try:
        return _gpu("simulator", name, None, runtime.describe_target(name))
    except RuntimeError as error:
        raise RuntimeError(f"SGLK_SIMULATE: {error}") from None


def real_gpus() -> tuple[str, list[Gpu]]:
    """The GPU runtime's library, and the GPUs that it sees."""
    library, gpus = runtime.gpus(uses_amd())
    return str(library), [_gpu(*gpu) for gpu in gpus]


def _gpu(product: str, architecture: str, compute_units: int | None, target: runtime.Target) -> Gpu:
    return Gpu(
        product=product,
        architecture=architecture,
        target=target.name,
        compute_units=compute_units,
        wave_size=target.wave_size,
        lds_bytes=target.lds_bytes,
        topk_lds_bytes=target.topk_lds_bytes,
        fp8_format=target.fp8_format,
    )
