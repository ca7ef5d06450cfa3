"""What an AMD code object says of its kernel, in an ELF note that holds MessagePack.

comgr can read it too, but `sglk list` must work where no compiler can be loaded.
"""

import io
import struct
from typing import Any, NamedTuple

_EM_AMDGPU = 224
_SHT_NOTE = 7
_NT_AMDGPU_METADATA = 32

# MessagePack's type bytes. Those of `_COUNTED` are followed by a length of that many bytes.
_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}
_UNSIGNED = {0xCC: 1, 0xCD: 2, 0xCE: 4, 0xCF: 8}
_COUNTED = {0xD9: (str, 1), 0xDA: (str, 2), 0xDC: (list, 2), 0xDE: (dict, 2)}


class KernelMetadata(NamedTuple):
    symbol: str
    target: str
    wave_size: int
    max_threads: int
    explicit_argument_bytes: list[int]
    vgprs: int
    sgprs: int
    static_lds_bytes: int
    spilled_registers: int
    scratch_bytes: int
    uses_dynamic_stack: bool


def read_metadata(code_object: bytes) -> KernelMetadata:
    """Raises ValueError unless it is an AMD code object with one kernel."""
    try:
        document = _unpack(io.BytesIO(_metadata_note(code_object)))
        (kernel,) = document["amdhsa.kernels"]
        return KernelMetadata(
            symbol=kernel[".name"],
            target="".join(document["amdhsa.target"].partition("gfx")[1:]),  # the triple varies
            wave_size=kernel[".wavefront_size"],
            max_threads=kernel[".max_flat_workgroup_size"],
            explicit_argument_bytes=[
                argument[".size"]
                for argument in kernel[".args"]
                if not argument[".value_kind"].startswith("hidden_")
            ],
            vgprs=kernel[".vgpr_count"],
            sgprs=kernel[".sgpr_count"],
            static_lds_bytes=kernel[".group_segment_fixed_size"],
            spilled_registers=kernel[".vgpr_spill_count"] + kernel[".sgpr_spill_count"],
            scratch_bytes=kernel[".private_segment_fixed_size"],
            uses_dynamic_stack=kernel[".uses_dynamic_stack"],
        )
    except (struct.error, KeyError, TypeError) as error:
        raise ValueError(f"malformed code object: {error}") from error


def _metadata_note(elf: bytes) -> bytes:
    magic, machine, table, row_bytes, rows = struct.unpack_from("<4s14xH20xQ10xHH", elf)
    if (magic, machine) != (b"\x7fELF", _EM_AMDGPU):
        raise ValueError("not an AMD code object")
    for row in range(rows):
        section_type, at, size = struct.unpack_from("<4xI16xQQ", elf, table + row * row_bytes)
        end = at + size
        while section_type == _SHT_NOTE and at < end:
            owner_bytes, body_bytes, note_type = struct.unpack_from("<III", elf, at)
            body = at + 12 + _padded(owner_bytes)
            if note_type == _NT_AMDGPU_METADATA:
                return elf[body : body + body_bytes]
            at = body + _padded(body_bytes)
    raise ValueError("the code object has no metadata")


def _padded(size: int) -> int:
    return (size + 3) // 4 * 4


def _unpack(stream: io.BytesIO) -> Any:
    """One value, of the types that LLVM writes there."""
    (code,) = stream.read(1)
    if code < 0x80:
        return code
    if code in _CONSTANTS:
        return _CONSTANTS[code]
    if code in _UNSIGNED:
        return int.from_bytes(stream.read(_UNSIGNED[code]), "big")

    kind: type
    if code in _COUNTED:
        kind, width = _COUNTED[code]
        count = int.from_bytes(stream.read(width), "big")
    elif code < 0xC0:
        kind, first = (dict, 0x80) if code < 0x90 else (list, 0x90) if code < 0xA0 else (str, 0xA0)
        count = code - first
    else:
        raise ValueError(f"unexpected MessagePack type {code:#x}")

    if kind is str:
        return stream.read(count).decode()
    if kind is list:
        return [_unpack(stream) for _ in range(count)]
    return {_unpack(stream): _unpack(stream) for _ in range(count)}
