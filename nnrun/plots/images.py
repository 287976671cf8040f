"""Boxes, masks or the best classes, on the images that they were found in."""

import functools
import math
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from nnrun.graph import Array
from nnrun.jobs.detections import Detections, detections_in
from nnrun.jobs.inference import Result
from nnrun.jobs.ranking import Ranking
from nnrun.plots.figures import COLOURS, WIDTH, label, legend
from nnrun.runtime.model import Model

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

LEAST_SCORE = 0.5
MOST_BOXES = 30
SMALLEST_MASK = 8  # Pixels on a side.


def draw(figure: "Figure", model: Model, ranking: Ranking, results: Sequence[Result]) -> None:
    from nnrun.data.formats.image import shown

    columns = min(len(results), 4)
    rows = math.ceil(len(results) / columns)
    pictures = [shown(result.origins.files[0], 1200 // columns) for result in results]
    width = 6.5 if columns == 1 else WIDTH
    aspect = min(max(x.shape[0] / x.shape[1] for x in pictures), 1.5)
    figure.set_size_inches(width, rows * (width / columns * aspect + 0.75) + 0.5)
    panels = figure.subplots(rows, columns, squeeze=False).ravel()
    longest = int(110 / (columns + 0.5))  # Characters in a line of text.
    for axes in panels:
        axes.set_axis_off()
    for axes, result, pixels in zip(panels, results, pictures, strict=False):
        # A model sees its image stretched to the input, so its results are shares of the width and the height.
        axes.imshow(pixels, extent=(0, 1, 1, 0), aspect=pixels.shape[0] / pixels.shape[1], interpolation="antialiased")
        file = os.path.join(*result.origins.files[0].split(os.sep)[-2:])
        axes.set_title(label(file, longest), fontsize=8 if columns > 1 else 10)
        if found := detections_in(model, ranking, result.outputs):
            caption = _boxes(axes, found)
        elif mask := _mask_in(result.outputs):
            caption = _mask(axes, ranking, *mask)
        else:
            caption = _classes(ranking, result)
        text = "\n".join(label(line, longest) for line in caption)
        axes.annotate(text, (0, 0), (0, -4), "axes fraction", "offset points", verticalalignment="top", fontsize=8)


def _boxes(axes: "Axes", found: Detections) -> list[str]:
    """Returns the lines of a caption, as the others do."""
    from matplotlib.patches import Rectangle

    least = LEAST_SCORE if found.threshold is None else found.threshold
    kept = [n for n in np.argsort(-found.scores, kind="stable").tolist() if found.scores[n] >= least]
    for n in reversed(kept[:MOST_BOXES]):
        top, left, bottom, right = np.nan_to_num(found.boxes[n]).clip(0, 1).tolist()
        colour = COLOURS[found.classes[n] % len(COLOURS)]
        axes.add_patch(Rectangle((left, top), right - left, bottom - top, fill=False, edgecolor=colour, linewidth=1.8))
        plate = {"facecolor": colour, "edgecolor": "none", "pad": 1.5}
        name = f"{label(found.name(n), 20)} {found.scores[n]:.2f}"
        axes.text(left, top, name, color="white", fontsize=8, verticalalignment="top", bbox=plate, clip_on=True)
    return [f"{len(kept)} of score {least:g} or more" + f", {MOST_BOXES} drawn" * (len(kept) > MOST_BOXES)]


def _mask_in(outputs: Mapping[str, Array]) -> tuple[str, Array] | None:
    """The first output that covers the image, as [height, width, channels]."""
    for name, values in outputs.items():
        if values.ndim == 3 and values.dtype.kind in "iub":
            values = values[..., None]
        if values.ndim == 4 and len(values) == 1 and values.dtype.kind != "T":
            _, first, second, third = values.shape
            is_channels_first = (second == third != first) or first < min(SMALLEST_MASK, third)
            pixels = np.moveaxis(values[0], 0, -1) if is_channels_first else values[0]
            if min(pixels.shape[:2]) >= SMALLEST_MASK:
                return name, pixels
    return None


def _mask(axes: "Axes", ranking: Ranking, name: str, pixels: Array) -> list[str]:
    from matplotlib.colors import to_rgba_array
    from matplotlib.patches import Patch

    lay_over = functools.partial(axes.imshow, extent=(0, 1, 1, 0), aspect=axes.get_aspect(), interpolation="nearest")
    if pixels.shape[2] == 1 and pixels.dtype.kind == "f":
        values = np.nan_to_num(pixels[..., 0], posinf=0, neginf=0)
        low = min(values.min(), 0)
        high = max(values.max(), 1)
        overlay = np.broadcast_to(to_rgba_array(COLOURS[1]), (*values.shape, 4)).copy()
        overlay[..., 3] = 0.6 * (values - low) / (high - low)
        lay_over(overlay)
        return [f"{name}: clear at {low:.3g}, orange at {high:.3g}"]
    classes = pixels.argmax(2) if pixels.shape[2] > 1 else pixels[..., 0].astype(np.int64)
    labels = ranking.class_names(name, pixels.shape[2], strict=False) if pixels.shape[2] > 1 else ranking.given_labels
    overlay = to_rgba_array(COLOURS, 0.55)[(classes - 1) % len(COLOURS)]
    overlay[classes == 0] = 0  # The background, by convention.
    lay_over(overlay)
    present, counts = np.unique(classes[classes != 0], return_counts=True)
    largest = present[np.argsort(-counts, kind="stable")][:6].tolist()
    if largest:
        patches = [Patch(color=COLOURS[(n - 1) % len(COLOURS)]) for n in largest]
        names = [label(labels[n] if 0 <= n < len(labels) else n, 20) for n in largest]
        legend(axes, patches, names, loc="upper right", fontsize=7, frameon=True)
    return [f"{name}: class 0 is clear"]


def _classes(ranking: Ranking, result: Result) -> list[str]:
    for name, values in result.outputs.items():
        if values.size and values.dtype.kind != "T" and len(rows := ranking.scores(name, values, 1)) == 1:
            labels = ranking.class_names(name, rows.shape[1], strict=False)
            best = np.argsort(-rows[0], kind="stable")[:3].tolist()
            return [f"{rows[0, n]:.3f}  {labels[n] if labels else f'class {n}'}" for n in best]
    return ["No boxes, mask or classes"]
