"""LLVM IR to machine code."""

import struct
from collections.abc import Iterator

import llvmlite.binding as llvm

from nnrun.backends.cpu.cpu import Cpu

_MACH_O = b"\xcf\xfa\xed\xfe"
_LC_SYMTAB, _N_TYPE = 2, 0x0E


def optimise(module: llvm.ModuleRef, cpu: Cpu) -> llvm.ModuleRef:
    """Vectorise first and unroll afterwards.

    LLVM's own order unrolls a tile's short loops into scalars, which it then fails to put together
    again on NEON. In this order each becomes vector instructions, and the tile's sums registers.
    """
    machine = cpu.target_machine()
    module.triple, module.data_layout = cpu.triple, str(machine.target_data)
    for vectorising in (True, False):
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization = options.loop_interleaving = vectorising
        options.loop_unrolling = not vectorising
        options.slp_vectorization = False
        passes = llvm.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
    return module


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
    (commands,), position = struct.unpack_from("<I", code, 16), 32  # mach_header_64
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
