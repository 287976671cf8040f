"""LLVM's description of a target."""

import llvmlite.binding as llvm

from nnrun.backends.cpu.target import Target


def target_machine(target: Target) -> llvm.TargetMachine:
    if target.triple == llvm.get_process_triple():  # The others would take megabytes of the user's memory.
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    # LLVM keeps to 256 bits on Intel's AVX-512 cores unless it is told otherwise.
    features = [*target.features, "-prefer-256-bit"] if target.has("avx512f") else target.features
    relocation = "default" if target.is_arm else "static"
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, ",".join(features), opt=3, reloc=relocation, jit=True
    )
