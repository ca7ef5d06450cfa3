"""Stands in for a GPU on which one of our kernels is wrong."""

from tools.kernel import with_includes_inlined

from sglk._core.loader import runtime


def crc64(data):
    crc = (1 << 64) - 1
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0xC96C5795D7870F42 * (crc & 1)
    return crc ^ (1 << 64) - 1


def spoil(name, old, new, folder):
    """Leaves one entry, with the right key and checksum, and the code of an edited source."""
    target = runtime.target_of(None)
    (variant,) = (each for each in runtime.catalogue(target.name) if each.name == name)
    runtime.prewarm(name, target.name, folder)
    source = with_includes_inlined(variant.source, "entry", "nvidia", set())
    assert old in source
    code = runtime.compile_probe(source.replace(old, new), target)
    (entry,) = folder.glob("*.sglk")
    right = entry.read_bytes()
    key = right[24:][: int.from_bytes(right[12:16], "little")]
    wrong = right[:16] + len(code).to_bytes(8, "little") + key + code
    entry.unlink()
    entry.write_bytes(wrong + crc64(wrong).to_bytes(8, "little"))
