"""nnrun infer"""

import contextlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np

import nnrun
from nnrun import data
from nnrun.cli import options
from nnrun.cli.options import FILE
from nnrun.cli.results import Document, Summary, TopLines
from nnrun.cli.terminal import CHECK_FAILED, print_json, remark, with_progress
from nnrun.graph import Array
from nnrun.jobs import windows
from nnrun.jobs.expect import FLOAT_ATOL, FLOAT_RTOL, Expectation
from nnrun.jobs.ranking import Ranking

COUNT, TOLERANCE = click.IntRange(1), click.FloatRange(0)


@click.command()
@options.model_argument
@options.input_options
@click.option("--window", type=COUNT, metavar="ROWS", help="Cut a long recording into samples of this length.")
@click.option("--hop", type=COUNT, metavar="ROWS", help="The distance between windows.  [default: their length]")
@click.option("--stream", is_flag=True, help="Take the samples as frames in order, with state carried.")
@click.option("--feed", multiple=True, metavar="OUT=IN", help="In a stream, an output that feeds an input.")
@click.option("--load-state", type=FILE, help="Resume a stream from this file.")
@click.option("--save-state", type=FILE, help="Write a stream's state here when it ends.")
@click.option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    type=click.Path(),
    metavar="[NAME=]FILE",
    help="Write .npy, .npz, .csv or .json. May repeat.",
)
@click.option("--raw", is_flag=True, help="Give quantised outputs as their stored integers.")
@click.option("--top", type=COUNT, metavar="K", help="Print the K best classes of each sample.")
@click.option("--labels", type=FILE, help="A class name on each line.  [default: the model's own]")
@click.option("--expect", type=FILE, help="Exit 1 unless the outputs match those in this file.")
@click.option("--atol", type=TOLERANCE, metavar="X", help=f"Absolute tolerance.  [default: {FLOAT_ATOL} for floats]")
@click.option("--rtol", type=TOLERANCE, metavar="X", help=f"Relative tolerance.  [default: {FLOAT_RTOL} for floats]")
@options.json_option
@options.load_options
def infer(
    path: str, signature: str | None, backend: Any, threads: int, dim_correction: bool, raw: bool, **rest: Any
) -> None:
    """Run a model. Without an input, run it on seeded random data, as a smoke test.

    Example: nnrun infer model.tflite -i sample.csv --top 3
    """
    job = Job(path, **rest)
    model = nnrun.load(path, backend, threads, dim_correction, signature, raw)
    is_smoke_test = not (job.inputs or job.outputs or job.expect or job.stream)
    if is_smoke_test and signature is None and len(model.signatures) > 1:
        result: Any = [job.run(model.with_signature(name), f"{name}/") for name in model.signatures]
    else:
        result = job.run(model)
    if job.as_json:
        print_json(result)
    if job.expect and result["mismatches"]:
        raise SystemExit(CHECK_FAILED)


@dataclass(frozen=True)
class Job:
    path: str
    inputs: Sequence[str]
    columns: str | None
    pixel_range: tuple[float, float] | None
    window: int | None
    hop: int | None
    stream: bool
    feed: Sequence[str]
    load_state: Path | None
    save_state: Path | None
    outputs: Sequence[str]
    top: int | None
    labels: Path | None
    expect: Path | None
    atol: float | None
    rtol: float | None
    as_json: bool

    def __post_init__(self) -> None:
        if (self.feed or self.load_state or self.save_state) and not self.stream:
            raise click.UsageError("--feed, --load-state and --save-state go with --stream.")
        if self.hop and not self.window:
            raise click.UsageError("--hop goes with --window.")
        if self.window and not self.inputs:
            raise click.UsageError("--window needs a recording, given with -i.")

    def run(self, model: nnrun.Model, prefix: str = "") -> dict[str, Any]:
        """Run and print. Returns what JSON has to say."""
        names = list(model.entry.outputs)
        targets = [options.split_name(argument, names) for argument in self.outputs]
        self._protect_files(model, [Path(file) for _, file in targets])
        given = options.read_inputs(
            model, self.inputs, options.read_options(self.columns, self.pixel_range, bool(self.window))
        )
        ranking = Ranking(model.network, self.top or 1, self.labels) if self.top or self.labels else None
        display = Document(ranking) if self.as_json else TopLines(ranking) if ranking else Summary(prefix)
        expectation = Expectation(data.read_arrays(self.expect), names, self.atol, self.rtol) if self.expect else None
        stream = self._stream(model, names) if self.stream else None
        if self.window and not self.save_state:  # A state file keeps the rows that are left.
            self._account_for_rows(model, given, self.window, stream)
        with contextlib.ExitStack() as files:
            writers = []
            for name, file in targets:
                chosen = [name] if name else names
                writers.append((chosen, files.enter_context(data.output_writer(Path(file), chosen))))
            blocks = stream.run_in_blocks(given) if stream else model.run_in_blocks(self._samples(model, given))
            for block in map(_without_complex, with_progress(blocks, quiet=isinstance(display, TopLines))):
                for chosen, writer in writers:
                    writer.append({name: block[name] for name in chosen})
                display.append(block)
                if expectation:
                    expectation.append(block)
        if stream and self.save_state:  # Only once the outputs are safe, so that no frame is lost.
            stream.save(self.save_state)
        result: dict[str, Any] = {"model": self.path, "signature": model.signature, "random_inputs": not self.inputs}
        if isinstance(display, Document):
            result |= display.fields()
        else:
            display.show()
        if expectation:
            result["mismatches"] = mismatches = expectation.mismatches()
            for line in mismatches or [f"The outputs match {self.expect}."]:
                remark(line)
            if expectation.unchecked:
                remark(f"Not checked, as the golden file lacks them: {', '.join(expectation.unchecked)}.")
        return result

    def _protect_files(self, model: nnrun.Model, outputs: Sequence[Path]) -> None:
        """Before any work: all that is to be written can be, and replaces nothing else that this call names."""
        inputs = [options.split_name(argument, list(model.entry.inputs))[1] for argument in self.inputs]
        taken = [self.path, *inputs, self.labels, self.expect]
        for path in (*outputs, *filter(None, [self.save_state])):
            state = None if path is self.save_state else self.load_state  # A stream may resume in place.
            if os.path.realpath(path) in map(os.path.realpath, filter(None, [*taken, state])):
                raise click.UsageError(f"Writing {path} would replace another file of this command. Choose a new name.")
            data.require_writable(path)
            taken.append(path)

    def _account_for_rows(
        self, model: nnrun.Model, given: Mapping[str, Array], window: int, stream: nnrun.Stream | None
    ) -> None:
        for name in given.keys() & model.entry.inputs.keys():
            rows = max(len(windows.as_rows(given[name])) + (stream.rows_waiting(name) if stream else 0), 0)
            if rows < window:
                raise nnrun.InputError(f"The recording for {name!r} has {rows} rows, fewer than a window of {window}.")
            if unused := windows.left_over(rows, window, self.hop or window):
                remark(f"The last {unused} of {rows} rows for {name!r} do not fill a window, and are left out.")

    def _stream(self, model: nnrun.Model, names: Sequence[str]) -> nnrun.Stream:
        feed = dict(options.split_name(pair, names) for pair in self.feed)
        if "" in feed or len(feed) < len(self.feed):
            raise click.UsageError("--feed takes OUTPUT=INPUT, and each output once.")
        stream = nnrun.Stream(model, feed, self.window, self.hop)
        if self.load_state:
            stream.load(self.load_state)
        return stream

    def _samples(self, model: nnrun.Model, given: Mapping[str, Array]) -> Mapping[str, Array]:
        if not self.window:
            return given
        samples, hop = dict(given), self.hop or self.window
        for name in given.keys() & model.entry.inputs.keys():
            samples[name] = windows.cut(windows.as_rows(given[name]), model.entry.inputs[name], self.window, hop)
        return samples


def _without_complex(outputs: Mapping[str, Array]) -> dict[str, Array]:
    """Text has no form for complex numbers, so their two parts become a last axis."""
    return {name: np.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x for name, x in outputs.items()}
