"""Shows the innermost loops of a model's kernels, as compiled for this CPU or another.

python -m tools.assembly MODEL [CPU]
"""

import json
import os
import re
import sys
from collections.abc import Iterator

import llvmlite.binding as llvm

import nnrun
from nnrun.backends.cpu import cpu

ARM, X86 = "aarch64-unknown-linux-gnu", "x86_64-unknown-linux-gnu"
AVX2 = ("avx", "avx2", "fma")
CPUS = {
    "cortex-a53": (ARM, ()),
    "cortex-a76": (ARM, ("dotprod",)),
    "haswell": (X86, AVX2),
    "znver4": (X86, (*AVX2, "avx512f", "avx512bw", "avx512vnni")),
    "icelake-server": (X86, (*AVX2, "avx512f", "avx512bw", "avx512vnni")),
}
_LOOP = re.compile(r"^(\.LBB\w+):\n((?:(?!\.LBB\w+:).*\n)*?.*\1\n)", re.MULTILINE)


def pretend(name: str) -> None:
    """Lower and compile for another CPU. Kernels can then be read, but not run."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    triple, features = CPUS[name]
    other = cpu.Cpu(triple, name, frozenset(f"+{feature}" for feature in features))
    cpu.host = lambda: other  # type: ignore[assignment]


def inner_loops(path: str) -> Iterator[tuple[str, list[str]]]:
    """Each loop that has no other inside it: its kernel's name, and its instructions."""
    os.environ["NUMBA_OPT"] = "0"
    from nnrun.backends.cpu.compiler import backend, frontend  # numba reads its settings when it is imported.

    engine = nnrun.load(path).engine
    plan = engine.lower(engine.specialise(engine.stored_shapes)[0])
    for kernel in dict.fromkeys(plan.kernels.values()):
        if not kernel.name.startswith("control."):
            module = backend.optimise(frontend.translate(kernel, "kernel"), cpu.host())
            for _, body in _LOOP.findall(cpu.host().target_machine().emit_assembly(module)):
                yield (
                    kernel.name,
                    [" ".join(line.split()) for line in body.splitlines() if not line.strip().startswith(".")],
                )


if __name__ == "__main__":
    if len(sys.argv) > 2:
        pretend(sys.argv[2])
    print(json.dumps(list(inner_loops(sys.argv[1])), indent=1))
