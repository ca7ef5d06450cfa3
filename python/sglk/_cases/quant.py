import torch
from torch import Tensor

from sglk._cases._case import BF16, F16, F32, SIZE, Call, Case, Code, Family, ladder, size
from sglk._cases._fp8 import SCALE_FLOOR, quantize, scales_for
from sglk._cases.norm import TILE_WIDTHS
from sglk._fp8 import FNUZ, FP8_LIMITS, GROUP, OCP


def _per_token(input: Tensor, codes: Tensor, scales: Tensor, *_: object) -> None:
    quantize(codes, input, scales, None)


def quant(mode: str, tokens: int, width: int, dtype: torch.dtype = BF16, fp8: torch.dtype = OCP) -> Call:
    input, codes = torch.randn(tokens, width, dtype=dtype), torch.empty(tokens, width, dtype=fp8)
    scales, static_scale = scales_for(mode, tokens, width)
    least, limit = size(input, codes, scales), FP8_LIMITS[fp8]
    if mode == "token":
        return Call("sgl_per_token_quant_fp8", (input, codes, scales), least)
    if mode == "group":
        args = (input, codes, scales, GROUP, SCALE_FLOOR, -limit, limit, False)
        return Call("sgl_per_token_group_quant_8bit", args, least)
    return Call("sglk::per_tensor_quant_fp8", (codes, input, scales, static_scale), least)


FAMILY = Family(
    "FP8 quantization",
    [
        Case(
            quant,
            {
                "sgl_per_token_quant_fp8": _per_token,
                "sgl_per_token_group_quant_8bit": _per_token,
                "sglk::per_tensor_quant_fp8": quantize,
            },
            small=[
                *(
                    (mode, 5, 512, BF16, fp8)
                    for mode in ("token", "group", "tensor", "static")
                    for fp8 in (OCP, FNUZ)
                ),
                *(("token", 2, width, dtype) for dtype in (BF16, F16, F32) for width in TILE_WIDTHS),
                *(("tensor", 3, width, dtype) for dtype in (BF16, F16, F32) for width in (128, 77)),
                *(("tensor", 17, 4096, dtype) for dtype in (BF16, F16, F32)),  # takes two launches
                ("tensor", 0, 128),
            ],
            workloads=[
                ("token", 16, 14336),
                ("token", 8192, 4096),
                ("group", 128, 7168),
                ("group", 8192, 7168),
                ("static", 8192, 4096),
                ("tensor", 16, 4096),
                ("tensor", 4096, 8192),
            ],
            sweeps=[
                (("token", SIZE, 4096, F16), ladder(1, 81920)),
                (("token", 4096, SIZE), ladder(64, 143360)),
                (("token", 16, SIZE, F16), ladder(64, 143360)),
                (("group", SIZE, 7168), ladder(1, 81920)),
                (("tensor", SIZE, 8192, F16), ladder(1, 40960)),
                (("static", 8192, SIZE), ladder(64, 40960)),
            ],
            constants=["quant_few_threads_per_cu", "maxima_blocks_per_cu"],
            counted=[
                ("token", 1, 14336),
                ("group", 1, 7168),
                ("static", 1, 4096),
                ("tensor", 16, 4096),
                ("group", 256, 7168),
            ],
        )
    ],
    kernels={
        "quantize_rows.*.aligned*": Code.VECTOR_LOADS | Code.DPP_ONLY,
        "quantize_rows.*": Code.DPP_ONLY,
        "quantize_spread_rows.*": Code.VECTOR_LOADS | Code.DPP_ONLY,
        "partial_maxima.*.aligned": Code.VECTOR_LOADS,
        "partial_maxima.*": Code.ANY,
        "store_floor_scale": Code.ANY,
    },
)
