"""What Inductor would get wrong unaided."""

import itertools

import pytest
import torch
import torch._functorch.config
import torch._inductor.config
from torch._inductor.utils import run_and_get_code

import sgl_kernel
from sgl_kernel import kvcacheio


@pytest.fixture(autouse=True)
def _trace_afresh():
    """PyTorch's cache does not know that our Python code has changed."""
    with (
        torch._functorch.config.patch(enable_autograd_cache=False),
        torch._inductor.config.patch(fx_graph_cache=False),
    ):
        yield


def eager_and_compiled(function, make):
    """`make` returns the tensor to compare, and the arguments."""
    results = []
    torch.compiler.reset()
    for version in (function, torch.compile(function)):
        watched, arguments = make()
        version(*arguments)
        results.append(watched)
    return results


def test_a_backup_through_a_table_sees_the_write_before_it(device):
    def store_then_back_up(layer, slots, table, pool):
        layer.add_(1)
        kvcacheio.transfer_kv_all_layer_mla_lf_pf(table, pool, slots, slots, 64, 64, 1)

    def make():
        layer, pool = torch.zeros(2, 4, 16, device=device)[0], torch.zeros(4, 1, 16, device=device)
        table = torch.tensor([layer.data_ptr()], device=device)
        return pool, (layer, torch.tensor([1, 2], device=device), table, pool)

    assert torch.equal(*eager_and_compiled(store_then_back_up, make))


def test_outputs_that_share_an_allocation_keep_what_is_not_written(device):
    def make():
        buffer = torch.arange(100, 132, dtype=torch.int32, device=device)
        tables = [[0, 7, 8]], [[0, 1, 2]], [[1, -1, -1]], [[-1, 2, -1]], [[5, 5, 5]]
        outputs = buffer[:3], buffer[8:10].view(1, 2), buffer[16:17]
        return buffer, (*outputs, *(torch.tensor(table, device=device) for table in tables))

    assert torch.equal(*eager_and_compiled(sgl_kernel.verify_tree_greedy, make))


def test_rope_is_right_on_graph_inputs_that_are_slices_of_one_tensor(device):
    """Inductor would misplace the second of two such inputs if one operator writes both."""
    positions, cache = torch.randint(9, (3,), device=device), torch.randn(9, 64, device=device)
    got = torch.randn(3, 256, device=device)
    want = got.clone()
    torch.compiler.reset()
    compiled = torch.compile(sgl_kernel.rotary_embedding, fullgraph=True)
    for function, qkv in ((compiled, got), (sgl_kernel.rotary_embedding, want)):
        function(positions, qkv[:, :128], qkv[:, 128:192], 64, cache)
    assert torch.equal(got, want)


def rotate_packed(qkv, x):
    query, key, _ = qkv.split([16, 8, 8], -1)
    sgl_kernel.rotary_embedding(torch.arange(len(qkv), device=x.device), query, key, 8, x[:, :8])


def activate_into_columns(rows, x):
    sgl_kernel.silu_and_mul(x[: len(rows), :16], rows[:, 8:16])


def mask_a_clone(rows, x):
    last = rows[-1:].clone()
    sgl_kernel.apply_token_bitmask_inplace_cuda(last, x[:1, :1].view(torch.int32))
    return last


def write_a_view_of_a_clone_of_a_temporary(rows, x):
    tail = (rows + 1)[1:].clone()
    activate_into_columns(tail, x)
    return tail + 1


def keep_the_old_values(rows, x):
    old = rows.clone()
    sgl_kernel.gelu_quick(x[: len(rows)], rows)
    return old + rows


def read_first_and_use_later(rows, x):
    doubled = rows * 2
    activate_into_columns(rows, x)
    return doubled + 1


def write_twice_and_read_between(rows, x):
    rows.add_(1)
    activate_into_columns(rows[1:], x)
    between = rows * 2
    rotate_packed(rows[:2], x)
    return between


WRITERS = [
    rotate_packed,
    activate_into_columns,
    mask_a_clone,
    write_a_view_of_a_clone_of_a_temporary,
    keep_the_old_values,
    read_first_and_use_later,
    write_twice_and_read_between,
]


@pytest.mark.parametrize(
    "writer, how",
    [
        *itertools.product(WRITERS, ["usual", "aot_eager"]),
        *itertools.product(
            [mask_a_clone, write_twice_and_read_between], ["dynamic", "inference", "first form"]
        ),
    ],
)
def test_a_tensor_is_written_wherever_it_starts_in_its_storage(device, writer, how):
    """PyTorch does not trace again for another offset, so one graph must serve them all."""
    torch.compiler.reset()
    compiled = torch.compile(
        writer, fullgraph=True, dynamic=how == "dynamic", backend=how if how == "aot_eager" else "inductor"
    )
    with (
        torch.inference_mode(how == "inference"),
        torch._inductor.config.patch(enable_auto_functionalized_v2=how != "first form"),
    ):
        x = torch.randn(4, 32, device=device)
        for first in (2, 0, 5):
            got = torch.randn(9, 32, device=device)
            want = got.clone()
            results = compiled(got[first : first + 3], x), writer(want[first : first + 3], x)
            torch.testing.assert_close((got, results[0]), (want, results[1]), rtol=0, atol=0)


@pytest.mark.parametrize("are_separate", [False, True], ids=["a layer", "keys and values"])
def test_a_store_into_a_pool_copies_none_of_it(device, are_separate):
    def store(k, v, slots, *caches):
        k_cache, v_cache = caches if are_separate else caches[0]
        torch.ops.sglk.qk_norm_rope_store(None, k, v=v, slots=slots, k_cache=k_cache, v_cache=v_cache)

    k, v = (torch.randn(3, 2, 64, device=device).bfloat16() for _ in "kv")
    pool = torch.zeros(4, 2, 600, 2, 64, dtype=torch.bfloat16, device=device)
    want = pool.clone()
    want[1, 0, 1:4], want[1, 1, 1:4] = k, v
    torch.compiler.reset()
    arguments = k, v, torch.arange(1, 4, device=device), *(pool[1] if are_separate else [pool[1]])
    _, (code,) = run_and_get_code(torch.compile(store, fullgraph=True), *arguments)
    assert torch.equal(pool, want)
    assert "_traced_copy" not in code and "= empty_strided" not in code.partition("def call")[2]


def test_old_values_survive_in_an_input_that_shares_its_storage_with_another(device):
    def store(k, v, slots, k_cache, v_cache):
        old = v_cache.clone()
        torch.ops.sglk.qk_norm_rope_store(None, k, v=v, slots=slots, k_cache=k_cache, v_cache=v_cache)
        v.copy_((old + v_cache)[1:4])

    def make():
        memory = torch.arange(4 * 4 * 64, device=device).remainder(7).view(4, 4, 1, 64).bfloat16()
        return memory, (memory[0, :3], memory[1, :3], torch.arange(1, 4, device=device), *memory[2:])

    assert torch.equal(*eager_and_compiled(store, make))
