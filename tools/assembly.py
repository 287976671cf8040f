"""Shows the innermost loops of a model's kernels, as compiled for this CPU or another.

python -m tools.assembly MODEL [CPU]
"""

import json
import os
import re
import sys
from collections.abc import Iterator

from nnrun import formats
from nnrun.backends.cpu.compiler.machine import target_machine
from nnrun.backends.cpu.encoding import encode
from nnrun.backends.cpu.target import Target
from nnrun.runtime.engine import Engine
from nnrun.runtime.libraries import backend_for
from nnrun.runtime.settings import Settings

_LOOP = re.compile(r"^(\.LBB\w+):\n((?:(?!\.LBB\w+:).*\n)*?.*\1\n)", re.MULTILINE)


def inner_loops(path: str, target: Target) -> Iterator[tuple[str, list[str]]]:
    """Each loop that has no other inside it: its kernel's name, and its instructions."""
    os.environ["NUMBA_OPT"] = "0"
    from nnrun.backends.cpu.compiler.codegen import optimised_module  # numba reads its settings when it is imported.

    network = formats.read(path)
    engine = Engine(network, network.graphs[0], Settings(), backend_for(target))
    schedule = engine.plan(engine.analysis.stored_shapes).schedule
    for kernel in dict.fromkeys(encode(schedule).all_kernels):
        if kernel.parameters:  # The others only steer the program.
            assembly = target_machine(target).emit_assembly(optimised_module(kernel, "kernel", target))
            for _, body in _LOOP.findall(assembly):
                lines = [" ".join(line.split()) for line in body.splitlines()]
                yield kernel.code.name, [line for line in lines if not line.startswith(".")]


if __name__ == "__main__":
    chosen = Target.named(sys.argv[2] if len(sys.argv) > 2 else "host")
    print(json.dumps(list(inner_loops(sys.argv[1], chosen)), indent=1))
