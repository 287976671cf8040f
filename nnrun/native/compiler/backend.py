"""LLVM IR to machine code."""

import struct

import llvmlite.binding as llvm

from nnrun.native.cpu import Cpu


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
    sections = {section.name(): section.data() for section in llvm.ObjectFileRef.from_data(code).sections()}
    for name_offset, section in struct.iter_unpack("<I2xH16x", sections.get(b".symtab", b"")):  # Elf64_Sym
        if name_offset and not section:
            names.add(sections[b".strtab"][name_offset:].partition(b"\0")[0].decode())
    return sorted(name for name in names if not name.startswith(("llvm.", "_GLOBAL_OFFSET_TABLE_")))
