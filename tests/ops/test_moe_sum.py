"""The sum over experts, on random shapes and at the edges."""

from support.checks import FLOATS
from support.contracts.layer import spread
from support.contracts.moe_sum import check_sum
from support.properties import ROUNDS, random_width


def test_sums(ops, device, rng):
    for _ in range(ROUNDS):
        x = spread(rng.randint(1, 5), rng.randint(1, 24), random_width(rng, 8192), dtype=rng.choice(FLOATS))
        check_sum(ops, device, x, rng.choice([None, 2.5]), rng.choice([0, 0, 1]))
