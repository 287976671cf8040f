"""Finds what object code needs from the process that loads it."""

import struct
from collections.abc import Iterator

import llvmlite.binding as llvm

_MACH_O = b"\xcf\xfa\xed\xfe"
_LC_SYMTAB = 2
_N_TYPE = 0x0E


def outside_symbols(module: llvm.ModuleRef, code: bytes) -> list[str]:
    """What the object code needs from the process: what the module declares, and what LLVM has added."""
    names = {function.name for function in module.functions if function.is_declaration}
    names.update(_undefined_in_mach_o(code) if code.startswith(_MACH_O) else _undefined_in_elf(code))
    return sorted(name for name in names if not name.startswith(("llvm.", "_GLOBAL_OFFSET_TABLE_")))


def _undefined_in_elf(code: bytes) -> Iterator[str]:
    sections = {section.name(): section.data() for section in llvm.ObjectFileRef.from_data(code).sections()}
    for name_offset, section in struct.iter_unpack("<I2xH16x", sections.get(b".symtab", b"")):  # Elf64_Sym
        if name_offset and not section:
            yield _string(sections[b".strtab"], name_offset)


def _undefined_in_mach_o(code: bytes) -> Iterator[str]:
    (commands,) = struct.unpack_from("<I", code, 16)  # mach_header_64
    position = 32
    for _ in range(commands):
        kind, size = struct.unpack_from("<II", code, position)
        if kind == _LC_SYMTAB:
            table, count, strings = struct.unpack_from("<III", code, position + 8)
            for name_offset, flags in struct.iter_unpack("<IB11x", code[table : table + 16 * count]):  # nlist_64
                if not flags & _N_TYPE:
                    yield _string(code, strings + name_offset).removeprefix("_")
        position += size


def _string(table: bytes, start: int) -> str:
    return table[start : table.index(0, start)].decode()
