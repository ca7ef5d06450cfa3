"""What a new process goes through, from the import to the first result."""

import json
from pathlib import Path

import pytest
import torch

import sgl_kernel
from sglk._core.loader import runtime
from support.scripts import run_script

EXAMPLE = (Path(__file__).parents[2] / "examples" / "first_call.py").read_text()
pytestmark = pytest.mark.simulator


def test_importing_loads_no_gpu_library_and_writes_nothing(tmp_path):
    script = """
        import torch
        def mapped():
            return {line.split()[-1].rpartition("/")[2] for line in open("/proc/self/maps") if ".so" in line}
        before = mapped()
        import sgl_kernel
        print(*sorted(name.partition(".")[0] for name in mapped() - before))
    """
    result = run_script(script, HOME=tmp_path, XDG_CACHE_HOME=None, SGLK_CACHE_DIR=None, SGLK_LOG=1)
    assert result.stdout.split() == ["_runtime", "libsglk"]
    assert "sglk" not in result.stderr
    assert list(tmp_path.iterdir()) == []


def test_the_first_process_compiles_and_the_second_reads_the_disk(tmp_path):
    first = run_script(EXAMPLE, SGLK_CACHE_DIR=tmp_path, SGLK_LOG=1)
    second = run_script(EXAMPLE, SGLK_CACHE_DIR=tmp_path, SGLK_LOG=1, SGLK_NO_COMPILE=1)
    assert "compiled activate.bf16.silu for gfx" in first.stderr
    assert "loaded activate.bf16.silu for gfx" in second.stderr


def test_threads_that_call_together_compile_once(tmp_path):
    script = """
        import concurrent.futures, threading, torch, sgl_kernel
        start = threading.Barrier(8)
        def call(number):
            start.wait()
            x = torch.full((64, 512), float(number))
            torch.testing.assert_close(sgl_kernel.gelu_quick(x), x * torch.sigmoid(1.702 * x))
        list(concurrent.futures.ThreadPoolExecutor(8).map(call, range(8)))
    """
    assert run_script(script, SGLK_CACHE_DIR=tmp_path, SGLK_LOG=1).stderr.count("sglk: compiled") == 1


def test_a_process_survives_each_failure_and_then_succeeds(tmp_path):
    failures = [
        (
            {"SGLK_SIMULATE": ""},
            "input is on the CPU, expected a GPU. To run CPU tensors on the simulator, set",
        ),
        (
            {"SGLK_HIPRTC_LIBRARY": str(tmp_path / "none.so")},
            "which is not a file. Set it to the library's full path",
        ),
        ({"SGLK_SIMULATE": "1"}, "SGLK_SIMULATE: '1' is not a GPU architecture; expected one name such as"),
        ({"SGLK_SIMULATE": "gfx999"}, "SGLK_SIMULATE is gfx999, which the simulator cannot pose as"),
        ({"SGLK_NO_COMPILE": "1"}, "sglk prewarm --arch gfx"),
        ({"TMPDIR": str(tmp_path / "none")}, "Set TMPDIR"),
    ]
    script = f"""
        import json, os, unittest.mock, torch, sgl_kernel
        messages = []
        for variables in {[variables for variables, _ in failures]}:
            with unittest.mock.patch.dict(os.environ, variables):
                try:
                    sgl_kernel.gelu_quick(torch.zeros(4))
                    messages.append("it succeeded")
                except RuntimeError as error:
                    messages.append(str(error))
        assert sgl_kernel.gelu_quick(torch.full((4,), 100.0)).tolist() == [100] * 4
        print(json.dumps(messages))
    """
    messages = json.loads(run_script(script, SGLK_CACHE_DIR=tmp_path / "cache").stdout)
    for message, (_, expected) in zip(messages, failures, strict=True):
        assert message.startswith("gelu_quick: ")
        assert expected in message


def test_a_failed_compile_shows_the_log(tmp_path):
    script = """
        import pytest, torch, sgl_kernel
        with pytest.raises(RuntimeError, match="(?s)could not compile activate.* Check .*error: expected"):
            sgl_kernel.gelu_quick(torch.zeros(4))
    """
    run_script(script, SGLK_CACHE_DIR=tmp_path, HIPRTC_COMPILE_OPTIONS_APPEND="-Dsglk=1")
    assert list(tmp_path.iterdir()) == []


def test_an_option_stops_applying_once_its_variable_is_unset(tmp_path):
    """hiprtc remembers it for as long as its process lives."""
    script = """
        import os
        from sglk._core.loader import runtime
        for _ in range(2):
            print(b"renamed_entry" in runtime.testing.code_object("activate.f32.gelu", "gfx942"))
            os.environ.pop("HIPRTC_COMPILE_OPTIONS_APPEND", None)
    """
    option = "-Dsglk_activate_f32_gelu=renamed_entry"
    result = run_script(script, SGLK_CACHE_DIR=tmp_path, HIPRTC_COMPILE_OPTIONS_APPEND=option)
    assert result.stdout.split() == ["True", "False"]


@pytest.mark.parametrize("spelling", [" GFX942 ", "gfx942:sramecc+:xnack-"])
def test_the_simulated_target_may_be_spelt_as_tools_print_it(monkeypatch, spelling):
    monkeypatch.setenv("SGLK_SIMULATE", spelling)
    assert sgl_kernel.gelu_quick(torch.full((4,), 100.0)).tolist() == [100] * 4


def test_another_hip_runtime_can_stand_in_for_the_simulator(tmp_path):
    """A copy of the simulator with its hook renamed, so that the loader knows it by HIP's interface alone."""
    simulator = Path(runtime.__file__).with_name("libsglk_simulator.so")
    other = tmp_path / "libother.so"
    # The new name has the same hash, so the dynamic linker still finds it.
    other.write_bytes(simulator.read_bytes().replace(b"sglkSimConfigure", b"sglkSimConfigusD"))
    script = f"""
        import ctypes, glob, os, pytest, torch, sgl_kernel
        comgr = min(glob.glob(os.path.dirname(os.environ["SGLK_HIPRTC_LIBRARY"]) + "/libamd_comgr.so*"))
        assert ctypes.CDLL("{other}").sglkSimConfigusD(comgr.encode(), b"gfx90a,gfx942") == 0
        assert sgl_kernel.gelu_quick(torch.full((4,), 100.0)).tolist() == [100] * 4
        os.environ["SGLK_SIMULATE"] = "gfx1100"
        with pytest.raises(RuntimeError, match="SGLK_HIP_LIBRARY .* has only gfx90a, gfx942"):
            sgl_kernel.gelu_quick(torch.zeros(4))
    """
    assert run_script(script, SGLK_HIP_LIBRARY=other, SGLK_SIMULATE="gfx942").returncode == 0
