"""For seeded tests on random shapes."""

from sglk._bench.constants import changed_constants
from sglk._cases import family
from support.checks import assert_same_bits
from support.devices import gpu_index, posing_as

ROUNDS = 6


def random_width(rng, most, multiple=1):
    multiple = max(multiple, rng.choice([1, 8, 8]))
    return multiple * max(1, round(most ** rng.uniform(0.3, 1)) // multiple)


def assert_large_batches_give_the_same_bits(device, name):
    large = dict.fromkeys(["quant_few_threads_per_cu", "qk_few_threads_per_cu"], 1)
    for case in family(name).cases:
        for shape in case.small if case.constants != ["norm_two_run_width"] else []:
            as_few = case.call(shape, device)
            as_many = as_few.copy_to(device)
            as_few.run()
            with posing_as(device, compute_units=1), changed_constants(gpu_index(device), **large):
                as_many.run()
            for got, want in zip(case.results(as_many), case.results(as_few), strict=True):
                assert_same_bits(got, want)
