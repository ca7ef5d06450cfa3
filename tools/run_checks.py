"""Runs every linter and test, against the installed package, with two compilers and two PyTorch versions."""

import argparse
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tools import llvm_compilers, stacks
from tools.installation import build_native, install_with_pytest
from tools.jobs import Command, Job, run_all
from tools.linters import all_files, changed_files, lint_jobs
from tools.sglang_harness.environment import OTHER_RELEASE, installed_aside, sglang_torch
from tools.stacks import Hiprtc, Torch
from tools.toolchain import FOLDER, ROOT, tools_bin

FAMILIES = sorted(path.stem for path in ROOT.glob("python/sglk/_cases/[a-z]*.py"))

SIMULATED_TARGETS = (
    *("gfx942", "gfx950", "gfx90a", "gfx1030", "gfx1100"),
    *("gfx1101", "gfx1102", "gfx1150", "gfx1151", "gfx1200", "gfx1201"),
)
COMPILED_ONLY_TARGET = "gfx1250"
NEED_THE_NEWEST_HIPRTC = ("gfx950", COMPILED_ONLY_TARGET)

# The tests that say something new on each target. The others run once for each compiler and PyTorch.
KERNEL_TESTS = ("tests/conformance", "tests/device", "tests/ops", "tests/allreduce", "tests/targets")
STATIC_TESTS = ("tests/targets/test_code_objects.py", "tests/targets/test_barriers.py")
CODE_TESTS = (
    "tests/device",
    "tests/ops",
    "tests/allreduce/test_fences.py",
    "tests/allreduce/test_values.py",
    *STATIC_TESTS,
)
CONTRACT_TESTS = ("tests/conformance", "tests/device", *STATIC_TESTS)

# These start many processes, and say little that is new on another target or stack.
RANK_TESTS = ("tests/allreduce/test_machines.py", "tests/allreduce/test_processes.py")
COMMAND_TESTS = ("tests/cache", "tests/cli")

SGLANG_TESTS, SERVER_TESTS = "tests/serving", "tests/server"
CHECKPOINT_TESTS = f"{SGLANG_TESTS}/test_checkpoints.py"
COST_TESTS = "tests/cost"

# Kept between runs, since an entry's key covers its sources and its compiler.
KERNEL_CACHES = FOLDER / "kernels"


def ignoring(*paths: str) -> list[str]:
    return [f"--ignore={path}" for path in paths]


@dataclass(frozen=True)
class Pairing:
    hiprtc: Hiprtc
    torch: Torch
    targets: tuple[str, ...]
    contract_targets: tuple[str, ...] = ()  # these get only CONTRACT_TESTS
    left_out: tuple[str, ...] = ()

    def pytest(
        self, title: str, target: str | None, *arguments: str, variables: Callable[[], dict[str, str]] = dict
    ) -> Job:
        """On the simulator as `target`, unless that is None."""

        def set_up() -> Command:
            environment = {
                **install_with_pytest(self.torch),
                "SGLK_HIPRTC_LIBRARY": str(self.hiprtc.library),
                "SGLK_CACHE_DIR": str(KERNEL_CACHES / self.hiprtc.version),
                "SGLK_SIMULATE": target or "",
                "OMP_NUM_THREADS": "1",
            }
            options = ("-q", "-p", "no:cacheprovider", *ignoring(*self.left_out))
            return Command(
                (self.torch.python, "-m", "pytest", *options, *arguments), environment | variables()
            )

        return Job(f"{title} (hiprtc {self.hiprtc.version}, PyTorch {self.torch.version})", set_up)


# The AMD counts hold only here. Another compiler gives other counts, and another PyTorch other random inputs.
BUDGETED = Pairing(stacks.newest_hiprtc(), stacks.fetched_torch(stacks.NEWEST_TORCH), ())


def choose_pairings(full: bool) -> list[Pairing]:
    """The newest of each with each other, and the oldest likewise. A machine's own count as newest."""
    own = stacks.own_torch()
    torches = (own or stacks.fetched_torch(stacks.NEWEST_TORCH), stacks.fetched_torch(stacks.OLDEST_TORCH))
    oldest, newest = stacks.oldest_hiprtc(), stacks.own_hiprtc(own) or stacks.newest_hiprtc()

    def known(hiprtc: Hiprtc, targets: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in targets if hiprtc != oldest or name not in NEED_THE_NEWEST_HIPRTC)

    everything = (*SIMULATED_TARGETS, COMPILED_ONLY_TARGET)
    if full:
        return [
            Pairing(newest, torches[0], everything),
            Pairing(oldest, torches[1], known(oldest, everything)),
            # PyTorch changes no kernel's code.
            Pairing(newest, torches[1], ("gfx942",), left_out=RANK_TESTS + COMMAND_TESTS),
            Pairing(oldest, torches[0], ("gfx1100",), left_out=RANK_TESTS + COMMAND_TESTS),
        ]
    return [
        Pairing(newest, torches[0], ("gfx942", "gfx1201"), contract_targets=("gfx950",)),
        Pairing(oldest, torches[1], ("gfx1100",), left_out=RANK_TESTS + COMMAND_TESTS),
    ]


def other_release_jobs(torch: Torch) -> list[Job]:
    """The code generators of ROCm releases whose hiprtc cannot be fetched."""
    jobs = []
    for release in llvm_compilers.RELEASES:
        pairing = Pairing(llvm_compilers.hiprtc_of(release), torch, ())
        for target in ("gfx942", "gfx950", "gfx1100", "gfx1201"):
            jobs.append(pairing.pytest(f"kernels as {target}", target, *CODE_TESTS))
        if COMPILED_ONLY_TARGET in release.targets:
            jobs.append(compiled_only_job(pairing))
    return jobs


def compiled_only_job(pairing: Pairing) -> Job:
    variables = partial(dict, SGLK_TEST_TARGETS=COMPILED_ONLY_TARGET)
    return pairing.pytest(
        f"{COMPILED_ONLY_TARGET}, compiled only", "gfx942", *STATIC_TESTS, variables=variables
    )


def sglang_jobs(hiprtc: Hiprtc, full: bool) -> list[Job]:
    pairing, options = Pairing(hiprtc, sglang_torch(), ()), ["--full"] if full else []
    jobs = [
        pairing.pytest(
            "SGLang's model runner", "gfx1201", SGLANG_TESTS, *(options or ignoring(CHECKPOINT_TESTS))
        ),
        pairing.pytest("SGLang's server", "gfx1201", SERVER_TESTS, "-rs", *options),
        pairing.pytest("SGLang's quantized models", "gfx1100", CHECKPOINT_TESTS, *options),
    ]

    def other_release() -> dict[str, str]:
        usual = install_with_pytest(pairing.torch)["PYTHONPATH"]
        return {"PYTHONPATH": f"{installed_aside(*OTHER_RELEASE)}:{usual}"}

    if full:
        jobs.append(
            pairing.pytest(
                "another SGLang", "gfx1201", f"{SGLANG_TESTS}/other_release.py", variables=other_release
            )
        )
    return jobs


def pytest_jobs(pairing: Pairing) -> list[Job]:
    ignored = ignoring(*KERNEL_TESTS, SGLANG_TESTS, SERVER_TESTS, COST_TESTS)
    jobs = [pairing.pytest("runtime, cache and CLI", "gfx942", *ignored, variables=real_hip)]
    for target in pairing.targets:
        if target == COMPILED_ONLY_TARGET:
            jobs.append(compiled_only_job(pairing))
        else:
            once = ignoring(*RANK_TESTS) if target != pairing.targets[0] else []
            jobs.append(pairing.pytest(f"kernels as {target}", target, "--whole-run", *once, *KERNEL_TESTS))
    for target in pairing.contract_targets:
        jobs.append(pairing.pytest(f"contracts as {target}", target, *CONTRACT_TESTS))
    if pairing.torch.has_gpu:
        jobs.append(pairing.pytest("kernels on the GPU", None, "--device=cuda", *KERNEL_TESTS))
    return jobs


def real_hip() -> dict[str, str]:
    """Where the binding's tests find the real HIP runtime and its headers, whichever compiler is in use."""
    return {
        "SGLK_TEST_ROCM": str(stacks.oldest_hiprtc().library.parents[1]),
        "SGLK_TEST_HIP_HEADERS": str(stacks.newest_hiprtc().library.parents[1] / "include"),
    }


def native_tests(hiprtc: Hiprtc) -> Command:
    ctest = (tools_bin() / "ctest", "--test-dir", build_native(), "--verbose")
    return Command(ctest, {"SGLK_HIPRTC_LIBRARY": str(hiprtc.library), "GTEST_BRIEF": "1"})


def every_job(full: bool) -> list[Job]:
    """The longest come first."""
    pairings = choose_pairings(full)
    jobs = sglang_jobs(pairings[0].hiprtc, full)
    jobs += [job for pairing in pairings for job in pytest_jobs(pairing)]
    jobs.append(BUDGETED.pytest("AMD counts", "gfx942", COST_TESTS))
    if full:
        jobs += other_release_jobs(pairings[0].torch)
    for hiprtc in dict.fromkeys(pairing.hiprtc for pairing in pairings):
        jobs.append(Job(f"C++ tests (hiprtc {hiprtc.version})", partial(native_tests, hiprtc)))
    return jobs + lint_jobs(all_files(), pairings[0].torch)


def family_jobs(families: list[str]) -> list[Job]:
    pairing, chosen = choose_pairings(full=False)[0], [f"--family={name}" for name in families]
    target = pairing.targets[0]
    return [
        pairing.pytest(f"kernels as {target}", target, "--whole-run", *chosen, *KERNEL_TESTS),
        BUDGETED.pytest(f"AMD counts of {target}", target, *chosen, f"-k{target}", COST_TESTS),
        *lint_jobs(changed_files(), pairing.torch),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="tools/check", description=__doc__)
    parser.add_argument(
        "families",
        nargs="*",
        metavar="FAMILY",
        help="only these operator families, on one target, and lint of what changed",
    )
    parser.add_argument(
        "--full",
        action="store_true",
        help="every compiler on every target and with every PyTorch, and every model",
    )
    parser.add_argument("-k", dest="part", default="", help="only the jobs whose name contains this")
    options = parser.parse_args()
    families = re.findall(r"\w+", " ".join(options.families).lower())
    if unknown := [name for name in families if name not in FAMILIES]:
        parser.error(f"no family is named {', '.join(unknown)}. There are {', '.join(FAMILIES)}")
    if families and options.full:
        parser.error("--full checks every family, so name none")

    start = time.monotonic()
    jobs = family_jobs(families) if families else every_job(options.full)
    chosen = [job for job in jobs if options.part.strip().lower() in job.name.lower()]
    if not chosen:
        parser.error(
            f"no job's name contains {options.part!r}. There are: {'; '.join(job.name for job in jobs)}"
        )

    failed = run_all(chosen)
    print(f"\n{len(chosen) - len(failed)} of {len(chosen)} jobs passed in {time.monotonic() - start:.0f} s")
    sys.exit("Failed: " + "; ".join(failed) if failed else 0)


if __name__ == "__main__":
    main()
