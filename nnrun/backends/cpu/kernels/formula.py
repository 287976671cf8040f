"""Makes the kernel of an element-wise formula: two plain loops around calls of scalar functions."""

from typing import Any

import numpy as np

from nnrun.backends.cpu.kernels import rounding, scalar, transcendental
from nnrun.backends.cpu.kernels.language import convert, exact

Statement = tuple[str, str, tuple[str, ...]]  # A function, its result's type, and its arguments.


def build(statements: tuple[Statement, ...], stores: tuple[tuple[str, str], ...], parameters: tuple[str, ...]) -> Any:
    """Views are named v0, v1...; scalars s0, s1...; and statement i's result is ti."""

    def read(name: str) -> str:
        return f"{name}_element" if name.startswith("v") else name

    sources = [name for _, _, arguments in statements for name in arguments] + [source for _, source in stores]
    # Everything is read before anything is written, because a target may be a source too.
    body = [f"{read(name)} = {name}[row, column]" for name in dict.fromkeys(sources) if name.startswith("v")]
    namespace = vars(scalar) | vars(transcendental) | vars(rounding) | {"convert": convert}
    for index, (function, dtype, arguments) in enumerate(statements):
        namespace[f"like{index}"] = np.dtype(dtype).type(0)
        body.append(f"t{index} = convert({function}({', '.join(map(read, arguments))}), like{index})")
    body += [f"{target}[row, column] = {read(source)}" for target, source in stores]
    lines = [
        f"def formula({', '.join(parameters)}):",
        f"    rows, columns = {stores[0][0]}.shape",
        "    for row in range(rows):",
        "        for column in range(columns):",
        *(" " * 12 + line for line in body),
    ]
    exec("\n".join(lines), namespace)
    return exact(namespace["formula"])
