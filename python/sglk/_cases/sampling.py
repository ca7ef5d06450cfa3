import torch
from torch import Tensor

from sglk._cases._case import BF16, F16, F32, I32, SIZE, Call, Case, Code, Family, ladder, size

# The top-k, top-p and min-p of each kind of request.
_FILTERS: dict[str, tuple[int | None, float | None, float | None]] = {
    "k20_p0.95": (20, 0.95, None),
    "k64_p0.95": (64, 0.95, None),
    "p0.9": (None, 0.9, None),
    "min_p0.05": (None, None, 0.05),
    "unfiltered": (None, None, None),
    "greedy": (1, None, None),
}
KINDS_OF_ROW = ("peaked", "flat", "uniform", "equal", "heavy_tailed", "masked")


def logits_of(kind: str, rows: int, vocabulary: int) -> Tensor:
    """Top-p of 0.9 keeps dozens of a peaked row's tokens, and a quarter of a flat one's."""
    if kind == "uniform":
        return torch.rand(rows, vocabulary)
    if kind == "heavy_tailed":  # Zipf's law
        return -(1 + vocabulary * torch.rand(rows, vocabulary)).log()
    spread = {"peaked": 6, "flat": 2, "equal": 0, "masked": 2}[kind]
    logits = (spread * torch.randn(rows, vocabulary)).to(BF16).float()
    return logits.masked_fill(torch.rand(rows, vocabulary) > 0.02, -torch.inf) if kind == "masked" else logits


def _wide(tensor: Tensor) -> Tensor:
    """Checks run on the CPU, and need the digits. What gets timed does not."""
    return tensor.float() if tensor.is_cuda else tensor.double()


def _draw(
    tokens: Tensor,
    weights: Tensor,
    uniform: Tensor,
    top_k: Tensor | None,
    top_p: Tensor | None,
    min_p: Tensor | None,
) -> None:
    weights = _wide(weights)
    if top_k is not None or top_p is not None:
        ordered, order = weights.sort(descending=True, stable=True)
        passes = torch.ones_like(ordered, dtype=torch.bool)
        if top_k is not None:
            passes &= torch.arange(ordered.shape[1], device=ordered.device) < top_k[:, None]
        if top_p is not None:
            passes &= ordered.cumsum(1) - ordered <= top_p[:, None] * ordered.sum(1, keepdim=True)
        weights = weights.scatter(1, order, ordered * passes)
    if min_p is not None:
        weights = weights * (weights >= min_p[:, None] * weights.amax(1, keepdim=True))
    running = weights.cumsum(1)
    tokens.copy_((running <= uniform[:, None] * running[:, -1:]).sum(1))


def _draw_from_logits(
    tokens: Tensor, logits: Tensor, temperature: Tensor, uniform: Tensor, *filters: Tensor | None
) -> None:
    _draw(tokens, (_wide(logits) / temperature[:, None]).softmax(1), uniform, *filters)


def sample(
    filters: str, rows: int, vocabulary: int, kind: str = "peaked", source: torch.dtype | str = F32
) -> Call:
    """`source` is the dtype of the logits, or "probs"."""
    tokens, logits = torch.empty(rows, dtype=I32), logits_of(kind, rows, vocabulary)
    settings = [
        None if value is None else torch.full((rows,), value, dtype=dtype)
        for value, dtype in zip(_FILTERS[filters], (I32, F32, F32))
    ]
    if isinstance(source, str):
        return Call(
            "sglk::sample_from_probs", (tokens, logits.softmax(1), torch.rand(rows), *settings), size(logits)
        )
    logits = logits.to(source)
    return Call(
        "sglk::sample_from_logits",
        (tokens, logits, torch.ones(rows), torch.rand(rows), *settings),
        size(logits),
    )


def _keep_from(probs: Tensor, out: Tensor, ordered: Tensor, last: Tensor) -> None:
    kept = _wide(probs) * (probs >= ordered.gather(1, last.long().clamp(max=probs.shape[1] - 1)))
    out.copy_(kept / kept.sum(1, keepdim=True))


def _top_k_formula(probs: Tensor, out: Tensor, top_k: Tensor, _: int) -> None:
    _keep_from(probs, out, probs.sort(descending=True).values, top_k[:, None] - 1)


def _top_p_formula(probs: Tensor, out: Tensor, top_p: Tensor, _: float) -> None:
    ordered = probs.sort(descending=True).values
    running = _wide(ordered).cumsum(1)
    _keep_from(probs, out, ordered, (running < top_p[:, None] * running[:, -1:]).sum(1, keepdim=True))


def renorm(by: str, rows: int, vocabulary: int, kind: str = "peaked") -> Call:
    probs = logits_of(kind, rows, vocabulary).softmax(1)
    setting = torch.full((rows,), 20, dtype=I32) if by == "top_k" else torch.full((rows,), 0.9)
    args = (probs, torch.empty_like(probs), setting, 0 if by == "top_k" else 0.0)
    return Call(f"{by}_renorm_probs", args, 2 * size(probs))


FAMILY = Family(
    "Sampling",
    [
        Case(
            sample,
            {"sglk::sample_from_logits": _draw_from_logits, "sglk::sample_from_probs": _draw},
            # Among few tokens, a random draw is most unlikely to fall within rounding of a boundary.
            small=[
                *(("k20_p0.95", 3, 1000, "peaked", source) for source in (F32, BF16, F16, "probs")),
                *((filters, 2, 3001) for filters in ("p0.9", "min_p0.05", "unfiltered", "greedy")),
                ("k64_p0.95", 2, 9000, "equal"),
            ],
            workloads=[
                *(("k20_p0.95", rows, 151936) for rows in (1, 16, 128)),
                *(("p0.9", rows, 128256) for rows in (1, 16, 128)),
                ("p0.9", 16, 128256, "flat"),
                ("k64_p0.95", 16, 262144, "peaked", "probs"),
                ("min_p0.05", 16, 129280),
                *(("unfiltered", rows, 129280) for rows in (16, 256)),
                ("greedy", 16, 151936),
                *(("p0.9", 16, 128256, kind) for kind in KINDS_OF_ROW[2:]),
            ],
            sweeps=[
                (("k20_p0.95", SIZE, 151936), ladder(1, 4096)),
                (("p0.9", SIZE, 128256, "flat"), ladder(1, 4096)),
                (("p0.9", 16, SIZE, "peaked", F16), ladder(1024, 1 << 22)),
                (("p0.9", 16, SIZE, "uniform"), ladder(1024, 1 << 22)),
            ],
            constants=["sampling_blocks_per_cu"],
            counted=[("k20_p0.95", 1, 151936), ("p0.9", 16, 128256), ("p0.9", 4, 128256, "flat")],
        ),
        Case(
            renorm,
            {"top_k_renorm_probs": _top_k_formula, "top_p_renorm_probs": _top_p_formula},
            small=[("top_k", 3, 1000), ("top_p", 2, 3001)],
            workloads=[("top_k", 64, 151936), ("top_p", 64, 128256)],
            sweeps=[(("top_p", SIZE, 128256), ladder(1, 4096))],
            constants=["sampling_blocks_per_cu"],
            counted=[("top_p", 4, 128256)],
        ),
    ],
    kernels={
        "summarize_segments.*": Code.VECTOR_LOADS | Code.DPP_ONLY,
        "sample_*_rows.*": Code.VECTOR_LOADS,
        "write_renormalized": Code.STREAMING,
    },
)
