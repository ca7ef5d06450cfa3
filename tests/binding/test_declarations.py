"""The loader declares the C functions that it calls. No compiler checks that but here."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]

HIP_PROPERTIES = ("name", "sharedMemPerBlock", "warpSize", "multiProcessorCount", "gcnArchName")
HIP_CONSTANTS = {
    "kErrorNoDevice": "hipErrorNoDevice",
    "kAttributeWallClockRate": "hipDeviceAttributeWallClockRate",
    "kCaptureModeRelaxed": "hipStreamCaptureModeRelaxed",
    "kMemcpyDefault": "hipMemcpyDefault",
    "kPointerBufferId": "HIP_POINTER_ATTRIBUTE_BUFFER_ID",
    "kMallocUncached": "hipDeviceMallocUncached",
    "kHostMallocMappedCoherent": "hipHostMallocMapped | hipHostMallocCoherent",
    "kIpcLazyEnablePeerAccess": "hipIpcMemLazyEnablePeerAccess",
}


@pytest.fixture
def hip_headers():
    return os.environ.get("SGLK_TEST_HIP_HEADERS", "/opt/rocm/include")


def imported_functions(header, namespace="sglk"):
    """One claim for each SGLK_IMPORT in the header."""
    claims = [
        f"same_abi(decltype({namespace}::{struct}::{name}){{}}, &::{name})"
        for struct, body in re.findall(r"^struct (\w+) \{(.*?)^\};", (ROOT / header).read_text(), re.S | re.M)
        for name in re.findall(r"SGLK_IMPORT\(\s*(\w+)", body)
    ]
    assert claims
    return claims


def compile_errors(headers, claims, *include_folders):
    lines = [f'#include "{header}"' for header in ("tests/binding/same_abi.h", *headers)]
    lines += [f'static_assert({claim}, "{claim}");' for claim in claims]
    options = [
        "-std=c++20",
        "-fsyntax-only",
        "-w",
        "-D__HIP_PLATFORM_AMD__",
        "-D__HIP_DISABLE_CPP_FUNCTIONS__",
    ]
    command = [
        "g++",
        *options,
        f"-I{ROOT}",
        *(f"-idirafter{folder}" for folder in include_folders),
        "-xc++",
        "-",
    ]
    return subprocess.run(command, input="\n".join(lines), text=True, capture_output=True).stderr


def test_hip_matches_its_headers(hip_headers):
    header = "runtime/driver/hip_api.h"
    claims = imported_functions(header)
    claims += [
        f"offsetof(sglk::HipDeviceProperties, {field}) == offsetof(hipDeviceProp_tR0600, {field})"
        for field in HIP_PROPERTIES
    ]
    for ours in re.findall(r"static constexpr \w+ (\w+)", (ROOT / header).read_text()):
        claims.append(f"sglk::HipApi::{ours} == ({HIP_CONSTANTS[ours]})")
    assert compile_errors([header, "hip/hip_runtime_api.h"], claims, hip_headers) == ""


def test_hiprtc_and_comgr_match_their_headers(hip_headers):
    header = "runtime/compiler/helper/hiprtc_api.h"
    headers = [header, "hip/hiprtc.h", "amd_comgr/amd_comgr.h"]
    assert compile_errors(headers, imported_functions(header, "sglk::helper"), hip_headers) == ""


def test_the_pytorch_shim_matches_its_headers():
    header = "runtime/torch/shim_api.h"
    headers = [header, "torch/csrc/inductor/aoti_torch/generated/c_shim_cpu.h"]
    folders = Path(torch.__path__[0], "include"), Path(sys.prefix, "include")  # pip's place and conda's
    assert compile_errors(headers, imported_functions(header), *folders) == ""


def test_the_comparison_notices_a_wrong_declaration(hip_headers):
    wrong = "same_abi((int (*)(long*)){}, &::hipGetDeviceCount)"
    assert "static assertion failed" in compile_errors(["hip/hip_runtime_api.h"], [wrong], hip_headers)
