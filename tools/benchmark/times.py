"""Times nnrun beside LiteRT and ONNX Runtime: python -m tools.benchmark.times [MODEL...]"""

import math
import sys
import time
from collections.abc import Sequence
from importlib.metadata import version
from typing import NamedTuple

from nnrun.backends.cpu.target import Target
from tools.benchmark import page, runners
from tools.benchmark.networks import Network, networks
from tools.benchmark.roofline import Roofline

ROUNDS = 30
ROUND_SECONDS = 0.01


class Result(NamedTuple):
    """Seconds a call; infinite where a runtime does not take part."""

    name: str
    nnrun: float
    two_threads: float
    litert: float
    onnx: float
    limit: float


def _seconds(call: runners.Call) -> float:
    call()
    count = 0
    began = time.perf_counter()
    while (elapsed := time.perf_counter() - began) < ROUND_SECONDS:
        call()
        count += 1
    return elapsed / count


def race(network: Network, roofline: Roofline) -> Result:
    """The runtimes take turns, and each one's best round counts."""
    entrants = [
        [runners.in_nnrun(network.content)],
        [runners.in_nnrun(network.content, threads=2)],
        runners.in_litert(network.content),
        [runners.in_onnx_runtime(network.recurrence)] if network.recurrence else [],
    ]
    rounds = [[min(map(_seconds, calls), default=math.inf) for calls in entrants] for _ in range(ROUNDS)]
    ours, two_threads, litert, onnx = map(min, zip(*rounds, strict=True))
    return Result(network.name, ours, two_threads, litert, onnx, roofline.least_seconds(network.products))


def _row(result: Result) -> list[str]:
    litert, onnx, threads = (seconds / result.nnrun for seconds in (result.litert, result.onnx, result.two_threads))
    return [
        result.name,
        f"{result.nnrun * 1e6:.0f} µs",
        f"{litert:.2f}x" if litert < math.inf else "refused",
        f"{onnx:.2f}x" if onnx < math.inf else "",
        f"{result.limit / result.nnrun:.0%}" if result.limit else "",
        f"{1 / threads:.2f}x",
    ]


def draw(results: Sequence[Result], title: str) -> None:
    from matplotlib import figure, rc_context

    shown = [result for result in results if result.litert < math.inf][::-1]
    chart = figure.Figure((7, 0.3 * len(shown) + 1), layout="constrained")
    axes = chart.subplots()
    ratios = [result.litert / result.nnrun for result in shown]
    bars = axes.barh(
        [result.name for result in shown], ratios, color=["#2a7ab0" if ratio >= 1 else "#c0504d" for ratio in ratios]
    )
    axes.bar_label(bars, fmt="%.2fx", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xlabel="LiteRT's time divided by nnrun's", title=title, xlim=(0, 1.12 * max(ratios)))
    axes.spines[["top", "right"]].set_visible(False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "nnrun"}):
        chart.savefig(page.DOCS / "speed.svg", metadata={"Date": None})


def main() -> None:
    roofline = Roofline()
    host = Target.host()
    results = [race(network, roofline) for network in networks(sys.argv[1:])]
    header = "Model", "nnrun", "vs LiteRT", "vs ONNX Runtime", "Share of the roofline", "Two threads vs one"
    machine = (
        f"CPU: {host.cpu}, {host.lanes * 32}-bit vectors, "
        f"with a measured peak of {2e-9 * roofline.peak():.0f} GFLOP/s a core. "
        f"LiteRT {version('ai-edge-litert')}, ONNX Runtime {version('onnxruntime')}."
    )
    page.publish("times", f"{machine}\n\n{page.table(header, map(_row, results))}")
    draw(results, f"One thread, {host.cpu}")


if __name__ == "__main__":
    main()
