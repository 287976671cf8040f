"""LLVM's description of a target."""

import llvmlite.binding as llvm

from nnrun.backends.cpu.target import Target


def target_machine(target: Target, for_library: bool = False) -> llvm.TargetMachine:
    """Its code is for loading into this process, unless it is for a library."""
    if target.triple == llvm.get_process_triple():  # The others would take megabytes of the user's memory.
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
    else:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    # LLVM keeps to 256 bits on Intel's AVX-512 cores unless it is told otherwise.
    features = [*target.features, "-prefer-256-bit"] if target.has("avx512f") else [*target.features]
    if for_library:
        features += ["+reserve-x18"] if target.is_aarch64 else []  # Android keeps its shadow call stack there.
        options: dict[str, object] = {"reloc": "static" if target.is_cortex_m else "pic", "codemodel": "small"}
    else:
        options = {"reloc": "default" if target.is_aarch64 else "static", "jit": True}
    return llvm.Target.from_triple(target.triple).create_target_machine(target.cpu, ",".join(features), 3, **options)
