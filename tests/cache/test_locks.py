import os
import signal
import time
from pathlib import Path

import pytest

from support.sandbox import VARIANTS, digests, fault, finish, wait_until

pytestmark = pytest.mark.simulator

VARIANT = VARIANTS[0]


def race(sandbox, count, variants, **settings):
    children = [sandbox.start_fetch("--on-cue", *variants, **settings) for _ in range(count)]
    for child in children:
        assert child.stdout.readline() == "ready\n"
    for child in children:
        child.stdin.close()
    return [finish(child) for child in children]


def stopped_in_compiler(sandbox):
    holder = sandbox.start_fetch(VARIANT, **fault("hang in compiler"))
    wait_until((sandbox.root / "hung").exists)
    assert [file.suffix for file in sandbox.files()] == [".lock"]
    return holder


def wait_until_queued(child, lock):
    while not any(os.path.realpath(link) == str(lock) for link in Path(f"/proc/{child.pid}/fd").iterdir()):
        assert child.poll() is None
        time.sleep(0.01)


def test_sixteen_processes_on_an_empty_cache_compile_each_variant_once(sandbox):
    variants = VARIANTS[:3]
    results = race(sandbox, 16, variants)
    assert {result.stdout for result in results} == {digests(*variants)}
    assert sum(len(result.log("compiled")) for result in results) == 3
    assert sum(len(result.log("loaded")) for result in results) == 15 * 3
    assert sandbox.files() == sorted(map(sandbox.entry, variants))


def test_a_holder_killed_mid_compile_hands_the_lock_on(sandbox):
    holder = stopped_in_compiler(sandbox)
    waiter = sandbox.start_fetch(VARIANT)
    wait_until_queued(waiter, sandbox.files()[0])
    holder.kill()

    assert finish(waiter).stdout == digests(VARIANT)
    # Only a holder removes the lock file, so the waiter got the lock and did not just run out of timeout.
    assert sandbox.files() == [sandbox.entry(VARIANT)]


def test_a_stopped_holder_is_given_up_on_and_does_no_harm_when_it_resumes(sandbox):
    holder = stopped_in_compiler(sandbox)
    waiter = sandbox.fetch(VARIANT)
    assert waiter.stdout == digests(VARIANT)
    assert len(waiter.log("compiled")) == 1

    (sandbox.root / "hung").unlink()
    assert finish(holder).stdout == digests(VARIANT)
    assert sandbox.files() == [sandbox.entry(VARIANT)]
    assert sandbox.fetch(VARIANT, SGLK_NO_COMPILE=1).stdout == digests(VARIANT)


def test_a_writer_killed_before_its_rename_leaves_no_entry(sandbox):
    sandbox.fetch(VARIANT, status=-signal.SIGKILL, **fault("die before rename"))
    assert sorted(file.suffix for file in sandbox.files()) == [".lock", ".tmp"]

    after = sandbox.fetch(VARIANT)
    assert after.stdout == digests(VARIANT)
    assert len(after.log("compiled")) == 1
    assert sorted(file.suffix for file in sandbox.files()) == [".sglk", ".tmp"]


@pytest.mark.parametrize("error", ["ENOLCK", "ESTALE"])
def test_failing_locks_cost_only_compiles(sandbox, error):
    for result in race(sandbox, 3, [VARIANT], **fault(error)):
        assert result.stdout == digests(VARIANT)
        assert not result.log("warning")
    assert sandbox.fetch(VARIANT, SGLK_NO_COMPILE=1, **fault(error)).stdout == digests(VARIANT)
    assert [file.suffix for file in sandbox.files()] == [".sglk", ".lock"]
