"""The instructions of a code object, from the disassembler that comes with every hiprtc."""

import ctypes
import struct

from sglk._loader import runtime

_READ = ctypes.CFUNCTYPE(ctypes.c_uint64, ctypes.c_uint64, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_void_p)
_PRINT = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_void_p)
_ANNOTATE = ctypes.CFUNCTYPE(None, ctypes.c_uint64, ctypes.c_void_p)


def _executable_section(elf):
    (table,) = struct.unpack_from("<Q", elf, 0x28)
    entry_bytes, entries = struct.unpack_from("<HH", elf, 0x3A)
    sections = (struct.unpack_from("<8xQ8xQQ", elf, table + i * entry_bytes) for i in range(entries))
    (code,) = (elf[start : start + size] for flags, start, size in sections if flags & 4)
    return code


def disassemble(code_object, target):
    """Returns each instruction's text by its offset, in order."""
    comgr = ctypes.CDLL(next(path for path in runtime.compiler(True).libraries if "comgr" in path.name))
    code, listing, offset = _executable_section(code_object), {}, 0

    def read(start, to, size, _):
        piece = code[start : start + size]
        ctypes.memmove(to, piece, len(piece))
        return len(piece)

    def keep(text, _):
        listing[offset] = " ".join(text.decode().split())

    callbacks = _READ(read), _PRINT(keep), _ANNOTATE(lambda *_: None)
    handle, size = ctypes.c_uint64(), ctypes.c_uint64()
    isa = f"amdgcn-amd-amdhsa--{target}".encode()
    assert comgr.amd_comgr_create_disassembly_info(isa, *callbacks, ctypes.byref(handle)) == 0
    while offset < len(code):
        status = comgr.amd_comgr_disassemble_instruction(
            handle, ctypes.c_uint64(offset), None, ctypes.byref(size)
        )
        assert status == 0, f"no instruction at {offset:#x}"
        offset += size.value
    comgr.amd_comgr_destroy_disassembly_info(handle)
    return listing
