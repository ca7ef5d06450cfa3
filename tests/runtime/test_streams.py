import pytest
import torch

import sgl_kernel
from support.scripts import run_script

pytestmark = pytest.mark.gpu


def test_a_first_call_may_come_during_graph_capture(tmp_path):
    script = """
        import torch, sgl_kernel
        x, graph = torch.zeros(4, 64, device="cuda"), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            out = sgl_kernel.gelu_quick(x)
        x.normal_()
        graph.replay()
        torch.testing.assert_close(out, x * torch.sigmoid(1.702 * x))
    """
    assert "sglk: compiled" in run_script(script, SGLK_CACHE_DIR=tmp_path, SGLK_LOG=1).stderr


def test_a_call_is_ordered_on_the_current_side_stream(device):
    x, side = torch.zeros(4, 64, device=device), torch.cuda.Stream()
    out = sgl_kernel.gelu_quick(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        torch.cuda._sleep(50_000_000)  # on any other stream, the kernel would run before the fill
        x.fill_(100)
        sgl_kernel.gelu_quick(x, out)
    torch.cuda.synchronize()
    assert (out == 100).all()


def test_a_tensor_left_on_the_cpu_is_named(device):
    with pytest.raises(RuntimeError, match="gelu_quick: out is on the CPU, expected cuda:0 like input"):
        sgl_kernel.gelu_quick(torch.zeros(4, device=device), torch.zeros(4))
