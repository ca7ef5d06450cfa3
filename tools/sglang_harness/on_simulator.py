"""Runs SGLang's Radeon path on CPU tensors, with sglk's kernels on the simulator, and counts its launches."""

import collections
import contextlib
import os
import sys
import types
from collections.abc import Callable
from typing import Any
from unittest import mock

os.environ.update(TRITON_INTERPRET="1", TORCHDYNAMO_DISABLE="1", TVM_FFI_DISABLE_TORCH_C_DLPACK="1")
os.environ.update(FLA_USE_FAST_OPS="1")  # or DeltaNet calls tl.exp by a name that the interpreter misses

import torch
import torch._dynamo  # before the patches below, which it must not see
import triton.runtime.interpreter
from tools.sglang_harness import hipcc_kernels, radeon, triton_interpreter
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from sglk._core.import_hooks import after_import

SEE_A_GPU = (
    "sglang.srt.layers.",
    "sglang.srt.models.",
    "sglang.kernels.",
    "sglang.srt.constrained.",
    "sglang.srt.speculative.",
)
NO_LAUNCH = (
    "empty",
    "new_empty",
    "_unsafe_view",
    "detach",
    "lift_fresh",
    "_local_scalar",
    "resize_",
    "is_",
    "sym_",
)
launches = collections.Counter()
built_with_hipcc = set()
custom_operators = {}

Function = Callable[..., Any]


def one_launch(provider: str, function: Function) -> Function:
    def launch(*args: Any, **kwargs: Any) -> Any:
        launches[provider] += 1
        with _disable_current_modes():
            return function(*args, **kwargs)

    return launch


class Counting(TorchDispatchMode):
    def __torch_dispatch__(self, operator: Any, _: object, args: Any = (), kwargs: Any = None) -> Any:
        namespace, name = operator.name().split("::")
        if namespace == "aten" and not operator.is_view and not name.startswith(NO_LAUNCH):
            launches["matmul" if name.split(".")[0].endswith(("mm", "linear")) else "eager"] += 1
        elif namespace not in ("aten", "profiler"):
            launches["sglk"] += 1
        return operator(*args, **kwargs or {})


class OnCpu(torch.overrides.TorchFunctionMode):
    def __torch_function__(self, function: Function, _: object, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = {name: value for name, value in (kwargs or {}).items() if name != "pin_memory"}
        if str(function).startswith("sglang."):  # unwrapped, so that what it launches is counted
            with self:
                return custom_operators[str(function).split(".")[1]](*args, **kwargs)
        if kwargs.get("device") is not None and str(kwargs["device"]) != "meta":
            kwargs["device"] = "cpu"
        if getattr(function, "__name__", "") in ("to", "_parse_to"):
            args = [cpu_for_gpu(argument) for argument in args]
        return function(*args, **kwargs)


def cpu_for_gpu(value: object) -> object:
    return "cpu" if isinstance(value, (str, torch.device)) and str(value).startswith("cuda") else value


def scaled_mm(
    a: Tensor, b: Tensor, scale_a: Tensor, scale_b: Tensor, bias: Tensor | None = None, out_dtype: Any = None
) -> Tensor:
    return ((a.float() * scale_a) @ (b.float() * scale_b) + (0 if bias is None else bias)).to(out_dtype)


def load_jit(name: str, *args: Any, cuda_wrappers: Any = (), **kwargs: Any) -> object:
    if not kwargs.get("cuda_files"):  # host code, such as the corpus of n-grams, is really built
        from sglang.kernels.jit.utils.compile import loader

        return loader.load_jit(name, *args, **kwargs)
    print(f"harness: SGLang needs hipcc for {name}", flush=True)
    built_with_hipcc.update(kernel for kernel, _ in cuda_wrappers)
    return types.SimpleNamespace(
        **{kernel: one_launch("hipcc", getattr(hipcc_kernels, kernel)) for kernel, _ in cuda_wrappers}
    )


def install() -> None:
    answers = dict.fromkeys(["set_device", "synchronize", "empty_cache", "manual_seed_all"])
    answers |= {
        "is_available": True,
        "device_count": 8,
        "get_allocator_backend": "simulator",
        "current_device": 0,
        "is_current_stream_capturing": False,
    }
    answers |= {
        "mem_get_info": (20 << 30, 24 << 30),
        "current_stream": mock.MagicMock(),
        "stream": mock.MagicMock(),
    }
    for name, answer in answers.items():
        radeon.tell_sglang(name, lambda *_, answer=answer, **__: answer)
    torch.cuda.Stream = torch.cuda.Event = type("Idle", (mock.MagicMock,), {})
    torch.cuda.device = torch.cpu.device = contextlib.nullcontext
    get_module, enter_device = torch.get_device_module, torch.utils._device.DeviceContext.__init__
    torch.get_device_module = lambda device=None: get_module(device or "cuda")
    torch.utils._device.DeviceContext.__init__ = lambda self, device: enter_device(self, cpu_for_gpu(device))
    gpu, device_of = torch.device("cuda", 0), torch.Tensor.device.__get__
    torch.Tensor.device = property(lambda x: gpu if radeon.called_from(*SEE_A_GPU) else device_of(x))
    torch.Tensor.is_cuda = property(lambda x: radeon.called_from(*SEE_A_GPU))
    torch.Tensor.cuda = torch.Tensor.pin_memory = torch.Tensor.record_stream = lambda x, *_, **__: x
    OnCpu().__enter__()

    register = torch.library.Library.impl

    def implement(library: Any, name: str, function: Function, *args: Any, **kwargs: Any) -> None:
        if library.ns == "sglang":
            custom_operators.setdefault(name, function)
        return register(library, name, function, *args, **kwargs)

    torch.library.Library.impl = implement
    torch.compile = lambda function=None, **_: one_launch("inductor", function) if function else torch.compile
    torch._scaled_mm = one_launch("matmul", scaled_mm)
    triton.runtime.interpreter.InterpretedFunction.run = one_launch("triton", triton_interpreter.interpret)
    triton_interpreter.complete()
    radeon.pose(
        types.SimpleNamespace(total_memory=24 << 30, multi_processor_count=32, warp_size=32, is_integrated=0)
    )

    import sglang.kernels.jit.utils

    sglang.kernels.jit.utils.load_jit = load_jit
    loader = "sglang.srt.model_loader.utils"  # its threads would miss `OnCpu`
    after_import(loader, lambda: setattr(sys.modules[loader], "should_async_load", lambda _: False))


def measure(runner: Any, step: Callable[[], object]) -> dict[str, object]:
    """Launches by provider in the last layer, and in the sampler, during one decode step."""
    counts = {}

    def counted(label: str, function: Function) -> Function:
        def run(*args: Any, **kwargs: Any) -> Any:
            launches.clear()
            with Counting():
                result = function(*args, **kwargs)
            counts[label] = dict(launches)
            return result

        return run

    layer = runner.model.model.layers[-1]
    with (
        mock.patch.object(layer, "forward", counted("launches_per_layer", layer.forward)),
        mock.patch.object(runner, "sample", counted("launches_in_sampling", runner.sample)),
    ):
        step()
    return counts | {"built_with_hipcc": sorted(built_with_hipcc)}
