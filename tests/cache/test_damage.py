import os

import pytest

from support.sandbox import VARIANTS, digests

pytestmark = pytest.mark.simulator


def flip(path, offset):
    content = bytearray(path.read_bytes())
    content[offset] ^= 0x10
    path.write_bytes(content)


def replace_with(make):
    return lambda path, _: (path.unlink(), make(path))


# Each takes the entry and another variant's, and comes with the words that the log has for it.
DAMAGE = {
    "empty": (lambda path, _: os.truncate(path, 0), "too short"),
    "truncated": (lambda path, _: os.truncate(path, path.stat().st_size // 2), "its length"),
    "zeroed": (lambda path, _: path.write_bytes(bytes(path.stat().st_size)), "not a cache entry"),
    "flipped in the version": (lambda path, _: flip(path, 8), "unknown format"),
    "flipped in the key": (lambda path, _: flip(path, 30), "wrong checksum"),
    "flipped in the code": (lambda path, _: flip(path, -2000), "wrong checksum"),
    "swapped": (lambda path, other: path.write_bytes(other.read_bytes()), "another key"),
    "lengthened": (lambda path, _: path.write_bytes(path.read_bytes() + b"\n"), "its length"),
    "oversized": (lambda path, _: os.truncate(path, 1 << 40), "too large"),
    "a pipe": (replace_with(os.mkfifo), "too short"),
    "a folder": (replace_with(os.mkdir), "is damaged"),
}
DAMAGED = dict(zip(VARIANTS, DAMAGE.values()))

# Reaches every aligned variant of the activations.
CHECKED_CALLS = """
import torch, sgl_kernel
from sglk._cases.activation import REFERENCES
for dtype in (torch.float32, torch.float16, torch.bfloat16):
    for name, reference in REFERENCES.items():
        input = torch.randn(2, 64).to(dtype)
        torch.testing.assert_close(getattr(sgl_kernel, name)(input), reference(input.double()).to(dtype))
"""


@pytest.fixture
def damaged(sandbox):
    sandbox.bake(VARIANTS)
    for variant, (damage, _) in DAMAGED.items():
        damage(sandbox.entry(variant), sandbox.entry(VARIANTS[-1]))
    return sandbox


def test_calls_over_damaged_entries_are_right_and_replace_them(damaged):
    result = damaged.python(CHECKED_CALLS, SGLK_SIMULATE="gfx942")
    assert len(result.log("compiled")) == len(DAMAGE)
    assert not result.log("warning")
    for variant, (_, words) in DAMAGED.items():
        (line,) = result.log(f"repaired {variant} for")
        assert words in line
    assert damaged.fetch(*VARIANTS, SGLK_NO_COMPILE=1).stdout == digests(*VARIANTS)


def test_verify_and_list_see_each_kind_of_damage(damaged):
    missing = damaged.sglk("verify", "--arch", "gfx942", "--json", status=1).json()["missing"]
    reasons = {entry["variant"]: entry["reason"] for entry in missing}
    for variant, (_, words) in DAMAGED.items():
        assert words in reasons[variant]
    entries = damaged.sglk("list", "--json").json()["entries"]
    assert {entry["variant"] for entry in entries if entry["state"] == "usable"} == {*VARIANTS} - {*DAMAGED}


def test_an_unreadable_entry_is_replaced(sandbox):
    variant = VARIANTS[0]
    sandbox.bake([variant]).chmod(0o777)
    sandbox.entry(variant).chmod(0)
    result = sandbox.fetch("--unprivileged", variant)
    assert result.stdout == digests(variant)
    assert "unreadable: Permission denied" in result.log("repaired")[0]
    assert sandbox.fetch("--unprivileged", variant, SGLK_NO_COMPILE=1).stdout == digests(variant)
