"""Whether an error was a refusal, and which kernels a call would launch. The plugin asks both."""

import pytest
import torch

import sgl_kernel
from sglk._core.loader import runtime
from support.scripts import run_script


def test_a_failed_check_is_a_refusal(device):
    x = torch.ones(2, 8, device=device)
    with pytest.raises(RuntimeError, match="weight is") as caught:
        sgl_kernel.rmsnorm(x, torch.ones(9, device=device))
    assert runtime.is_refusal(str(caught.value))
    assert not runtime.is_refusal("out of memory")


@pytest.mark.simulator
def test_a_kernel_that_cannot_be_had_is_no_refusal(tmp_path):
    code = """
        import pytest, torch, sgl_kernel
        from sglk._core.loader import runtime
        with pytest.raises(RuntimeError, match="SGLK_NO_COMPILE") as caught:
            sgl_kernel.rmsnorm(torch.ones(2, 8), torch.ones(8))
        assert not runtime.is_refusal(str(caught.value))
    """
    run_script(code, SGLK_CACHE_DIR=tmp_path, SGLK_NO_COMPILE=1)


def test_a_rehearsal_names_the_kernel_and_writes_nothing(device):
    x, out = torch.ones(2, 16, device=device), torch.zeros(2, 8, device=device)
    ((variant, *_),), _ = runtime.rehearse(lambda: sgl_kernel.silu_and_mul(x, out))
    assert variant == "activate.f32.silu"
    assert not out.any()
    with pytest.raises(RuntimeError, match="out is"):
        runtime.rehearse(lambda: sgl_kernel.silu_and_mul(x, out[:1]))
    assert sgl_kernel.silu_and_mul(x, out).all()
