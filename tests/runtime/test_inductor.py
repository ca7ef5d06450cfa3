import torch

import sgl_kernel


def test_rope_is_right_on_graph_inputs_that_are_slices_of_one_tensor(device):
    """Inductor before 2.13 misplaces the second of two such inputs if one operator writes both."""
    positions, cache = torch.randint(9, (3,), device=device), torch.randn(9, 64, device=device)
    got = torch.randn(3, 256, device=device)
    want = got.clone()
    torch.compiler.reset()
    compiled = torch.compile(sgl_kernel.rotary_embedding, fullgraph=True)
    for function, qkv in ((compiled, got), (sgl_kernel.rotary_embedding, want)):
        function(positions, qkv[:, :128], qkv[:, 128:192], 64, cache)
    assert torch.equal(got, want)
