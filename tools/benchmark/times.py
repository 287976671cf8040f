"""Times nnrun beside LiteRT and ONNX Runtime: python -m tools.benchmark.times [MODEL...]"""

import math
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from nnrun.backends.cpu.target import Target
from tools.benchmark import page, runners
from tools.benchmark.networks import Network, networks
from tools.benchmark.roofline import Roofline
from tools.benchmark.timing import race

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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


def _columns(results: Sequence[Result]) -> list[list[Result]]:
    """Two of about equal length, with each kind in one of them."""
    starts = [n for n in range(1, len(results)) if results[n].kind != results[n - 1].kind]
    middle = min(starts, key=lambda start: abs(2 * start - len(results)))
    return [list(results[:middle]), list(results[middle:])]


def _draw_column(axes: "Axes", results: Sequence[Result], rows: int) -> None:
    """Bars start at 1, so a loss points the other way."""
    for row, result in enumerate(results):
        for place, seconds, colour in zip(
            (row - 0.21, row + 0.21), (result.litert, result.onnx), PEERS.values(), strict=True
        ):
            if seconds < math.inf:
                ratio = seconds / result.nnrun
                bar = axes.barh(place, ratio - 1, height=0.4, left=1, color=colour)
                style: dict[str, Any] = {"color": LOSS, "fontweight": "bold"} if ratio < 1 else {}
                axes.bar_label(bar, [f"{ratio:.2f}x"], padding=3, fontsize=8, **style)
        if result.litert == math.inf:
            axes.annotate("refused", (1, row - 0.21), (3, 0), textcoords="offset points", va="center", fontsize=8)
        if row and result.kind != results[row - 1].kind:
            axes.axhline(row - 0.5, color="#999999", linewidth=0.6)
    axes.set_yticks(range(len(results)), [result.name for result in results], fontsize=9)
    axes.set_ylim(rows - 0.45, -0.55)
    axes.tick_params(which="both", length=0)
    axes.grid(axis="x", color="#dddddd")
    axes.set_axisbelow(True)
    axes.axvline(1, color="black", linewidth=1)
    axes.spines[["top", "right", "left"]].set_visible(False)


def draw(results: Sequence[Result], title: str, path: Path) -> None:
    from matplotlib import figure, patches, rc_context, ticker

    columns = _columns(results)
    rows = max(map(len, columns))
    ratios = [x / result.nnrun for result in results for x in (result.litert, result.onnx) if x < math.inf]
    limits = min(0.5, min(ratios) / 2), 2 * max(ratios)
    chart = figure.Figure((10, 0.32 * rows + 1.1), layout="constrained")
    for axes, column in zip(chart.subplots(ncols=len(columns)), columns, strict=True):
        _draw_column(axes, column, rows)
        axes.axvspan(limits[0], 1, color=LOSS, alpha=0.08, linewidth=0, zorder=0)
        axes.set_xscale("log", base=2)
        axes.set_xlim(limits)
        axes.xaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}x"))
    chart.supxlabel("Their time divided by nnrun's: under 1x is a loss", fontsize=10)
    keys = [patches.Patch(color=colour, label=f"vs {peer}") for peer, colour in PEERS.items()]
    chart.legend(handles=keys, title=title, loc="outside upper center", ncols=len(keys), frameon=False)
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
