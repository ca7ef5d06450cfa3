"""Black-box checks of the thirteen transfer_kv_* operators."""

import contextlib
import mmap

import pytest
import torch

from conformance.routing_support import Guarded, assert_no_pending_error, assert_same, right_or_refused

big, beyond = pytest.mark.big, pytest.mark.beyond

# Name after "transfer_kv_": (source layout, destination layout, scalar arguments before the launch hints).
KERNEL_OPS = {
    "per_layer": ("lf", "lf", "item"),
    "per_layer_mla": ("lf", "lf", "item"),
    "per_layer_pf_lf": ("pf", "lf", "layer item dim"),
    "per_layer_mla_pf_lf": ("pf", "lf", "layer item dim"),
    "per_layer_ph_lf": ("ph", "lf", "layer item dim page heads"),
    "all_layer": ("lf", "lf", "item layers"),
    "all_layer_mla": ("lf", "lf", "item layers"),
    "all_layer_lf_pf": ("lf", "pf", "item dim layers"),
    "all_layer_mla_lf_pf": ("lf", "pf", "item dim layers"),
    "all_layer_lf_ph": ("lf", "ph", "item dim layers page heads"),
}
DIRECT_OPS = {
    "direct": ("lf", "lf"),
    "per_layer_direct_pf_lf": ("pfd", "lf"),
    "all_layer_direct_lf_pf": ("lf", "pfd"),
}


class Pool:
    """Random bytes `items[layer, slot]`, stored in one of the four layouts on the device or the host."""

    def __init__(self, device, host, layout, shape, page=1, heads=1, dtype=torch.bfloat16, shift=0):
        self.device, self.layout, self.page, self.heads = device, layout, page, heads
        self.items = torch.randint(256, shape, dtype=torch.uint8)
        where, pin = "cpu" if host else device, host and device.type == "cuda"
        self.parts = [Guarded(part.shape, torch.uint8, where, part, shift, pin) for part in self.stored()]
        self.tensors = [part.t.view(dtype) for part in self.parts]

    def stored(self):
        layers, slots, item = self.items.shape
        if self.layout == "lf":
            return list(self.items)
        if self.layout == "pf":
            return [self.items.transpose(0, 1)]
        paged = self.items.view(layers, slots // self.page, self.page, self.heads, item // self.heads)
        return [paged.transpose(0, 1) if self.layout == "pfd" else paged.permute(1, 3, 2, 0, 4)]

    def table(self, layers):
        return torch.tensor(
            [t.data_ptr() for t in self.tensors[:layers]], dtype=torch.uint64, device=self.device
        )

    def check(self, what):
        for part, want in zip(self.parts, self.stored()):
            assert_same(part.read(), want, what)


@contextlib.contextmanager
def transfer_stream(device):
    """Runs the body on a stream of its own, as SGLang does, and waits for that stream alone."""
    if device.type != "cuda":
        yield
        return
    torch.cuda.synchronize()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        yield
    stream.synchronize()


def paged_slots(slots, page, pages):
    return (torch.randperm(slots // page)[:pages, None] * page + torch.arange(page)).flatten()


def expect(sources, targets, src_layers, dst_layers, src_slots, dst_slots):
    for source, target in zip(sources, targets):
        target.items[dst_layers, dst_slots] = source.items[src_layers, src_slots]
    for source, target in zip(sources, targets):
        target.check("destination")
        source.check("source")


def check_kernel(
    ops,
    device,
    name,
    *,
    count=21,
    slots=48,
    layers=3,
    spare=0,
    item=192,
    page=4,
    heads=3,
    hints=(2, 16),
    **storage,
):
    """Per-layer operators load the last layer from the host; all-layer operators write back `layers` layers.

    The host pool has more slots than the device pool, and `spare` more layers.
    """
    src_layout, dst_layout, scalars = KERNEL_OPS[name]
    load, halves = name.startswith("per_layer"), 1 if "mla" in name else 2
    host, card = (layers + spare, slots + 2 * page, item), (layers, slots, item)
    src_shape, dst_shape = (host, card) if load else (card, host)
    sources = [Pool(device, load, src_layout, src_shape, page, heads, **storage) for _ in range(halves)]
    targets = [Pool(device, not load, dst_layout, dst_shape, page, heads, **storage) for _ in range(halves)]
    src_slots, dst_slots = torch.randint(src_shape[1], (count,)), torch.randperm(dst_shape[1])[:count]
    moved = slice(layers - 1 if load else 0, layers)

    def argument(pool):
        if pool.layout != "lf":
            return pool.tensors[0]
        return pool.tensors[layers - 1] if load else pool.table(layers)

    values = {
        "item": item,
        "layer": layers - 1,
        "layers": layers,
        "dim": (layers + spare) * item,
        "page": page,
        "heads": heads,
    }
    arguments = [argument(pool) for pair in zip(sources, targets) for pool in pair]
    arguments += [
        src_slots.to(device),
        dst_slots.to(device),
        *(values[key] for key in scalars.split()),
        *hints,
    ]
    with transfer_stream(device):
        getattr(ops, "transfer_kv_" + name)(*arguments)
    expect(sources, targets, moved, moved, src_slots, dst_slots)


@pytest.mark.parametrize("name", KERNEL_OPS)
def test_kernel_transfer(ops, device, name):
    check_kernel(ops, device, name)
    # One workgroup, a host pool with extra layers, and heads that are an odd number of 8-byte words long.
    check_kernel(
        ops, device, name, count=7, slots=12, layers=2, spare=2, item=2 * 584, heads=2, page=3, hints=(1, 2)
    )


@pytest.mark.parametrize("name", ["per_layer_mla", "all_layer_lf_ph"])
def test_kernel_transfer_needs_only_8_byte_alignment(ops, device, name):
    for item, heads in ((8, 1), (96, 2)):
        check_kernel(ops, device, name, item=item, heads=heads, shift=8, dtype=torch.uint8)


@pytest.mark.parametrize(
    "count, hints",
    [(1, (16, 16)), (301, (3, 4)), pytest.param(21, (2, 64), marks=beyond)],
    ids=["one-item", "many-items", "too-many-warps"],
)
def test_launch_hints_do_not_change_the_result(ops, device, count, hints):
    check_kernel(ops, device, "all_layer_mla", count=count, slots=320, layers=2, item=48, hints=hints)


def test_transfer_inside_one_device_pool(ops, device):
    pool, slots = Pool(device, False, "lf", (3, 40, 656)), torch.randperm(40)
    table, placed = pool.table(3), slots.to(device)
    with transfer_stream(device):
        ops.transfer_kv_all_layer_mla(table, table, placed[:15], placed[15:30], 656, 3, 2, 16)
    expect([pool], [pool], slice(None), slice(None), slots[:15], slots[15:30])


def test_kernel_transfer_rejects_bad_arguments(ops, device):
    source, target = (Pool(device, False, "lf", (2, 8, 16)) for _ in range(2))
    slots = torch.arange(4, device=device)
    for dst_slots, layers in ((slots[:3], 2), (slots, 3), (slots.float(), 2)):
        with pytest.raises(RuntimeError):
            ops.transfer_kv_all_layer_mla(
                source.table(2), target.table(2), slots, dst_slots, 16, layers, 2, 16
            )
    target.check("destination")


def test_odd_item_size_is_right_or_refused(ops, device):
    right_or_refused(device, lambda: check_kernel(ops, device, "per_layer_mla", item=132))


@beyond
def test_odd_head_size_is_right_or_refused(ops, device):
    right_or_refused(device, lambda: check_kernel(ops, device, "per_layer_ph_lf", item=16, heads=4))


@beyond
def test_kernel_transfer_of_nothing(ops, device):
    for name in KERNEL_OPS:
        check_kernel(ops, device, name, count=0)
    assert_no_pending_error(device)


@big
@pytest.mark.parametrize(
    "name, layers, item, heads",
    [
        ("all_layer_lf_pf", 32, 2048, 8),
        ("all_layer_lf_ph", 32, 2048, 8),
        ("per_layer_mla_pf_lf", 61, 1152, 1),
    ],
)
def test_kernel_transfer_of_a_model(ops, device, name, layers, item, heads):
    check_kernel(ops, device, name, count=640, slots=768, layers=layers, item=item, heads=heads, page=64)


@big
def test_registered_host_memory(ops, device):
    """SGLang's host pools are mapped and then registered; the tensor argument lies inside the range."""
    pool = torch.frombuffer(mmap.mmap(-1, 2 * 512 * 1152), dtype=torch.uint8).view(2, 512, 1152).random_(256)
    want, card = pool.clone(), torch.zeros(64, 1152, dtype=torch.uint8, device=device)
    slots, rows = torch.randperm(512)[:64], torch.arange(64, device=device)
    assert int(torch.cuda.cudart().cudaHostRegister(pool.data_ptr(), pool.numel(), 0)) == 0
    try:
        ops.transfer_kv_per_layer_mla(pool[1], card, slots.to(device), rows, 1152, 2, 16)
        ops.transfer_kv_per_layer_mla(card, pool[0], rows, slots.to(device), 1152, 2, 16)
        torch.cuda.synchronize()
    finally:
        torch.cuda.cudart().cudaHostUnregister(pool.data_ptr())
    want[0, slots] = want[1, slots]
    assert_same(pool, want, "host pool")


# ---------------------------------------------------------------- direct copies


def check_direct(
    ops,
    device,
    name,
    *,
    halves=2,
    layers=3,
    first=0,
    item=96,
    page=4,
    pages=5,
    load=None,
    slots=None,
    placed=False,
):
    """Copies the device pool's `layers` layers to or from the host layers that start at `first`."""
    src_layout, dst_layout = DIRECT_OPS[name]
    load = src_layout == "pfd" if load is None else load
    host, card = (first + layers + 1, (2 * pages + 3) * page, item), (layers, (pages + 3) * page, item)
    src_shape, dst_shape = (host, card) if load else (card, host)
    sources = [Pool(device, load, src_layout, src_shape, page, 2) for _ in range(halves)]
    targets = [Pool(device, not load, dst_layout, dst_shape, page, 2) for _ in range(halves)]
    slots = slots or [paged_slots(shape[1], page, pages) for shape in (src_shape, dst_shape)]

    def listed(pools):  # all of K, then all of V; a slot is [heads, head_dim]
        layer_first = pools[0].layout == "lf"
        return [
            t.unflatten(1, (2, -1)) if layer_first else t for pool in pools for t in pool.tensors[:layers]
        ]

    indices = [t.to(device) if placed else t for t in slots]
    scalars = (first, page) if src_layout == "pfd" else (page,)
    with transfer_stream(device):
        getattr(ops, "transfer_kv_" + name)(listed(sources), listed(targets), *indices, *scalars)
    expect(sources, targets, slice(first, first + layers), slice(layers), *slots)


@pytest.mark.parametrize("load", [True, False], ids=["load", "write-back"])
def test_direct(ops, device, load):
    check_direct(ops, device, "direct", load=load)
    check_direct(ops, device, "direct", load=load, halves=1, layers=1, page=1, pages=17)


def test_direct_reads_every_index(ops, device):
    slots = [torch.tensor([3, 4, 5, 9, 10, 11, 0, 0]), torch.tensor([7, 8, 12, 13, 14, 2, 1, 30])]
    check_direct(ops, device, "direct", load=True, slots=slots)


def test_direct_honours_row_strides(ops, device):
    source, target = Pool(device, True, "pf", (3, 16, 64)), Pool(device, False, "lf", (3, 16, 64))
    src_slots, dst_slots = paged_slots(16, 4, 3), paged_slots(16, 4, 3)
    with transfer_stream(device):
        ops.transfer_kv_direct(list(source.tensors[0].unbind(1)), target.tensors, src_slots, dst_slots, 4)
    expect([source], [target], slice(None), slice(None), src_slots, dst_slots)


@pytest.mark.parametrize("halves", [1, 2], ids=["mla", "mha"])
def test_direct_page_first_load(ops, device, halves):
    check_direct(ops, device, "per_layer_direct_pf_lf", halves=halves, layers=1, first=2)
    check_direct(ops, device, "per_layer_direct_pf_lf", halves=halves, layers=2, first=1, page=1)


@pytest.mark.parametrize("halves", [1, 2], ids=["mla", "mha"])
def test_direct_page_first_write_back(ops, device, halves):
    check_direct(ops, device, "all_layer_direct_lf_pf", halves=halves)
    check_direct(ops, device, "all_layer_direct_lf_pf", halves=halves, layers=2, page=1, item=132)


@pytest.mark.parametrize("name", DIRECT_OPS)
def test_direct_index_forms(ops, device, name):
    check_direct(ops, device, name, placed=True)
    check_direct(ops, device, name, pages=0)
    for lengths in ((4, 8), (6, 6)):  # unequal; not whole pages
        with pytest.raises(RuntimeError):
            check_direct(ops, device, name, slots=[torch.arange(n) for n in lengths])


@beyond
def test_direct_refuses_slots_outside_the_pool(ops, device):
    source, target = Pool(device, True, "lf", (1, 8, 32)), Pool(device, False, "lf", (1, 8, 32))
    with pytest.raises((RuntimeError, IndexError)), transfer_stream(device):
        ops.transfer_kv_direct(source.tensors, target.tensors, torch.tensor([7, 8]), torch.tensor([2, 3]), 1)


@big
def test_direct_write_back_of_a_model(ops, device):
    check_direct(ops, device, "all_layer_direct_lf_pf", halves=1, layers=61, item=1152, page=64, pages=8)
