"""nnrun infer"""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

import nnrun
from nnrun import data
from nnrun.cli import options
from nnrun.cli.options import FILE
from nnrun.cli.results import Document, Summary, TopLines
from nnrun.cli.terminal import CHECK_FAILED, orderly_termination, print_json, remark, with_progress
from nnrun.graph import Array
from nnrun.jobs import windows
from nnrun.jobs.expect import FLOAT_ATOL, FLOAT_RTOL, Expectation
from nnrun.jobs.ranking import Ranking
from nnrun.jobs.stream import keeps_resource_variables
from nnrun.records import frozen

COUNT = click.IntRange(1)
TOLERANCE = click.FloatRange(0)
Display = Document | TopLines | Summary


@click.command()
@options.model_argument
@options.input_options
@click.option("--window", type=COUNT, metavar="ROWS", help="Cut a long recording into samples of this length.")
@click.option("--hop", type=COUNT, metavar="ROWS", help="The distance between windows.  [default: their length]")
@click.option(
    "--stream/--no-stream", default=None, help="Carry state from each sample to the next, or start each afresh."
)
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
@click.option("--locale", metavar="CODE", help="Which of the model's own labels.  [default: the first]")
@click.option(
    "--expect",
    multiple=True,
    type=click.Path(),
    metavar="[NAME=]FILE",
    help="Exit 1 unless every output, or the one named, matches this file. May repeat.",
)
@click.option("--atol", type=TOLERANCE, metavar="X", help=f"Absolute tolerance.  [default: {FLOAT_ATOL} for floats]")
@click.option("--rtol", type=TOLERANCE, metavar="X", help=f"Relative tolerance.  [default: {FLOAT_RTOL} for floats]")
@options.json_option
@options.load_options
def infer(
    path: str,
    signature: str | None,
    backend: Any,
    threads: int,
    dim_correction: bool,
    raw: bool,
    device: str | None,
    precision: Any,
    **rest: Any,
) -> None:
    """Run a model. Without an input, run it on seeded random data, as a smoke test.

    Example: nnrun infer model.tflite -i sample.csv --top 3
    """
    job = Job(path, **rest)
    model = nnrun.load(path, backend, threads, dim_correction, signature, raw, device=device, precision=precision)
    is_smoke_test = not (job.inputs or job.outputs or job.expect or job.stream)
    with contextlib.ExitStack() as ending:
        if is_smoke_test and signature is None and len(model.signatures) > 1:
            result: Any = [job.run(model.with_signature(name), ending, f"{name}/") for name in model.signatures]
        else:
            result = job.run(model, ending)
        if job.as_json:
            print_json(result)
    if job.expect and result["mismatches"]:
        raise SystemExit(CHECK_FAILED)


@frozen()
class Job:
    path: str
    inputs: Sequence[str]
    reading: data.ReadOptions
    window: int | None
    hop: int | None
    stream: bool | None
    feed: Sequence[str]
    load_state: Path | None
    save_state: Path | None
    outputs: Sequence[str]
    top: int | None
    labels: Path | None
    locale: str | None
    expect: Sequence[str]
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

    def run(self, model: nnrun.Model, ending: contextlib.ExitStack, prefix: str = "") -> dict[str, Any]:
        """Run and print. Returns what JSON has to say. With a state file, files appear when `ending` closes."""
        names = list(model.entry.outputs)
        targets = [options.split_name(argument, names) for argument in self.outputs]
        self._protect_files(model, [Path(file) for _, file in targets])
        reading = replace(self.reading, as_recording=bool(self.window), as_frames=bool(self.stream))
        given = options.read_inputs(model, self.inputs, reading)
        display = self._display(model, prefix)
        goldens = [options.split_name(argument, names) for argument in self.expect]
        stream = self._stream(model, given, [name for name, _ in (*targets, *goldens) if name]) if self.stream else None
        names = stream.output_names(given) if stream else names
        expectation = Expectation(goldens, names, self.atol, self.rtol)
        if self.window and not self.save_state:  # A state file keeps the rows that are left.
            self._account_for_rows(model, given, self.window, stream)

        drafts = data.Drafts()
        with _output_files(targets, names, drafts) as write:
            pieces = stream.pieces(given) if stream else model.pieces(self._samples(model, given))
            for piece in with_progress(((x, x.share) for x in pieces), quiet=isinstance(display, TopLines)):
                block = data.without_complex(piece.outputs)
                write(block)
                display.append(block, piece.samples)
                expectation.append(block)
            ending.enter_context(orderly_termination())  # Until now no file had a name, so none could be left behind.
            ending.enter_context(drafts)
        if stream and self.save_state:
            with drafts.file(self.save_state) as state:
                stream.write_state(state)
        else:  # A state waits for the printing: if that fails, it must not run ahead of the results that were lost.
            ending.close()
        return self._conclude(model, display, expectation)

    def _display(self, model: nnrun.Model, prefix: str) -> Display:
        wants_classes = self.top or self.labels or self.locale
        ranking = Ranking(model, self.top or 1, self.labels, self.locale, remark) if wants_classes else None
        if self.as_json:
            return Document(ranking)
        return TopLines(ranking) if ranking else Summary(prefix)

    def _conclude(self, model: nnrun.Model, display: Display, expectation: Expectation) -> dict[str, Any]:
        result: dict[str, Any] = {"model": self.path, "signature": model.signature, "random_inputs": not self.inputs}
        if isinstance(display, Document):
            result |= display.fields()
        else:
            display.show()
        if self.expect:
            result["mismatches"] = mismatches = expectation.mismatches()
            for line in mismatches or [f"The outputs match {', '.join(self.expect)}."]:
                remark(line)
        return result

    def _protect_files(self, model: nnrun.Model, outputs: Sequence[Path]) -> None:
        """Before any work: all that is to be written can be, and replaces nothing else that this call names."""
        inputs = [options.split_name(argument, list(model.entry.inputs))[1] for argument in self.inputs]
        goldens = [options.split_name(argument, list(model.entry.outputs))[1] for argument in self.expect]
        taken = [self.path, *inputs, *goldens, self.labels]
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

    def _stream(self, model: nnrun.Model, given: Mapping[str, Array], named: Sequence[str]) -> nnrun.Stream:
        """A cache is an output only if the command names it, or if there would be no other."""
        names = list(model.entry.outputs)
        feed = dict(options.split_name(pair, names) for pair in self.feed)
        if "" in feed or len(feed) < len(self.feed):
            raise click.UsageError("--feed takes OUTPUT=INPUT, and each output once.")
        stream = nnrun.Stream(model, feed, self.window, self.hop, named)
        if not stream.output_names(given):
            stream = nnrun.Stream(model, feed, self.window, self.hop, names)
        if self.load_state:
            stream.load(self.load_state)
        return stream

    def _samples(self, model: nnrun.Model, given: Mapping[str, Array]) -> Mapping[str, Array]:
        samples = dict(given)
        if window := self.window:
            for name in given.keys() & model.entry.inputs.keys():
                samples[name] = windows.cut(
                    windows.as_rows(given[name]), model.entry.inputs[name], window, self.hop or window
                )
        if self.stream is None and keeps_resource_variables(model) and (calls := model.count_calls(samples)) > 1:
            raise nnrun.InputError(
                f"The model keeps state in variables, so these {calls} samples may be one stream or separate. "
                "Use --stream to carry the state from each to the next, or --no-stream to start each afresh."
            )
        return samples


@contextlib.contextmanager
def _output_files(
    targets: Sequence[tuple[str, str]], names: Sequence[str], drafts: data.Drafts
) -> Iterator[Callable[[Mapping[str, Array]], None]]:
    """Yields a function that appends a block of outputs to each file. A target without a name takes them all."""
    with contextlib.ExitStack() as files:
        writers = []
        for name, file in targets:
            chosen = [name] if name else names
            writers.append((chosen, files.enter_context(data.output_writer(Path(file), chosen, drafts))))

        def write(block: Mapping[str, Array]) -> None:
            for chosen, writer in writers:
                writer.append({name: block[name] for name in chosen})

        yield write
