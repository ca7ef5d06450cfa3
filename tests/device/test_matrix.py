"""The simulator's matrix instructions against AMD's tables, and the tile that is built on them."""

import csv
from pathlib import Path

import pytest
import torch

from sglk._core.loader import runtime
from support import simulator
from support.checks import BF16, F16, case_id
from support.devices import gpu_index, run_probe

_TABLE = Path(__file__).with_name("matrix-layouts.csv").read_text().splitlines()
LAYOUTS = list(csv.DictReader(line for line in _TABLE if not line.startswith("#")))


def places(layout, matrix):
    return torch.tensor([list(map(int, lane.split())) for lane in layout[matrix].split(";")])


def multiply(layout, a, b, c, condition="true"):
    """Each argument has a row for each lane."""
    builtin, is_bf16 = layout["builtin"], "bf16" in layout["builtin"]
    element = "_Float16" if not is_bf16 else "__bf16" if layout["depth"] == "32" else "short"
    halves = torch.cat([a, b]).to(BF16 if is_bf16 else F16)
    body = f"""
        using Input = {element} __attribute__((ext_vector_type({a.shape[1]})));
        using Sums = float __attribute__((ext_vector_type({c.shape[1]})));
        const Input a = ((Input*)in)[i], b = ((Input*)in)[kWaveSize + i];
        Sums& sums = ((Sums*)out)[i];
        if ({condition}) sums = __builtin_amdgcn_{builtin}(a, b, sums{", 0, 0, 0" * ("mfma" in builtin)});"""
    return run_probe("common/block.h", body, halves, c.float().clone(), len(c))


def random_operands(layout):
    depth = int(layout["depth"])
    matrices = [torch.randint(-9, 10, shape) for shape in [(16, depth), (depth, 16), (16, 16)]]
    return matrices, [each.flatten()[places(layout, name)] for each, name in zip(matrices, "ABD")]


def for_layouts(layouts):
    cases = [pytest.param(each["target"], each, id=f"{each['target']}-{each['builtin']}") for each in layouts]
    return lambda test: pytest.mark.simulator(
        pytest.mark.parametrize("target, layout", cases, indirect=["target"])(test)
    )


@for_layouts(LAYOUTS)
def test_every_entry_is_where_amd_says(device, target, layout):
    (a, b, c), lanes = random_operands(layout)
    assert torch.equal(multiply(layout, *lanes), (a @ b + c).flatten()[places(layout, "D")].float())


@for_layouts(LAYOUTS[::2])
def test_inactive_lanes_are_refused(device, target, layout):
    with pytest.raises(RuntimeError, match="a matrix instruction has inactive lanes"):
        multiply(layout, *random_operands(layout)[1], condition="i != 5")


@for_layouts(each for each in LAYOUTS if each["target"] == "gfx1100")
@pytest.mark.parametrize("operand", [0, 1])
def test_unequal_halves_are_refused(device, target, layout, operand):
    _, lanes = random_operands(layout)
    lanes[operand][21, 3] += 1
    with pytest.raises(RuntimeError, match="do not repeat lanes 0 to 15"):
        multiply(layout, *lanes)


@for_layouts(each for each in LAYOUTS if "_f16" in each["builtin"] or "16f16" in each["builtin"])
def test_only_gfx90a_flushes_float16_subnormals(device, target, layout):
    a, b, c = (torch.ones_like(each) for each in random_operands(layout)[1])
    with simulator.flushing_subnormals():
        got = multiply(layout, a * 2.0**-20, b, 0 * c)
    assert got.unique().tolist() == [0 if target == "gfx90a" else int(layout["depth"]) * 2.0**-20]


@pytest.mark.parametrize("dtype", [BF16, F16], ids=case_id)
def test_the_tile_multiplies_x_by_y_transposed(device, dtype):
    target = runtime.target_of(gpu_index(device))
    if not target.has_matrix_unit:
        assert not [each for each in runtime.catalogue(target.name) if each.name.startswith("matrix_product")]
        return
    x, y = both = torch.randint(-9, 10, (2, 16, 32)).to(dtype)
    body = f"""
        const auto operand = [&](int which) {{
          return tile::to_operand(tile::generate<tile::kFragmentRuns>([&](int r) {{
            return ((tile::Run*)in)[(which * 16 + tile::fragment_row(r)) * 4 + tile::fragment_quarter(r)];
          }}));
        }};
        using T = {"F16" if dtype == F16 else "BF16"};
        const auto sums = tile::multiply<T>(operand(0), operand(1), tile::Sums<>{{}});
        for (int e = 0; e < tile::kSums; ++e)
          ((float*)out)[tile::fragment_row(tile::own_x_of_sum(e)) * 16 + tile::y_of_sum(e)] = sums[e];"""
    got = run_probe(
        "common/tile.h", body, both.to(device), torch.zeros(16, 16, device=device), target.wave_size
    )
    assert torch.equal(got, x.float() @ y.float().T)
