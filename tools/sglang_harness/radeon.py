"""Makes SGLang and its plugins see a Radeon. PyTorch, Inductor and Triton see the truth."""

import importlib.metadata
import os
import sys
import types
from collections.abc import Callable
from importlib.machinery import ModuleSpec

import torch
import torch.distributed as dist

ARCH = os.environ.get("SGLK_SIMULATE", "gfx1201")
IDENTITY = {
    "gcnArchName": ARCH,
    "name": f"AMD Radeon {ARCH}",
    "major": int(ARCH[3:-2]),
    "minor": int(ARCH[-2]),
}
PLUGINS = tuple(f"{plugin.module}." for plugin in importlib.metadata.entry_points(group="sglang.srt.plugins"))
JIT_BUILDER = tuple(f"sglang.kernels.jit.utils.{name}." for name in ("arch", "compile"))


def called_from(*packages: str) -> bool:
    """Whether the caller of the function that asks is in one of these packages, or in a plugin."""
    module = f"{sys._getframe(2).f_globals.get('__name__')}."
    return module.startswith((*packages, *PLUGINS)) and not module.startswith(JIT_BUILDER)


def tell_sglang(name: str, answer: Callable[..., object]) -> None:
    """Have `torch.cuda.<name>` call `answer`, for SGLang alone."""
    truth = getattr(torch.cuda, name)
    setattr(torch.cuda, name, lambda *args, **kw: (answer if called_from("sglang.") else truth)(*args, **kw))


class Version(types.ModuleType):
    hip = property(lambda self: "7.2.0" if called_from("sglang.") else vars(self)["hip"])
    cuda = property(lambda self: None if called_from("sglang.") else vars(self)["cuda"])


class Stub(types.ModuleType):
    """With HARNESS_AITER set, AITER seems installed. Every name in it exists, and none can be called."""

    def __getattr__(self, name: str) -> "Stub":
        if name.startswith("__"):
            raise AttributeError(name)
        return Stub(f"{self.__name__}.{name}")

    def __call__(self, *_: object, **__: object) -> None:
        raise RuntimeError(f"{self.__name__} was called, but AITER is only a stub")


class AiterFinder:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name.split(".")[0] == "aiter" else None

    def create_module(self, spec: ModuleSpec) -> Stub:
        return Stub(spec.name)

    def exec_module(self, module: Stub) -> None:
        pass


def pose(hardware: object) -> None:
    """Call before importing SGLang. Sizes, such as the number of compute units, stay those of `hardware`."""
    os.environ.update(HF_HUB_OFFLINE="1", GLOO_SOCKET_IFNAME="lo", SGLANG_HOST_IP="127.0.0.1")
    sizes = {name: getattr(hardware, name) for name in dir(hardware) if not name.startswith("_")}
    properties = types.SimpleNamespace(**sizes | IDENTITY)
    torch.version.__class__ = Version
    tell_sglang("get_device_properties", lambda device=None: properties)
    tell_sglang("get_device_capability", lambda device=None: (properties.major, properties.minor))
    tell_sglang("get_device_name", lambda device=None: properties.name)
    if os.environ.get("HARNESS_AITER"):
        sys.meta_path.insert(0, AiterFinder())

    # Ranks talk through Gloo, and meet in a file. That needs neither RCCL nor a port.
    first_group, new_group = dist.init_process_group, dist.new_group

    def init_process_group(*_: object, rank: int = 0, world_size: int = 1, **__: object) -> None:
        store = (
            dist.FileStore(os.environ["HARNESS_STORE"], world_size) if world_size > 1 else dist.HashStore()
        )
        first_group("gloo", store=store, rank=rank, world_size=world_size)

    dist.init_process_group = init_process_group
    dist.new_group = lambda ranks=None, *_, **__: new_group(ranks, backend="gloo")

    from sglang.srt.utils import get_amdgpu_memory_capacity as runs_rocminfo

    sys.modules[runs_rocminfo.__module__].get_amdgpu_memory_capacity = lambda: properties.total_memory >> 20
