"""A second witness for the simulator's matrix instructions: Triton's code, which real GPUs run."""

import ctypes
import os

import pytest
import torch

from serving.children import in_child
from sglk._core.loader import runtime
from support import simulator

pytestmark = pytest.mark.simulator

SOURCE = """
import triton, triton.language as tl

@triton.jit
def product(a, b, c):
    side, depth = tl.arange(0, 16), tl.arange(0, 32)
    x = tl.load(a + side[:, None] * 32 + depth[None, :])
    y = tl.load(b + side[None, :] * 32 + depth[:, None])
    tl.store(c + side[:, None] * 16 + side[None, :], tl.dot(x, y))
"""


def compile_product(file, target, element):
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    file.write_text(SOURCE)
    made = {"__name__": "product"}
    exec(compile(SOURCE, file, "exec"), made)
    source = ASTSource(made["product"], {"a": f"*{element}", "b": f"*{element}", "c": "*fp32"})
    gpu = GPUTarget("hip", target, runtime.describe_target(target).wave_size)
    kernel = triton.compile(source, gpu, {"num_warps": 1, "matrix_instr_nonkdim": 16})
    assert "v_mfma" in kernel.asm["amdgcn"] or "v_wmma" in kernel.asm["amdgcn"]
    return kernel.asm["hsaco"], kernel.metadata.shared


def launch(code, lds_bytes, *tensors):
    """On the simulator's newest device."""
    wave_size, hip, count = runtime.target_of(None).wave_size, simulator.library(), ctypes.c_int()
    module, function = ctypes.c_void_p(), ctypes.c_void_p()
    hip.hipGetErrorString.restype = ctypes.c_char_p
    scratch = (0, 0)  # Triton adds these
    pointers = [ctypes.c_void_p(address) for address in (*(each.data_ptr() for each in tensors), *scratch)]
    arguments = (ctypes.c_void_p * len(pointers))(*map(ctypes.addressof, pointers))
    for call in (
        lambda: hip.hipGetDeviceCount(ctypes.byref(count)),
        lambda: hip.hipSetDevice(count.value - 1),
        lambda: hip.hipModuleLoadData(ctypes.byref(module), code),
        lambda: hip.hipModuleGetFunction(ctypes.byref(function), module, b"product"),
        lambda: hip.hipModuleLaunchKernel(
            function, 1, 1, 1, wave_size, 1, 1, lds_bytes, None, arguments, None
        ),
        lambda: hip.hipStreamSynchronize(None),
    ):
        status = call()
        assert status == 0, hip.hipGetErrorString(status)


def multiply_on_each(targets, folder):
    wrong = []
    for target in targets:
        os.environ["SGLK_SIMULATE"] = target
        for element, dtype in ("fp16", torch.float16), ("bf16", torch.bfloat16):
            (a, b), c = torch.randint(-9, 10, (2, 16, 32)).to(dtype), torch.zeros(16, 16)
            launch(*compile_product(folder / "product.py", target, element), a, b, c)
            wrong += [(target, element)] * (not torch.equal(c, a.float() @ b.float().T))
    return wrong


def test_tritons_product_is_right_on_the_simulator(tmp_path):
    variables = {"TRITON_INTERPRET": 0, "TRITON_CACHE_DIR": tmp_path}
    targets = ["gfx942", "gfx90a", "gfx950", "gfx1100", "gfx1201"]
    assert in_child(multiply_on_each, targets, tmp_path, variables=variables, fresh=True).result == []
