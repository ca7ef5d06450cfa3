"""The grouped gate, on random shapes and at the edges."""

from support.checks import FLOATS
from support.contracts.moe_grouped_gate import Gate


def test_the_grouped_gate(device, rng):
    for groups in [1, 1, 2, 4, 8, 16] * 2:
        size, kept, shared = (
            rng.randint(2, (1024 if groups == 1 else 512) // groups),
            rng.randint(1, groups),
            rng.randint(0, 2),
        )
        k = rng.randint(1, min(kept * size, rng.choice([8, 32 - shared])))
        gate = Gate(groups * size, groups, kept, k, renormalize=rng.random() < 0.5, shared=shared)
        gate.check(
            device, *gate.inputs(rng.choice([1, 5, 70]), rng.choice(FLOATS)), skew=rng.choice([0, 0, 1])
        )
