"""The hooks of tools/simulator/hooks.h."""

import contextlib
import ctypes
import functools
from pathlib import Path

from sglk._core.loader import runtime


class Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", ctypes.c_char_p),
        ("device", ctypes.c_int),
        ("stream", ctypes.c_void_p),
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("static_lds_bytes", ctypes.c_uint),
        ("dynamic_lds_bytes", ctypes.c_uint),
        ("launch_count", ctypes.c_uint64),
    )


class Machine(ctypes.Structure):
    _fields_ = (("hip_version", ctypes.c_int), ("has_ipc", ctypes.c_int), ("has_peer_access", ctypes.c_int))


@functools.cache
def library():
    return ctypes.CDLL(Path(runtime.__file__).with_name("libsglk_simulator.so"))


def set_seed(seed):
    library().sglkSimSetSeed(ctypes.c_uint64(seed))


@contextlib.contextmanager
def flushing_subnormals():
    library().sglkSimFlushSubnormals(1)
    try:
        yield
    finally:
        library().sglkSimFlushSubnormals(0)


def last_launch():
    launch = Launch()
    library().sglkSimLastLaunch(ctypes.byref(launch))
    return launch


@contextlib.contextmanager
def marked(hook, *tensors):
    """Makes the simulator treat these tensors as a kind of host memory."""
    for tensor in tensors:
        getattr(library(), hook)(ctypes.c_void_p(tensor.data_ptr()), ctypes.c_size_t(tensor.nbytes))
    try:
        yield
    finally:
        for tensor in tensors:
            library().sglkSimForgetHostMemory(ctypes.c_void_p(tensor.data_ptr()))


@contextlib.contextmanager
def machine(**differences):
    usual = {"hip_version": 70_200_000, "has_ipc": True, "has_peer_access": True}
    library().sglkSimSetMachine(ctypes.byref(Machine(**usual | differences)))
    try:
        yield
    finally:
        library().sglkSimSetMachine(ctypes.byref(Machine(**usual)))
