"""One of several processes on a node, which set an all-reduce up together."""

import pickle
import time
from pathlib import Path
from typing import Any

import torch

from sgl_kernel import allreduce


class Rank:
    """One process. Ranks exchange values through files, which needs neither a network nor RCCL."""

    ANOTHER_FAILED = "another rank failed"

    def __init__(self, index: int, size: int, folder: Path) -> None:
        self.index, self.size, self._folder, self._exchanges = index, size, folder, 0

    def gather(self, value: object) -> list[Any]:
        self._exchanges += 1
        paths = [self._folder / f"{self._exchanges}-{rank}" for rank in range(self.size)]
        unfinished = paths[self.index].with_suffix(".part")
        unfinished.write_bytes(pickle.dumps(value))
        unfinished.rename(paths[self.index])
        while not all(path.exists() for path in paths):
            if (self._folder / "failed").exists():
                raise RuntimeError(self.ANOTHER_FAILED)
            time.sleep(0.002)
        return [pickle.loads(path.read_bytes()) for path in paths]

    def give_up(self) -> None:
        """The others then stop waiting."""
        (self._folder / "failed").touch()

    def share(self, tensor: torch.Tensor) -> tuple[list[bytes], list[int]]:
        return self.gather(bytes(allreduce.get_meta_buffer_ipc_handle(tensor))), [0] * self.size
