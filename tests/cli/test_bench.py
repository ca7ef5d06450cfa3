"""`sglk bench`, with a made-up clock in place of a GPU's. The calls themselves run on the simulator."""

import json
import types

import pytest
import torch

from sglk import __version__
from sglk._bench import constants, timing, tuning, workloads
from sglk._cases import FAMILY_NAMES, family
from sglk._cases._case import Case
from sglk._cli import bench, main
from sglk._core.loader import runtime

pytestmark = pytest.mark.simulator

NORM, ROPE = "norm/fused_add_rmsnorm/1/4096", "rope/1/32/8/128/True"


def usual_clock(launches, samples=15):
    """Says that the norm is twice as fast when one of its constants is doubled."""
    launches[0]()
    return 1.0 if runtime.constants(None)["norm_two_run_width"] > 4096 else 2.0


@pytest.fixture
def run(monkeypatch, capsys):
    call = Case.call
    gpu = types.SimpleNamespace(name="A GPU", gcnArchName="gfx942", major=9, minor=4, multi_processor_count=8)
    monkeypatch.setattr(Case, "call", lambda case, shape, _: call(case, shape, "cpu"))
    monkeypatch.setattr(bench, "choose_gpu", lambda *_: (torch.device("cpu"), ""))
    monkeypatch.setattr(bench, "eager_call_us", lambda: (3.0, 4.0))
    monkeypatch.setattr(timing.Limits, "measure", lambda: timing.Limits(0.5, 1e6, 1e4, 1e8))
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: gpu)
    monkeypatch.setattr(torch.cuda, "current_device", lambda: None)

    def run_bench(*arguments, clock=usual_clock):
        for module in (timing, workloads):
            monkeypatch.setattr(module, "device_us", clock)
        return main(["bench", *arguments]), *capsys.readouterr()

    return run_bench


def test_the_table_says_which_constant_to_change(run):
    before = constants.current_constants()
    status, out, _ = run(f" {NORM.upper()},{ROPE}")
    rows = {line.split()[0]: line.split()[1:] for line in out.splitlines() if line}
    assert status == 0
    assert rows[NORM] == rows[ROPE] == ["2.00", "0.50", "2.00", "4.00", "1.00"]
    width = before["norm_two_run_width"]
    assert f"With norm_two_run_width = {2 * width}, not {width}: {NORM} 2.00x" in out
    assert constants.current_constants() == before


def test_a_workload_that_does_not_fit_is_named_and_the_rest_run(run):
    def clock(launches, samples=15):
        if "rmsnorm" in str(launches[0].func):
            raise torch.OutOfMemoryError
        return 2.0

    status, out, err = run(NORM, ROPE, "--json", clock=clock)
    report = json.loads(out)
    assert status == 0 and NORM in err
    assert report["skipped"] == [NORM]
    assert [(each["workload"], each["us"]) for each in report["workloads"]] == [(ROPE, 2.0)]


def test_the_report_says_what_tuning_chose_and_by_how_much(run, monkeypatch, tmp_path):
    def tuning_clock(launches):
        return 1.0 if "dot_product" in runtime.rehearse(launches[0])[0][0][0] else 3.0

    monkeypatch.setenv("SGLK_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(tuning, "GraphClock", lambda: tuning_clock)
    monkeypatch.setattr(timing, "BEYOND_L2", 0)
    key = runtime.TuningKey(f"{runtime.TUNING_PREFIX}linear.x", runtime.target_of(None), __version__, "A GPU")
    assert key.store('{"method": "staged-16", "doublings": [1, 0], "speed_up": 1.25}')

    report = json.loads(run("skinny/1/128/2048", "--json")[1])
    assert report["workloads"][0]["tuning"] == {
        "problem": "linear plain bfloat16 128x2048 rows 1",
        "rule": "direct-16",
        "method": "dot-4",
        "doublings": [0, 0],
        "speed_up": 3.0,
    }
    assert report["stored_tunings"] == [
        {"problem": "linear.x", "method": "staged-16", "doublings": [1, 0], "speed_up": 1.25}
    ]


def test_a_sweep_finds_a_cliff(run):
    def clock(launches, samples=15):
        return 3.0 if len(launches[0].args[0]) == 17 else 1.0

    status, out, _ = run("--sweeps", "gate/topk_sigmoid/N/16/1", clock=clock)
    assert status == 0 and "3.00x at 17" in out


def test_an_unknown_name_gets_the_near_ones(run):
    status, _, err = run("rmsnrom")
    assert status == 2 and "Did you mean rmsnorm" in err


CASES = [
    case for name in FAMILY_NAMES for case in family(name).cases if case.formulas and not case.reads_on_host
]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.make.__name__)
def test_a_timed_formula_can_be_captured(case):
    """Meta tensors refuse what a graph would: reading on the host, and mixing in CPU tensors."""
    for shape in case.small:
        call = case.call(shape, "meta" if case.is_a_sum else "cpu").copy_to("meta")
        assert case.formulas[call.op](*call.args, *call.for_formula) is None
