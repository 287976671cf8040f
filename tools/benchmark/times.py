"""Times nnrun beside LiteRT and ONNX Runtime: python -m tools.benchmark.times [MODEL...]"""

import itertools
import math
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

from nnrun.backends.cpu.target import Target
from tools.benchmark import page, runners
from tools.benchmark.networks import Network, networks
from tools.benchmark.roofline import Roofline
from tools.benchmark.timing import race

PEERS = {"LiteRT": "#2a7ab0", "ONNX Runtime": "#e8a33d"}
LOSS = "#c0262d"


class Result(NamedTuple):
    """Seconds a call; infinite where a runtime does not take part."""

    name: str
    kind: str
    nnrun: float
    two_threads: float
    litert: float
    onnx: float
    limit: float


def measure(network: Network, roofline: Roofline) -> Result:
    ours = [runners.in_nnrun(network.content, threads, network.inputs) for threads in (1, 2)]
    in_litert = runners.in_litert(network.content, network.inputs)
    in_onnx = [runners.in_onnx_runtime(network.onnx)] if network.onnx else []
    one_thread, two_threads, *theirs = race([*ours, *in_litert, *in_onnx])
    litert = min(theirs[: len(in_litert)], default=math.inf)
    onnx = min(theirs[len(in_litert) :], default=math.inf)
    limit = roofline.least_seconds(network.products)
    return Result(network.name, network.kind, one_thread, two_threads, litert, onnx, limit)


def _row(result: Result) -> list[str]:
    litert, onnx, threads = (seconds / result.nnrun for seconds in (result.litert, result.onnx, result.two_threads))
    return [
        result.name,
        result.kind,
        f"{result.nnrun * 1e6:.0f} µs",
        f"{litert:.2f}x" if litert < math.inf else "refused",
        f"{onnx:.2f}x" if onnx < math.inf else "",
        f"{result.limit / result.nnrun:.0%}" if result.limit else "",
        f"{1 / threads:.2f}x",
    ]


def draw(results: Sequence[Result], title: str, path: Path) -> None:
    """A panel for each kind. Bars start at 1, so a loss points the other way."""
    from matplotlib import figure, patches, rc_context, ticker

    kinds = [(kind, list(group)) for kind, group in itertools.groupby(results, lambda result: result.kind)]
    chart = figure.Figure((8, 0.36 * len(results) + 1.4), layout="constrained")
    heights = [len(group) for _, group in kinds]
    panels = chart.subplots(len(kinds), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
    ratios = [1.0]
    for axes, (kind, group) in zip(panels, kinds, strict=True):
        for row, result in enumerate(group):
            for place, seconds, colour in zip(
                (row - 0.21, row + 0.21), (result.litert, result.onnx), PEERS.values(), strict=True
            ):
                if seconds == math.inf:
                    continue
                ratios.append(ratio := seconds / result.nnrun)
                bar = axes.barh(place, ratio - 1, height=0.4, left=1, color=colour)
                style = {"color": LOSS, "fontweight": "bold"} if ratio < 1 else {}
                axes.bar_label(bar, [f"{ratio:.2f}x"], padding=3, fontsize=8, **style)
        axes.set_yticks(range(len(group)), [result.name for result in group])
        axes.set_ylim(len(group) - 0.45, -0.55)
        axes.set_ylabel(kind.capitalize(), rotation=0, ha="right", va="center", fontweight="bold")
        axes.tick_params(which="both", length=0)
        axes.grid(axis="x", color="#dddddd")
        axes.set_axisbelow(True)
        axes.axvline(1, color="black", linewidth=1)
        axes.spines[["top", "right", "left"]].set_visible(False)
    limits = min(0.5, min(ratios) / 1.5), 1.5 * max(ratios)
    for axes in panels:
        axes.axvspan(limits[0], 1, color=LOSS, alpha=0.08, linewidth=0, zorder=0)
    panels[-1].set_xscale("log", base=2)
    panels[-1].set(xlim=limits, xlabel="Their time divided by nnrun's: under 1x is a loss")
    panels[-1].xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}x"))
    keys = [patches.Patch(color=colour, label=f"vs {peer}") for peer, colour in PEERS.items()]
    chart.legend(handles=keys, title=title, loc="outside upper center", ncols=len(keys), frameon=False)
    chart.align_ylabels()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "nnrun"}):
        chart.savefig(path, metadata={"Date": None})


def main() -> None:
    roofline = Roofline()
    host = Target.host()
    results = [measure(network, roofline) for network in networks(sys.argv[1:])]
    header = "Model", "Kind", "nnrun", "vs LiteRT", "vs ONNX Runtime", "Share of the roofline", "Two threads vs one"
    machine = (
        f"CPU: {host.cpu}, {host.lanes * 32}-bit vectors, "
        f"with a measured peak of {2e-9 * roofline.peak():.0f} GFLOP/s a core. "
        f"LiteRT {version('ai-edge-litert')}, ONNX Runtime {version('onnxruntime')}."
    )
    page.publish("times", f"{machine}\n\n{page.table(header, map(_row, results))}")
    draw(results, f"One thread, {host.cpu}", page.DOCS / "speed.svg")


if __name__ == "__main__":
    main()
