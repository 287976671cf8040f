"""Times exported libraries beside the interpreter: python -m tools.benchmark.exported [MODEL...]"""

import functools
import sys

import numpy as np

import nnrun
from nnrun.backends.cpu.target import Target
from tools.benchmark import page, runners
from tools.benchmark.networks import Network, networks
from tools.benchmark.timing import race
from tools.libraries import Built, Loaded


def speed_up(network: Network) -> float:
    interpreter = nnrun.Interpreter(model_content=network.content)
    inputs = [np.ascontiguousarray(x) for x in network.inputs or runners.random_inputs(interpreter)]
    built = Built(network.content, Target.host(), [x.shape for x in inputs])
    library = Loaded(built)
    arrays = library.context, *inputs, *built.new_outputs()
    run = functools.partial(library.run, *(x.ctypes.data for x in arrays))
    assert run() == 0
    interpreted, exported = race([runners.in_nnrun(network.content, inputs=inputs), run])
    return interpreted / exported


def main() -> None:
    rows = [[network.name, f"{speed_up(network):.2f}x"] for network in networks(sys.argv[1:])]
    page.publish(
        "host",
        page.table((f"Model, on {Target.host().cpu}", "`Interpreter`'s time over the library's"), rows),
        "export.md",
    )


if __name__ == "__main__":
    main()
