"""From a kernel to optimised LLVM IR and object code for any target.

numba must be imported with NUMBA_OPT=0: it only translates.
"""

from collections.abc import Container, Sequence

import llvmlite.binding as llvm

from nnrun.backends.cpu.abi import Compiled, Kernel, MapKernel
from nnrun.backends.cpu.compiler import architecture
from nnrun.backends.cpu.compiler.entry import BODY
from nnrun.backends.cpu.compiler.machine import target_machine
from nnrun.backends.cpu.compiler.maps import translate_map
from nnrun.backends.cpu.compiler.renderer import HOOKS
from nnrun.backends.cpu.compiler.symbols import outside_symbols
from nnrun.backends.cpu.kernels.language import Instance
from nnrun.backends.cpu.target import Target

# Unrolling a loop of unknown length gains nothing here, and pushes a tile's sums out of the registers.
llvm.set_option("", "-unroll-runtime=false")


def translated(kernel: Kernel, symbol: str, target: Target) -> list[str]:
    """Modules of LLVM IR, as text. A routine's depend only on the target's address bits and bounds checking."""
    code = kernel.code
    if isinstance(code, MapKernel):
        return translate_map(code, kernel.parameters, symbol, target)
    from nnrun.backends.cpu.compiler.routines import translate_routine  # Only this needs numba.

    return translate_routine(code.routine() if isinstance(code, Instance) else code, kernel.parameters, symbol, target)


def optimised_module(kernel: Kernel, symbol: str, target: Target) -> llvm.ModuleRef:
    """Its only public function is the kernel's entry point."""
    machine = target_machine(target)
    module = linked([*translated(kernel, symbol, target), architecture.definitions(target, HOOKS)], machine)
    keep_only(module, [symbol], apart=[BODY])
    optimise(module, machine, target.check_bounds)
    return module


def compile_kernel(kernel: Kernel, symbol: str, target: Target) -> Compiled:
    module = optimised_module(kernel, symbol, target)
    code = target_machine(target).emit_object(module)
    return Compiled(code, outside_symbols(module, code))


def linked(texts: Sequence[str], machine: llvm.TargetMachine) -> llvm.ModuleRef:
    module, *others = map(llvm.parse_assembly, texts)
    for part in module, *others:
        part.triple = machine.triple
        part.data_layout = str(machine.target_data)
    for other in others:
        module.link_in(other)
    return module


def keep_only(module: llvm.ModuleRef, public: Container[str], apart: Container[str] = ()) -> None:
    """Hides all else, and has it inlined unless it is to stay `apart`."""
    for variable in module.global_variables:
        if not variable.is_declaration:
            variable.linkage = "internal"
    for defined in module.functions:
        if not defined.is_declaration and defined.name not in public:
            defined.linkage = "internal"
            if defined.name not in apart:
                defined.add_function_attribute("alwaysinline")


def optimise(module: llvm.ModuleRef, machine: llvm.TargetMachine, checks_bounds: bool) -> None:
    """Vectorise first and unroll afterwards.

    LLVM's own order unrolls a tile's short loops into scalars, which it then fails to put together
    again on NEON. In this order each becomes vector instructions, and the tile's sums registers.
    """
    level = 2 if checks_bounds else 3  # Level 3 would copy a loop for each check in it, which can take many minutes.
    for vectorising in (True, False):
        options = llvm.create_pipeline_tuning_options(speed_level=level)
        options.loop_vectorization = options.loop_interleaving = vectorising
        options.loop_unrolling = not vectorising
        options.slp_vectorization = False
        passes = llvm.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
