import os
import random
import signal
import tempfile
from pathlib import Path

import pytest
import torch

import sgl_kernel  # noqa: F401  (registers the operators)
from sglk._cases import FAMILY_NAMES, family
from sglk._core.loader import runtime
from support import simulator
from support.devices import gpu_index, posing_as
from support.targets import skip_if_too_new

MARKERS = {
    "big": "production sizes, run on a GPU only",
    "gpu": "needs streams, graphs or concurrency, so is run on a GPU only",
    "simulator": "needs the simulator's hooks, so is not run on a GPU",
    "beyond": "required here, though upstream's sgl_kernel fails it",
    "family": "is of the operator family named, though its file's name does not say so",
    "full": "is slow, so is run only with --full",
    "whole_run": "judges what the other tests launched, so is run last, and only with --whole-run",
}


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="where tensors live: cpu for the simulator, or cuda")
    parser.addoption("--family", action="append", help="only the tests of this operator family")
    parser.addoption("--whole-run", action="store_true", help="fail unless every variant gets launched")
    parser.addoption("--full", action="store_true", help="the slow tests too, and SGLang on every model")


def pytest_configure(config):
    # A shell's background job ignores Ctrl-C, and so would the children that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name, meaning in MARKERS.items():
        config.addinivalue_line("markers", f"{name}: {meaning}")
    if config.getoption("--device") == "cpu":
        os.environ.setdefault("SGLK_SIMULATE", "gfx942")
        os.environ.setdefault("SGLK_SIM_RACES", "1")
    if config.getoption("--whole-run"):
        folder = tempfile.TemporaryDirectory()
        config.add_cleanup(folder.cleanup)
        os.environ["SGLK_SIM_LAUNCH_LOG"] = str(Path(folder.name, "launches"))


def families_of(item):
    """Its file is tests/FAMILY/*, or is named test_FAMILY.py or test_FAMILY_*.py, or it is marked."""
    marked = {marker.args[0] for marker in item.iter_markers("family")}
    return marked or {item.path.parent.name, item.path.stem.split("_")[1]}


def pytest_collection_modifyitems(config, items):
    unwanted = {"big", "gpu"} if config.getoption("--device") == "cpu" else {"simulator"}
    if not config.getoption("--whole-run"):
        unwanted.add("whole_run")
    if not config.getoption("--full"):
        unwanted.add("full")
    families = config.getoption("--family")
    markers = {item: {marker.name for marker in item.iter_markers()} for item in items}

    target = runtime.target_of(gpu_index(torch.device(config.getoption("--device"))))
    absent = {name for name in FAMILY_NAMES if not family(name).runs_on(target)}

    def is_wanted(item):
        own = families_of(item)
        return not (markers[item] & unwanted or own & absent) and (not families or own & set(families))

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = sorted(filter(is_wanted, items), key=lambda item: "whole_run" in markers[item])


@pytest.fixture
def device(request):
    torch.manual_seed(0)
    return torch.device(request.config.getoption("--device"))


@pytest.fixture
def ops():
    return torch.ops.sgl_kernel


@pytest.fixture
def target(request, monkeypatch):
    """Simulates the target given as an indirect parameter, and skips one that the compiler is too old for."""
    monkeypatch.setenv("SGLK_SIMULATE", request.param)
    skip_if_too_new(request.param)
    return request.param


@pytest.fixture(params=[1, 2, 3], ids="seed{}".format)
def seed(request, device):
    """Runs a test with several seeds, for its data and for the simulator's schedule."""
    torch.manual_seed(request.param)
    if device.type == "cpu":
        simulator.set_seed(request.param)
    return request.param


@pytest.fixture
def rng(device, seed):
    """A GPU of one compute unit takes the layouts of a large batch."""
    with posing_as(device, compute_units=1 if seed == 1 else None):
        yield random.Random(seed)


@pytest.fixture
def compile_whole(device):
    torch.compiler.reset()
    backend = "inductor" if device.type == "cuda" else "aot_eager"
    return lambda function: torch.compile(function, fullgraph=True, backend=backend)
