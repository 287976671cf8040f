"""Counts instructions on emulated Cortex-M cores: python -m tools.benchmark.microcontroller [MODEL...]"""

import collections
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import nnrun
from tools.benchmark import page
from tools.benchmark.networks import Network, small_networks
from tools.boards import BOARDS

_BLOCK = re.compile(r"Trace \d+: \S+ \[\w+/(\w+)/\S+ ?(.*)")
_INSTRUCTION = re.compile(r"0x(\w+):")


def count(folder: Path, cpu: str) -> collections.Counter[str]:
    """The instructions of `net_run` in the folder's example, by function. QEMU logs each block, and each run of one."""
    board = BOARDS[cpu]
    board.build(folder, "-O2", "main.c", "libnet.a")
    board.run(folder)
    command = [*board.emulator, "program", "-d", "in_asm,exec,nochain"]
    lengths: dict[str, int] = {}
    counts = collections.Counter[str]()
    start = ""
    is_inside = False
    with subprocess.Popen(
        command, cwd=folder, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
    ) as run:
        for line in run.stderr or ():
            if found := _BLOCK.match(line):
                address, function = found.groups()
                is_inside = function == "net_run" or (is_inside and function != "main")
                counts[function] += lengths[address] * is_inside
                start = ""
            elif found := _INSTRUCTION.match(line):
                if not start:
                    start = found[1]
                    lengths[start] = 0
                lengths[start] += 1
    return +counts


def multiply_adds(content: bytes) -> int:
    analysis = nnrun.load(content).engine.analysis
    return sum(node.operator.multiply_adds(node) for node in analysis.checked(analysis.stored_shapes).graph.operations)


def _row(network: Network) -> list[str]:
    products = multiply_adds(network.content)
    cells = []
    for cpu in "cortex-m4", "cortex-m55":
        with tempfile.TemporaryDirectory() as folder:
            made = nnrun.export(network.content, cpu, "net", folder)
            counts = count(Path(folder), cpu)
        if cpu == "cortex-m4":
            sizes = made.flash_bytes - made.weight_bytes, made.weight_bytes, made.context_bytes, made.stack_bytes
            in_products = sum(
                number for function, number in counts.items() if re.match("net_(matmul|windows)", function)
            )
            cells += [*(f"{size:,}" for size in sizes), f"{in_products / products:.2f}"]
        cells.append(f"{counts.total() / products:.2f}")
    return [network.name, *cells]


def main() -> None:
    header = "Model", "Code", "Weights", "Context", "Stack", "M4, products", "M4, all", "M55, all"
    page.publish("microcontrollers", page.table(header, map(_row, small_networks(sys.argv[1:]))), "export.md")


if __name__ == "__main__":
    main()
