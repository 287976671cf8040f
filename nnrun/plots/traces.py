"""Outputs over time."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from nnrun.graph import Array
from nnrun.jobs.datasets.origins import Origins
from nnrun.jobs.inference import Result
from nnrun.jobs.ranking import Ranking
from nnrun.plots.figures import COLOURS, WIDTH, bars, label, legend

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MOST_OUTPUTS = 6
MOST_BUCKETS = 2048
MOST_VALUES = 1 << 21
MOST_BARS = 15
MOST_MARKERS = 60


class Envelope:
    """The least and the greatest of each channel, over spans of steps that double as more steps come."""

    def __init__(self, channels: int) -> None:
        buckets = max(min(MOST_BUCKETS, MOST_VALUES // channels) // 2 * 2, 2)
        self._bounds = np.full((2, buckets, channels), np.nan, np.float32)
        self.channels = channels
        self.stride = 1
        self.steps = 0

    def add(self, rows: Array) -> None:
        while self.steps + len(rows) > self.stride * self._bounds.shape[1]:
            for bound, combine in zip(self._bounds, (np.fmin, np.fmax), strict=True):
                bound[: len(bound) // 2] = combine(bound[::2], bound[1::2])
                bound[len(bound) // 2 :] = np.nan
            self.stride *= 2
        buckets, starts = np.unique((self.steps + np.arange(len(rows))) // self.stride, return_index=True)
        finite = np.where(np.abs(rows) < 1e37, rows, np.nan)
        for bound, combine in zip(self._bounds, (np.fmin, np.fmax), strict=True):
            bound[buckets] = combine(bound[buckets], combine.reduceat(finite, starts))
        self.steps += len(rows)

    @property
    def bounds(self) -> Array:
        """[2, buckets, channels]"""
        return self._bounds[:, : -(-self.steps // self.stride)]


class Traces:
    def __init__(self, ranking: Ranking) -> None:
        self._ranking = ranking
        self._envelopes: dict[str, Envelope] = {}
        self._left_out = set[str]()
        self._first: Origins | None = None
        self._samples = 0

    @property
    def is_empty(self) -> bool:
        return not self._envelopes

    def append(self, result: Result) -> None:
        self._first = self._first or result.origins
        self._samples += len(result.origins.files)
        for name, values in result.outputs.items():
            if not values.size or values.dtype.kind == "T":
                continue
            rows = self._ranking.scores(name, values, result.vectors)
            if name not in self._envelopes and len(self._envelopes) < MOST_OUTPUTS and name not in self._left_out:
                self._envelopes[name] = Envelope(rows.shape[1])
            if name in self._envelopes and self._envelopes[name].channels == rows.shape[1]:
                self._envelopes[name].add(rows)
            else:
                self._left_out.add(name)

    def draw(self, figure: "Figure") -> str:
        """Returns the headline."""
        figure.set_size_inches(WIDTH, 1.4 + 2.3 * len(self._envelopes))
        panels = figure.subplots(len(self._envelopes), squeeze=False)[:, 0]
        for axes, (name, envelope) in zip(panels, self._envelopes.items(), strict=True):
            labels = self._ranking.class_names(name, envelope.channels, strict=False)
            if envelope.steps == 1:
                _one_row(axes, envelope.bounds[0, 0], labels)
            elif envelope.channels <= len(COLOURS) or labels:
                self._lines(axes, envelope, labels)
            else:
                self._heat(figure, axes, envelope)
            axes.set_title(label(name, 60))
        return f"Not drawn in full: {label(', '.join(sorted(self._left_out)), 70)}" if self._left_out else ""

    def _times(self, axes: "Axes", envelope: Envelope) -> tuple[float, float]:
        """Where the first step is, and how far apart two are."""
        origins = self._first
        assert origins
        steps = envelope.steps / self._samples
        if len(origins.shown) != 1 or "file" in origins.shown:
            axes.set_xlabel("sample" if self._samples > 1 else "step")
            axes.locator_params(axis="x", integer=True)
            return 0, 1 / steps if self._samples > 1 else 1
        axes.set_xlabel("start of the window, in " + ("seconds" if origins.rate else "rows"))
        return origins.rows[0] / (origins.rate or 1), origins.hop / (origins.rate or 1) / steps

    def _lines(self, axes: "Axes", envelope: Envelope, labels: Sequence[str]) -> None:
        low, high = envelope.bounds
        start, step = self._times(axes, envelope)
        times = start + np.arange(len(low)) * envelope.stride * step
        peaks = np.nan_to_num(high, nan=-np.inf).max(0)
        channels = sorted(np.argsort(-peaks, kind="stable")[: len(COLOURS)].tolist())
        marker = "o" if len(low) <= MOST_MARKERS else ""
        lines = []
        for channel, colour in zip(channels, COLOURS, strict=False):
            lines += axes.plot(times, high[:, channel], color=colour, linewidth=1.1, marker=marker, markersize=3)
            if envelope.stride > 1:
                axes.fill_between(times, low[:, channel], high[:, channel], color=colour, alpha=0.5, linewidth=0)
        if envelope.channels > 1 or labels:
            names = [label(labels[n] if labels else n) for n in channels]
            title = f"highest {len(channels)} of {envelope.channels:,}" if len(channels) < envelope.channels else None
            legend(axes, lines, names, loc="upper left", bbox_to_anchor=(1, 1), title=title)
        axes.margins(x=0.01)
        axes.grid(axis="y")

    def _heat(self, figure: "Figure", axes: "Axes", envelope: Envelope) -> None:
        low, high = envelope.bounds
        start, step = self._times(axes, envelope)
        extent = start, start + len(low) * envelope.stride * step, -0.5, envelope.channels - 0.5
        extremes = np.where(np.abs(low) > np.abs(high), low, high)
        image = axes.imshow(extremes.T, aspect="auto", origin="lower", extent=extent, interpolation="antialiased")
        figure.colorbar(image, ax=axes, pad=0.01)
        axes.set_ylabel("channel")


def _one_row(axes: "Axes", values: Array, labels: Sequence[str]) -> None:
    if len(values) > MOST_BARS and not labels:
        axes.plot(values, color=COLOURS[0], linewidth=1)
        axes.set_xlabel("position")
        axes.margins(x=0.01)
        return
    shown = (np.argsort(-values, kind="stable")[:10] if len(values) > MOST_BARS else np.arange(len(values))).tolist()
    names = [label(labels[n] if labels else n) for n in shown]
    bars(axes, names, np.nan_to_num(values[shown]).tolist(), [f"{values[n]:.3g}" for n in shown], "")
