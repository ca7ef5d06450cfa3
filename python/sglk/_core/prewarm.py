"""`sglk.prewarm`. Importing this loads nothing native, so that `sglk info` can report a broken loader."""

import os
from collections.abc import Iterable
from typing import NamedTuple


class Prewarmed(NamedTuple):
    targets: list[str]
    compiled: int
    already_cached: int


def prewarm(
    arch: str | Iterable[str] | None = None,
    *,
    families: str | Iterable[str] = (),
    jobs: int | None = None,
    cache_dir: str | os.PathLike[str] | None = None,
) -> Prewarmed:
    """Compiles every kernel that the cache lacks, in child processes, as `sglk prewarm` does.

    Args:
        arch: Such as "gfx942", "gfx942,gfx950" or "all". By default the visible GPUs, or else the first that
            is set of PYTORCH_ROCM_ARCH, AMDGPU_TARGET and GPU_ARCHS.
        families: Such as "norm,sampling". By default all.
        jobs: How many processes compile. By default one for each CPU, up to 8.
        cache_dir: The one folder to look in and fill. By default, those that a kernel call would use.

    Returns:
        The `targets`, and how many entries were `compiled` and `already_cached`.

    Raises:
        ValueError: A name is misspelt, no architecture could be found, or `jobs` is below 1.
        RuntimeError: The compiler is missing or too old, or an entry could not be compiled or stored.
    """
    from sglk._core.architectures import choose_targets
    from sglk._core.filling import fill_cache, folder_as_typed, wanted_entries

    folder = None if cache_dir is None else folder_as_typed("cache_dir", cache_dir)
    targets = choose_targets(arch)
    return Prewarmed(targets, *fill_cache(wanted_entries(targets, families), folder, jobs))
