"""Pictures with something for each layer."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from nnrun.errors import InputError
from nnrun.jobs.bench import Benchmark
from nnrun.jobs.comparison.tally import Comparison, LayerDifference
from nnrun.plots.figures import BLUE, RED, SLANTED, WIDTH, bars, hide_scale, label, time_label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_NAMED_LAYERS = 40
BARS = 12
DECADES = 8  # Of errors, below the largest.


def errors(figure: "Figure", found: Comparison) -> str:
    """Returns the headline."""
    rows = found.layers
    if len(rows) <= MOST_NAMED_LAYERS:
        figure.set_size_inches(WIDTH, 5)
        axes = figure.subplots()
        _by_layer(axes, rows, is_named=True)
        axes.set_xticks(range(len(rows)), [f"{label(row.op)}  {row.index}" for row in rows], fontsize=8, **SLANTED)
    else:
        figure.set_size_inches(WIDTH, 7)
        axes, below = figure.subplots(2, height_ratios=(3, 2))
        _by_layer(axes, rows, is_named=False)
        axes.set_xlabel("layer")
        axes.margins(x=0.01)
        _largest_own_errors(below, rows)
    samples = f" over {found.samples:,} samples" * (found.samples > 1)
    return f"Error by layer{samples}; at the outputs it is {found.output_error:.2g}"


def _by_layer(axes: "Axes", rows: Sequence[LayerDifference], is_named: bool) -> None:
    positions = range(len(rows)) if is_named else [row.index for row in rows]
    own = np.array([row.own_error or 0 for row in rows])
    total = np.array([row.error for row in rows])
    if (positive := np.concatenate([own[own > 0], total[total > 0]])).size:
        axes.set_yscale("log")
        top = np.ceil(np.log10(1.1 * positive.max()))
        axes.set_ylim(10 ** max(np.floor(np.log10(positive.min() / 1.5)), top - DECADES), 10**top)
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter("")
    else:
        axes.set_ylim(0, 1)
    own_bars = axes.bar(positions, own, 0.7 if is_named else 1, color=BLUE, linewidth=0)
    (line,) = axes.plot(positions, total, color=RED, linewidth=1.2, marker="o" if is_named else "", markersize=3.5)
    names = "own, from the baseline's inputs", "accumulated"
    axes.legend([own_bars, line], names, loc="lower right", bbox_to_anchor=(1, 1), ncols=2)
    axes.set_ylabel("RMS difference / baseline's RMS")
    axes.grid(axis="y")


def _largest_own_errors(axes: "Axes", rows: Sequence[LayerDifference]) -> None:
    worst = sorted((row for row in rows if row.own_error), key=lambda row: -(row.own_error or 0))[:10]
    values = [row.own_error or 0 for row in worst]
    ticks = [f"{label(row.op, 22)}  {row.index}" for row in worst]
    notes = [f"{value:.2g}   {label(row.baseline_tensor, 56)}" for value, row in zip(values, worst, strict=True)]
    bars(axes, ticks, values, notes, "Largest own errors, and their tensors" if worst else "No layer errs")
    axes.set_xlim(0, 2.3 * max(values, default=1))
    hide_scale(axes)


def profile(figure: "Figure", found: Benchmark) -> str:
    if found.profile is None or found.operators is None:
        raise InputError("The benchmark has no profile to draw. Make it with `profile=True`.")
    layers = found.profile
    is_long = len(layers) > BARS
    figure.set_size_inches(WIDTH + 1, 6.5 if is_long else 1.8 + 0.25 * max(len(layers), 4))
    parts = figure.subfigures(1 + is_long, squeeze=False, height_ratios=(2, 3) if is_long else (1,))[:, 0]
    by_operator, by_layer = parts[-1].subplots(1, 2)
    if is_long:
        _in_order(parts[0].subplots(), found)
    is_nested = any(row.subgraph for row in layers)
    places = [f"{label(row.op)}  " + f"{row.subgraph}." * is_nested + str(row.index) for row in layers]
    totals = [f"{label(row.op)} ({row.layers})" for row in found.operators]
    for axes, rows, names, title in (
        (by_operator, found.operators[:BARS], totals[:BARS], "By operator"),
        (by_layer, layers[:BARS], places[:BARS], "Slowest layers" if is_long else "By layer"),
    ):
        notes = [f"{time_label(row.seconds)}, {row.share:.1%}" for row in rows]
        bars(axes, names, [row.share for row in rows], notes, title)
        axes.set_xlim(0, 1.7 * max((row.share for row in rows), default=1))
        hide_scale(axes)
    return f"Where a call's {time_label(found.latency['p50'])} go"


def _in_order(axes: "Axes", found: Benchmark) -> None:
    layers = sorted(found.profile or (), key=lambda row: (row.subgraph, row.index))
    is_nested = any(row.subgraph for row in layers)
    positions = range(len(layers)) if is_nested else [row.index for row in layers]
    width = max(0.8, (positions[-1] - positions[0]) / 600)
    axes.bar(positions, [row.seconds * 1e6 for row in layers], width, color=BLUE, linewidth=0)
    axes.set(xlabel="timed layers, subgraph by subgraph" if is_nested else "layer", ylabel="µs")
    axes.locator_params(axis="x", integer=True)
    axes.margins(x=0.01)
    axes.grid(axis="y")
