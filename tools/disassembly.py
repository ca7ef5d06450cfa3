"""The instructions of a code object, from the disassembler that comes with every hiprtc."""

import ctypes
import re
import struct
from itertools import pairwise

from sglk._core.loader import runtime

_READ = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_uint64, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_void_p)
_PRINT = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)
_ANNOTATE = ctypes.CFUNCTYPE(None, ctypes.c_uint64, ctypes.c_void_p)


def _executable_section(elf: bytes) -> bytes:
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    entry_bytes, entries = struct.unpack_from("<HH", elf, 0x3A)
    sections = (struct.unpack_from("<8xQ8xQQ", elf, table + i * entry_bytes) for i in range(entries))
    (code,) = (elf[start : start + size] for flags, start, size in sections if flags & 4)
    return code


def _isa_name(comgr: ctypes.CDLL, target: str) -> bytes:
    count, name = ctypes.c_size_t(), ctypes.c_char_p()
    comgr.amd_comgr_get_isa_count(ctypes.byref(count))
    for index in range(count.value):
        comgr.amd_comgr_get_isa_name(ctypes.c_size_t(index), ctypes.byref(name))
        if name.value.decode().endswith(f"-{target}"):
            return name.value
    raise LookupError(f"comgr does not know {target}")


def disassemble(code_object: bytes, target: str) -> dict[int, str]:
    """Returns each instruction's text by its offset, in order."""
    comgr = ctypes.CDLL(next(path for path in runtime.compiler(True).libraries if "comgr" in path.name))
    code, listing, offset = _executable_section(code_object), {}, 0

    def read(start: int, to: int, size: int, _: object) -> int:
        piece = code[start : start + size]
        ctypes.memmove(to, piece, len(piece))
        return len(piece)

    def keep(text: bytes, _: object) -> None:
        listing[offset] = " ".join(text.decode().split())

    callbacks = _READ(read), _PRINT(keep), _ANNOTATE(lambda *_: None)
    handle, size = ctypes.c_uint64(), ctypes.c_uint64()
    isa = _isa_name(comgr, target)
    assert comgr.amd_comgr_create_disassembly_info(isa, *callbacks, ctypes.byref(handle)) == 0
    while offset < len(code):
        status = comgr.amd_comgr_disassemble_instruction(
            handle, ctypes.c_uint64(offset), None, ctypes.byref(size)
        )
        assert status == 0, f"no instruction at {offset:#x}"
        offset += size.value
    comgr.amd_comgr_destroy_disassembly_info(handle)
    return listing


def control_flow(listing: dict[int, str], any_wave: bool = False) -> dict[int, list[int]]:
    """The instructions that may follow each one, in a wave that has an active lane, or else in any wave."""
    never, always = ((), ()) if any_wave else (("s_cbranch_execz",), ("s_cbranch_execnz",))
    after = {}
    for offset, following in pairwise(listing):
        opcode, _, operand = listing[offset].partition(" ")
        after[offset] = [] if opcode in ("s_branch", "s_endpgm", *always) else [following]
        if re.fullmatch(r"s_branch|s_cbranch_.*", opcode) and opcode not in never:
            after[offset].append(following + 4 * ((int(operand) + 0x8000) % 0x10000 - 0x8000))
    return after
