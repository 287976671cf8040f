"""The ways in which `nnrun infer` prints outputs. Each takes them a result at a time."""

import dataclasses
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import click
import numpy as np

from nnrun import data
from nnrun.cli.terminal import print_json, say
from nnrun.errors import InputError
from nnrun.graph import Array, format_shape
from nnrun.graph.types import type_name
from nnrun.jobs.inference import Result
from nnrun.jobs.ranking import Ranked, Ranking
from nnrun.jobs.saving import origin_columns, sound_rate
from nnrun.runtime.pool import join
from nnrun.text import inert

VALUES_SHOWN = 16


class Display:
    """This one prints nothing."""

    is_prompt = False  # Whether it prints each result as it comes.
    names: Sequence[str] = ()  # Of the outputs to print, if not all.

    def append(self, result: Result) -> None:
        chosen = {name: result.outputs[name] for name in self.names}
        self._take(dataclasses.replace(result, outputs=chosen) if chosen else result)

    def _take(self, result: Result) -> None:
        pass

    def conclude(self) -> dict[str, Any]:
        """Print what is left. Returns what is for the JSON document."""
        return {}


def display_for(
    form: str | None, ranking: Ranking | None, names: Sequence[str], prefix: str, is_by_file: bool
) -> Display:
    display: Display
    match form:
        case "json":
            display = Document(ranking)
        case "jsonl":
            display = JsonLines(ranking)
        case "csv":
            display = CsvLines()
        case "raw" | "pcm":
            display = Bytes(form)
        case "junit":
            display = Display()
        case _:
            display = TopLines(ranking) if ranking else Summary(prefix, is_by_file)
    display.names = names
    return display


@dataclass
class _Statistics:
    first: Array
    blocks: int = 0
    rows: int = 0
    size: int = 0
    not_finite: int = 0
    total: float = 0
    extremes: list[Any] = field(default_factory=list)

    def add(self, array: Array) -> None:
        self.blocks = self.blocks + 1
        self.rows = self.rows + len(np.atleast_1d(array))
        self.size = self.size + array.size
        if array.dtype.kind == "T":
            return
        self.not_finite += array.size - int(np.isfinite(array).sum())
        if array.size and not self.not_finite:
            self.total += float(array.sum(dtype=float))
            self.extremes = [min([array.min(), *self.extremes]), max([array.max(), *self.extremes])]


class Summary(Display):
    def __init__(self, prefix: str, is_by_file: bool) -> None:
        self._prefix = prefix
        self.is_prompt = is_by_file
        self._outputs: dict[str, _Statistics] = {}
        self._samples = 0

    def _take(self, result: Result) -> None:
        for piece in result.by_file() if self.is_prompt else [result]:
            if self.is_prompt and (prefix := f"{piece.origins.files[0]}: ") != self._prefix:
                self.conclude()
                self._prefix = prefix
            for name, array in piece.outputs.items():
                self._outputs.setdefault(name, _Statistics(array)).add(array)
            self._samples += piece.vectors

    def conclude(self) -> dict[str, Any]:
        for name, seen in self._outputs.items():
            first = seen.first
            shape = first.shape if seen.blocks == 1 else (seen.rows, *first.shape[1:])
            say(f"{self._prefix}{name}: {type_name(first.dtype)}{format_shape(shape)}")
            shown = first.ravel()[:VALUES_SHOWN].tolist()
            words = [f"{value:.4g}" if isinstance(value, float) else repr(value) for value in shown]
            say(f"  values  {' '.join(words)}{' ...' if seen.size > len(shown) else ''}")
            if seen.not_finite:
                say(f"  {seen.not_finite} of {seen.size} values are NaN or infinite")
            elif seen.size > 1 and seen.extremes:
                best = f"  argmax {first.argmax()}" if self._samples == 1 and seen.size == shape[-1] else ""
                say(
                    f"  min {seen.extremes[0]:.4g}  mean {seen.total / seen.size:.4g}  max {seen.extremes[1]:.4g}{best}"
                )
        self._outputs = {}
        self._samples = 0
        return {}


class TopLines(Display):
    """A line for each row of scores: labels and scores in turn, and then where it came from, between tabs."""

    is_prompt = True

    def __init__(self, ranking: Ranking) -> None:
        self._ranking = ranking

    def _take(self, result: Result) -> None:
        for name, rows in self._ranking.rank(result.outputs, result.vectors).items():
            start = [name] * (len(result.outputs) > 1)
            origins = result.origins.fields(len(rows)).values()
            lines = (
                [*start, *(word for label, score in row for word in (label, f"{score:.4g}")), *origin]
                for row, *origin in zip(rows, *origins, strict=True)
            )
            click.echo("\n".join("\t".join(map(inert, line)) for line in lines))


class CsvLines(Display):
    is_prompt = True

    def __init__(self) -> None:
        self._row_shapes: dict[str, tuple[int, ...]] = {}

    def _take(self, result: Result) -> None:
        from nnrun.data.formats.delimited.outputs import header_line, value_lines

        samples = len(result.origins.files)  # A vector is one row, or a frame would not be one line.
        columns = {
            name: x if x.ndim > 1 else x.reshape(samples) if x.size == samples else x.reshape(samples, -1)
            for name, x in result.outputs.items()
        }
        if len(counts := set(map(len, columns.values()))) > 1:
            raise InputError(
                "The outputs differ in their number of rows. Choose one with -o NAME=-, or --format jsonl."
            )
        if counts == {0}:
            return
        columns |= origin_columns(result.origins, counts.pop(), columns)
        row_shapes = {name: array.shape[1:] for name, array in columns.items()}
        if self._row_shapes not in ({}, row_shapes):
            raise InputError("The outputs' shapes differ from sample to sample. Use --format jsonl.")
        text = ("" if self._row_shapes else header_line(row_shapes)) + value_lines(columns.values())
        self._row_shapes = row_shapes
        click.echo("\n".join(map(inert, text.split("\n"))) if sys.stdout.isatty() else text, nl=False, color=True)


class Bytes(Display):
    """One output's little-endian values as they are, or as 16-bit sound."""

    is_prompt = True

    def __init__(self, form: str) -> None:
        if sys.stdout.isatty():
            raise click.UsageError(f"--format {form} is not text. Send it to a file or a pipe.")
        self._form = form

    def _take(self, result: Result) -> None:
        (name, values), *others = result.outputs.items()
        if others or values.dtype.kind == "T":
            raise InputError(f"--format {self._form} takes one output of numbers. Choose it with -o NAME=-.")
        if self._form == "pcm":
            from nnrun.data.formats.audio import as_pcm

            sound_rate(result, 1)  # It refuses windows that overlap.
            values = as_pcm(name, values)
        click.echo(values.astype(values.dtype.newbyteorder("<")).tobytes(), nl=False)


class JsonLines(Display):
    is_prompt = True

    def __init__(self, ranking: Ranking | None) -> None:
        self._ranking = ranking

    def _take(self, result: Result) -> None:
        origins = result.origins.fields()
        print_json(
            *(
                {key: values[position] for key, values in origins.items()}
                | _fields(x.outputs, x.vectors, self._ranking)
                for position, x in enumerate(result.by_sample())
            )
        )


class Document(Display):
    """Everything, for JSON. Unlike the others it holds all the outputs in memory."""

    def __init__(self, ranking: Ranking | None) -> None:
        self._ranking = ranking
        self._results: list[Result] = []

    def _take(self, result: Result) -> None:
        self._results.append(result)

    def conclude(self) -> dict[str, Any]:
        blocks = [result.outputs for result in self._results]
        outputs = join(blocks) if len(blocks) > 1 else next(iter(blocks), {})
        fields = _fields(outputs, sum(result.vectors for result in self._results), self._ranking)
        origins = [origin for result in self._results for origin in _records(result.origins.fields())]
        return fields | ({"origins": origins} if origins else {})


def _records(columns: Mapping[str, Sequence[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))


def _fields(outputs: Mapping[str, Array], vectors: int, ranking: Ranking | None) -> dict[str, Any]:
    fields: dict[str, Any] = {"outputs": {name: data.tensor_json(array) for name, array in outputs.items()}}
    if ranking:
        fields["top"] = {name: list(map(_classes, rows)) for name, rows in ranking.rank(outputs, vectors).items()}
    return fields


def _classes(row: Sequence[Ranked]) -> list[dict[str, Any]]:
    return [{"label": label, "score": data.tensor_json(np.array(score))["values"]} for label, score in row]
