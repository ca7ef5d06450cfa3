"""Tuning, with a made-up clock. The calls themselves run on the simulator."""

import itertools
import json
import random
from functools import partial

import pytest
import torch

from sglk import ops
from sglk._cli import main
from sglk._core.loader import runtime
from sglk._tuning import session
from sglk._tuning.problem import RIVAL, Choice, Launches, Problem, Way, Workload
from sglk._tuning.store import Store
from support.checks import BF16, assert_same_bits
from support.contracts.linear import Weight

pytestmark = pytest.mark.simulator

STORE = Store("A GPU")


def kernel_of(launches):
    """SGLang's code launches none of ours."""
    planned, _ = runtime.rehearse(launches[0])
    return planned[0][0].split(".")[0] if planned else RIVAL


def favouring(kernel, time=5.0):
    return lambda launches: time if kernel_of(launches) == kernel else 10.0


def never_read(_):
    raise AssertionError("something was timed")


class Layer:
    def __init__(self):
        self.weight = Weight("int4", 128, BF16, 32, 2048)
        self.packed, self.x = self.weight.pack("cpu"), torch.randn(5, 2048).to(BF16)
        self.spoil, self.rival, self.ours_serves = lambda result, _: result, None, None

    def multiply(self, x):
        launch = partial(ops.linear, x, self.packed)
        return self.spoil(launch(), launch)

    def draw(self):
        x = torch.randn_like(self.x)
        return Launches([partial(self.multiply, x)], [partial(self.rival, x)] if self.rival else [])

    def start(self, clock, store=STORE, rule_is_rival=False):
        """As a server does."""
        self.problem = Problem(
            Workload(self.draw, rule_is_rival, partial(setattr, self, "ours_serves")), None
        )
        outcome = session.choose([self.problem], store, lambda: clock)
        self.problem.bind(outcome.choices.get(self.problem.name, Choice(self.problem.rule)).way)
        return outcome

    @property
    def kernel(self):
        return kernel_of([partial(ops.linear, self.x, self.packed)])


@pytest.fixture
def folder(monkeypatch, tmp_path):
    monkeypatch.setenv("SGLK_CACHE_DIR", str(tmp_path))
    return tmp_path


@pytest.fixture
def layer(device, folder):
    made = Layer()
    yield made
    made.problem.bind(made.problem.rule)


def entries(folder):
    return list(folder.glob(f"*.{runtime.TUNING_PREFIX}*.sglk"))


def test_the_winner_is_bound_and_a_restart_times_nothing(layer):
    by_rule = layer.multiply(layer.x)
    (choice,) = layer.start(favouring("staged_product")).choices.values()
    assert (layer.kernel, choice.speed_up) == ("staged_product", 2.0)
    tuned = layer.multiply(layer.x)
    torch.testing.assert_close(tuned, by_rule, atol=0.02, rtol=0.01)

    assert layer.start(never_read).timed == 0
    assert layer.kernel == "staged_product"
    assert_same_bits(layer.multiply(layer.x), tuned)


def test_the_search_climbs_to_the_best_size(layer):
    def clock(launches):
        ((name, _, threads), *_), _ = runtime.rehearse(launches[0])
        return 5.0 + abs(threads - 128) / 64 if name.startswith("matrix_product") else 50.0

    layer.start(clock)
    assert runtime.rehearse(partial(layer.multiply, layer.x))[0][0][2] == 128


@pytest.mark.parametrize("noise", [0.01, 0.03, 0.3])
def test_noise_changes_nothing(layer, folder, noise):
    for seed in range(10):
        rng = random.Random(seed)
        layer.start(lambda _, rng=rng: 10 * (1 + rng.uniform(0, noise)), Store(f"GPU {seed}"))
        assert layer.kernel == "matrix_product"


def test_one_lucky_timing_does_not_win(layer):
    times = itertools.chain([5.0], itertools.repeat(10.0))
    layer.start(lambda launches: next(times) if kernel_of(launches) == "dot_product" else 10.0)
    assert layer.kernel == "matrix_product"


@pytest.mark.parametrize("fault", [lambda result: 1.1 * result, lambda result: result * torch.nan])
def test_a_wrong_candidate_never_wins(layer, fault):
    layer.spoil = lambda result, launch: fault(result) if kernel_of([launch]) == "dot_product" else result
    layer.start(lambda launches: {"dot_product": 1.0, "staged_product": 5.0}.get(kernel_of(launches), 10.0))
    assert layer.kernel == "staged_product"


@pytest.mark.parametrize("rule_is_rival", [False, True])
@pytest.mark.parametrize("rivals_time", [5.0, 10.0, 20.0])
def test_sglangs_code_is_a_candidate(layer, rule_is_rival, rivals_time):
    exact = layer.weight.values()[0]
    layer.rival = lambda x: (x.double() @ exact.T).to(BF16)
    layer.start(favouring(RIVAL, rivals_time), rule_is_rival=rule_is_rival)
    assert layer.ours_serves == (not rule_is_rival if rivals_time == 10 else rivals_time > 10)


def out_of_memory(_):
    raise torch.OutOfMemoryError


def test_a_busy_or_full_gpu_leaves_the_rule_and_stores_nothing(layer, folder):
    times = itertools.cycle([10.0, 17.0, 13.0, 25.0, 11.0])
    assert layer.start(lambda _: next(times)).obstacle == "the GPU is busy"
    assert layer.start(out_of_memory).obstacle == "too little GPU memory is free"
    assert layer.kernel == "matrix_product" and not entries(folder)


def test_the_rule_stands_where_a_choice_cannot_be_stored(layer, folder, monkeypatch):
    (folder / "file").touch()
    monkeypatch.setenv("SGLK_CACHE_DIR", str(folder / "file" / "cache"))
    assert layer.start(favouring("staged_product")).obstacle == "the cache cannot be written"
    assert layer.kernel == "matrix_product"


def test_when_time_is_up_the_rule_is_stored(layer, monkeypatch):
    monkeypatch.setattr(session, "SECONDS", 0)
    assert layer.start(never_read).obstacle == "0 s have passed"
    monkeypatch.setattr(session, "SECONDS", 8)
    assert layer.start(never_read).obstacle is None


@pytest.mark.parametrize(
    "payload",
    [
        '{"method": "gone", "doublings": [0, 0], "speed_up": 2}',
        '{"method": "dot-4", "doublings": [99, 0], "speed_up": 2}',
        '{"method": "dot-4"}',
        "[]",
        "",
    ],
)
def test_a_choice_that_makes_no_sense_is_a_miss(layer, payload):
    layer.start(favouring("dot_product"))
    assert STORE._key(layer.problem).store(payload)
    assert layer.start(favouring("staged_product")).timed == 1
    assert layer.kernel == "staged_product"


def test_another_gpus_choice_is_a_miss(layer):
    layer.start(favouring("dot_product"))
    assert STORE.find(layer.problem).way == Way("dot-4")
    assert Store("Another GPU").find(layer.problem) is None


def test_choices_are_listed_verified_and_pruned(layer, folder, capsys):
    def report(*arguments):
        main([*arguments, "--json"])
        return json.loads(capsys.readouterr().out)

    def states():
        return [each["state"] for each in report("list")["entries"] if each["path"] == str(entry)]

    layer.start(favouring("dot_product"))
    (entry,), verify = entries(folder), ("verify", "--arch", runtime.target_of(None).name)
    assert states() == ["usable"]
    assert report(*verify)["tunings"] == {"usable": 1, "damaged": []}
    assert report("prune", "--unusable")["removed"] == []

    damaged = entry.read_bytes().replace(b"dot-4", b"dot-1")
    entry.unlink()
    entry.write_bytes(damaged)
    assert states() == ["damaged"] and STORE.find(layer.problem) is None
    assert report(*verify)["tunings"] == {"usable": 0, "damaged": [str(entry)]}
    assert len(report("prune", "--unusable")["removed"]) == 1 and not entries(folder)
