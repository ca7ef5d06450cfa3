"""AMD's own HIP runtime, as far as it goes without a GPU."""

import json
import os
import shutil
from pathlib import Path

import pytest

from support.scripts import run_script


@pytest.fixture
def rocm():
    """A ROCm prefix with the real HIP runtime. It needs no GPU."""
    prefix = Path(os.environ.get("SGLK_TEST_ROCM", "/opt/rocm"))
    assert list(prefix.glob("lib/libamdhip64.so*")), (
        "set SGLK_TEST_ROCM to a ROCm prefix, as tools/check does"
    )
    return prefix


def test_the_loaded_runtime_is_the_one_used_and_no_device_is_a_clean_error(rocm, tmp_path):
    real = min(rocm.glob("lib/libamdhip64.so.*")).resolve()
    (tmp_path / "lib").mkdir()
    shutil.copy(real, tmp_path / "lib" / "libamdhip64.so")  # where a search would find a second copy
    script = f"""
        import ctypes, json, pathlib
        ctypes.CDLL("{real}")
        from sglk._core.loader import runtime
        runtime.set_torch_library_folders([])
        try:
            runtime.testing.pose_as(0, None, None)
        except RuntimeError as error:
            message = str(error)
        runtime.testing.code_object(runtime.catalogue("gfx942")[0].name, "gfx942")
        files = {{line.split()[-1] for line in pathlib.Path("/proc/self/maps").read_text().splitlines()}}
        mapped = sorted(file for file in files if "/libamdhip64" in file or "/libhiprtc." in file)
        print(json.dumps([message, mapped, str(runtime.compiler(True).libraries[0].resolve())]))
    """
    variables = {"ROCM_PATH": tmp_path, "SGLK_CACHE_DIR": tmp_path / "cache", "HIP_VISIBLE_DEVICES": -1}
    message, mapped, hiprtc = json.loads(run_script(script, SGLK_HIPRTC_LIBRARY=None, **variables).stdout)

    # Every symbol is resolved before the devices are counted.
    assert f"there is no GPU 0: {real} sees 0" in message
    assert mapped == [str(real)]
    assert hiprtc == str(min(rocm.glob("lib/libhiprtc.so.*")).resolve())
