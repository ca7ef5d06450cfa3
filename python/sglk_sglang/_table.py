"""Tells the log what is served in a model, what is left to SGLang, and why."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch.distributed as dist

from sglk_sglang._sglang import log


@dataclass
class Row:
    title: str
    served: int = 0  # layers
    left: list[str] = field(default_factory=list)  # a reason for each of the others, or one for all
    is_loss: bool = False  # it would be served, were SGLang and the GPU as we know them
    remark: str = ""  # in place of all that

    def outcome(self) -> str:
        if self.remark:
            return self.remark
        reasons = "; ".join(dict.fromkeys(" ".join(reason.split()) for reason in self.left))
        if not self.served:
            return f"SGLang: {reasons}"
        return (
            f"sglk, but SGLang for {len(self.left)} of {self.served + len(self.left)}: {reasons}"
            if reasons
            else "sglk"
        )


def report(model_name: str, rows: Sequence[Row]) -> None:
    if dist.is_initialized() and dist.get_rank() > 0 and not any(row.is_loss for row in rows):
        return
    rows = [row for row in rows if row.served or row.left or row.remark]
    width = max(len(row.title) for row in rows)
    log.info(
        "sglk in %s:%s", model_name, "".join(f"\n  {row.title:{width}}  {row.outcome()}" for row in rows)
    )
    if losses := [f"{row.title} ({row.outcome().removeprefix('SGLang: ')})" for row in rows if row.is_loss]:
        log.warning("sglk leaves these to SGLang, which is slower: %s", "; ".join(losses))
