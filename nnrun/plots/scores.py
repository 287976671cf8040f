"""Pictures of an evaluation."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from nnrun.graph import Array
from nnrun.jobs.evaluation.scores import Classification, Regression, percent
from nnrun.plots.figures import BLUE, RED, SLANTED, WIDTH, bars, hide_scale, label

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_NAMED_CLASSES = 40
MOST_COUNTED_CLASSES = 20  # Whose cells have room for a number.
BARS = 15


def confusion(figure: "Figure", found: Classification) -> str:
    """Returns the headline, as each of these functions does."""
    kept = [n for n, x in enumerate(found.classes) if x.samples or x.precision is not None]
    if found.confusion is None:
        figure.set_size_inches(WIDTH, 5)
        _weakest(figure.subplots(), found)
    elif len(kept) <= MOST_NAMED_CLASSES:
        names = [label(found.classes[n].label) for n in kept]
        side = max(3.6 + 0.17 * len(kept), 4.5) + 0.06 * max(map(len, names))
        figure.set_size_inches(max(side + 1, 6.5), side)
        _matrix(figure, figure.subplots(), np.array(found.confusion)[np.ix_(kept, kept)], names)
    else:
        figure.set_size_inches(WIDTH + 2, 6.5)
        panels = figure.subplot_mosaic([["dots", "pairs"], ["dots", "weakest"]], width_ratios=(5, 2))
        _dots(panels["dots"], np.array(found.confusion))
        _most_confused(panels["pairs"], np.array(found.confusion), [x.label for x in found.classes])
        _weakest(panels["weakest"], found, 10)
    headline = f"Accuracy {percent(found.accuracy)} over {found.samples:,} samples"
    if found.twin and found.agreement is not None:
        headline += f"\nThe twin's is {percent(found.twin.accuracy)}, and they agree on {percent(found.agreement)}"
    return headline


def _matrix(figure: "Figure", axes: "Axes", counts: Array, names: Sequence[str]) -> None:
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    image = axes.imshow(100 * shares, cmap="Blues", vmin=0, vmax=100, interpolation="nearest")
    if max(map(len, names)) > 3:
        axes.set_xticks(range(len(names)), names, **SLANTED)
    else:
        axes.set_xticks(range(len(names)), names)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="predicted", ylabel="truth")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    figure.colorbar(image, ax=axes, label="% of the true class", shrink=0.7)
    size = min(10, 330 / len(names) / max(len(f"{counts.max()}"), 2))
    for row, column in np.argwhere(counts).tolist() if len(names) <= MOST_COUNTED_CLASSES else ():
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, f"{counts[row, column]}", color=colour, fontsize=size, ha="center", va="center")


def _dots(axes: "Axes", counts: Array) -> None:
    """As pixels, single mistakes among a thousand classes would vanish."""
    rows, columns = np.nonzero(counts)
    shares = counts[rows, columns] / counts.sum(1)[rows]
    for is_right, colour, name in (True, BLUE, "right"), (False, RED, "wrong"):
        picked = (rows == columns) == is_right
        sizes = 1 + shares[picked] * max(4000 / len(counts), 20)
        axes.scatter(columns[picked], rows[picked], sizes, colour, linewidths=0, alpha=0.7, label=name, rasterized=True)
    edge = len(counts) * 0.01
    axes.set(xlim=(-edge, len(counts) + edge), ylim=(len(counts) + edge, -edge), aspect="equal")
    axes.set(xlabel="predicted class", ylabel="true class", title="A dot grows with its share of the true class")
    for handle in axes.legend(loc="lower right", bbox_to_anchor=(1, 0.99), ncols=2, columnspacing=0.5).legend_handles:
        handle.set_sizes([25])  # type: ignore[union-attr]


def _most_confused(axes: "Axes", counts: Array, names: Sequence[str]) -> None:
    wrong = counts - np.diag(np.diag(counts))
    worst = [divmod(n, len(counts)) for n in np.argsort(-wrong, None, "stable")[:10].tolist() if wrong.flat[n]]
    pairs = [f"{label(names[row], 18)} → {label(names[column], 18)}" for row, column in worst]
    values = [int(wrong[pair]) for pair in worst]
    bars(axes, pairs, values, [f"{n:,}" for n in values], "Most confused" if worst else "No mistakes")
    hide_scale(axes)


def _weakest(axes: "Axes", found: Classification, count: int = BARS) -> None:
    weakest = sorted((x for x in found.classes if x.samples), key=lambda x: x.recall or 0)[:count]
    recalls = [x.recall or 0 for x in weakest]
    notes = [f"{percent(recall)} of {x.samples:,}" for recall, x in zip(recalls, weakest, strict=True)]
    bars(axes, [label(x.label) for x in weakest], recalls, notes, "Lowest recall")
    axes.set_xlim(0, 1.7)
    hide_scale(axes)


def against_truth(figure: "Figure", found: Regression) -> str:
    figure.set_size_inches(WIDTH, 4.5)
    scatter, spread = figure.subplots(1, 2)
    sides = [("model", found, BLUE), *([("twin", found.twin, RED)] if found.twin else [])]
    points = [np.array(side.examples) for _, side, _ in sides]
    residuals = np.concatenate([x[:, 1] - x[:, 0] for x in points])
    margin = max(np.ptp(residuals), 1e-3 * np.abs(residuals).max(), 1e-12) / 40
    edges = np.linspace(residuals.min() - margin, residuals.max() + margin, 42)
    for (name, _, colour), (truth, values) in zip(sides, map(np.transpose, points), strict=True):
        scatter.scatter(truth, values, 8, colour, linewidths=0, alpha=0.6, label=name)
        spread.hist(values - truth, edges.tolist(), color=colour, alpha=0.6)
    scatter.axline((points[0][0, 0], points[0][0, 0]), slope=1, color="grey", linewidth=0.8)
    scatter.set(xlabel="truth", ylabel="predicted")
    spread.set(xlabel="predicted less truth", ylabel=f"of {len(points[0]):,} values drawn")
    if found.twin:
        scatter.legend(markerscale=2)
    twin = f"; the twin's are {found.twin.mae:.4g} and {found.twin.rmse:.4g}" if found.twin else ""
    return f"MAE {found.mae:.4g} and RMSE {found.rmse:.4g} over {found.samples:,} samples{twin}"
