"""Counts instructions on emulated Arm cores, and estimates inner loops: python -m tools.benchmark.arm [MODEL...]"""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tools.benchmark import page
from tools.benchmark.networks import networks

ARM = Path(__file__).parents[2] / ".arm"
CORES = "cortex-a76", "cortex-a53"
# llvm-mca's own cortex-a76 is a model of the A57. The Neoverse N1 is the A76's twin.
PIPELINES = {"cortex-a76": "neoverse-n1", "cortex-a53": "cortex-a53"}
MULTIPLIES = {"fmla": 4, "sdot": 16, "smlal": 4, "smlal2": 4}
ESTIMATED = "MLP, batch 1", "MLP, batch 64", "MLP, batch 64, int8"


def count(core: str, paths: Sequence[Path]) -> list[str]:
    """For each model, nnrun's instructions and their share of the fewest that LiteRT needs."""
    environment = os.environ | {"QEMU_CPU": core, "QEMU_PLUGIN": str(ARM / "icount.so"), "OPENBLAS_NUM_THREADS": "1"}
    command = [ARM / "python", "-m", "tools.benchmark.count", *paths]
    log = subprocess.run(list(map(str, command)), env=environment, stderr=subprocess.PIPE, text=True, check=True).stderr
    cells = []
    for section in log.split("model\n")[1:]:
        ours, *theirs = map(int, re.findall(r"icount (\d+)", section)[1::2])
        cells.append(f"{ours / 1e6:.2f} M" + (f", {ours / min(theirs):.2f}x" if theirs else ""))
    return cells


def estimate(core: str, name: str, path: Path) -> list[str]:
    """The inner loop with the most multiply-adds."""

    def multiplies(body: Sequence[str]) -> int:
        return sum(MULTIPLIES.get(line.split()[0], 0) for line in body)

    loops = json.loads(subprocess.check_output([sys.executable, "-m", "tools.assembly", path, core]))
    body = max((body for kernel, body in loops if kernel.startswith("matmul")), key=multiplies)
    command = [str(ARM / "llvm/bin/llvm-mca"), "-mtriple=aarch64", f"-mcpu={PIPELINES[core]}", "-iterations=100"]
    report = subprocess.run(command, input="\n".join(body), capture_output=True, text=True, check=True).stdout
    cycles = int(re.findall(r"Total Cycles:\s+(\d+)", report)[0]) / 100
    return [f"{name}, {core}", str(len(body)), f"{cycles:.1f}", f"{multiplies(body) / cycles:.1f}"]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        paths = {}
        for number, network in enumerate(networks(sys.argv[1:])):
            paths[network.name] = Path(folder, f"{number}.tflite")
            paths[network.name].write_bytes(network.content)
            np.savez(paths[network.name].with_suffix(".npz"), *network.inputs)
        columns = pool.map(lambda core: count(core, list(paths.values())), CORES)
        counts = page.table(("Model", *CORES), zip(paths, *columns, strict=True))
        rows = [estimate(core, name, paths[name]) for name in ESTIMATED for core in CORES]
    estimates = page.table(("Inner loop", "Instructions", "Estimated cycles", "Multiply-adds a cycle"), rows)
    page.publish("arm", f"{counts}\n\n{estimates}")


if __name__ == "__main__":
    main()
