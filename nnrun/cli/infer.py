"""nnrun infer"""

import contextlib
import dataclasses
import itertools
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import nnrun
from nnrun.cli import options, results
from nnrun.cli.help import command, option
from nnrun.cli.interruptions import Interruptions, orderly_termination
from nnrun.cli.options import COUNT, FILE, NOT_NEGATIVE, gate_option, output_option, stream_option
from nnrun.cli.terminal import CHECK_FAILED, print_json, print_junit, progress_bar, remark
from nnrun.data import Drafts, without_complex
from nnrun.data.writing import WriteOptions
from nnrun.jobs import inference, saving
from nnrun.jobs.datasets.dataset import DataSet, split_name
from nnrun.jobs.datasets.parts import Parts
from nnrun.jobs.expect import FLOAT_ATOL, FLOAT_RTOL, Expectation
from nnrun.jobs.ranking import Ranking
from nnrun.records import frozen

if TYPE_CHECKING:
    from nnrun.plots import Picture

STDOUT = "-"


@command(short_help="Run a model on a file, a folder or a live pipe.")
@options.model_argument
@options.data_options
@stream_option("--load-state", type=FILE, help="Resume a stream from this file.")
@stream_option("--save-state", type=FILE, help="Write a stream's state here when it ends.")
@option(
    "-o",
    "--output",
    "outputs",
    multiple=True,
    type=click.Path(),
    metavar="[NAME=]FILE",
    help="Write .npy, .npz, .csv, .json, .wav or .png; * for each input file's name; - for stdout. May repeat.",
)
@output_option(
    "--output-range", type=(float, float), metavar="LOW HIGH", help="Black and white in an image.  [default: 0 1]"
)
@output_option("--raw", is_flag=True, help="Give quantised outputs as their stored integers.")
@option("--top", type=COUNT, metavar="K", help="Print the K best classes of each sample.")
@options.label_options
@gate_option(
    "--expect",
    multiple=True,
    type=click.Path(),
    metavar="[NAME=]FILE",
    help="Exit 1 unless every output, or the one named, matches this file. May repeat.",
)
@gate_option("--atol", type=NOT_NEGATIVE, metavar="X", help=f"Absolute tolerance.  [default: {FLOAT_ATOL} for floats]")
@gate_option("--rtol", type=NOT_NEGATIVE, metavar="X", help=f"Relative tolerance.  [default: {FLOAT_RTOL} for floats]")
@options.plot_option("the outputs")
@options.format_options(
    "summary", "json", "jsonl", "csv", "raw", "pcm", "junit", default="summary, or jsonl for a live stream"
)
@options.load_options
def infer(path: str, settings: Mapping[str, Any], raw: bool, **rest: Any) -> None:
    """Run a model on your data or, as a smoke test, on seeded random data.

    \b
    Example: nnrun infer model.tflite -i photo.jpg --top 3
             nnrun infer model.tflite -i log.csv --window 64 -o scores.csv
             arecord | nnrun infer model.tflite -i - --stream
    """
    job = Job(path, **rest)
    model = nnrun.load(path, raw=raw, **settings)
    is_smoke_test = not (job.data.inputs or job.outputs or job.expect or job.stream or job.plot)
    with contextlib.ExitStack() as ending:
        if is_smoke_test and model.signature is None and len(model.signatures) > 1:
            found: Any = [job.run(model.with_signature(name), ending, f"{name}/") for name in model.signatures]
        else:
            found = job.run(model, ending)
        if job.form == "json":
            print_json(found)
    job.interruptions.exit_if_received()
    if job.expect and found["mismatches"]:
        raise SystemExit(CHECK_FAILED)


@frozen()
class Job:
    path: str
    data: DataSet
    stream: bool | None
    feed: Sequence[str]
    load_state: Path | None
    save_state: Path | None
    outputs: Sequence[str]
    output_range: tuple[float, float] | None
    top: int | None
    labels: Path | None
    locale: str | None
    expect: Sequence[str]
    atol: float | None
    rtol: float | None
    plot: Path | None
    form: str | None
    interruptions: Interruptions = dataclasses.field(default_factory=Interruptions)

    def __post_init__(self) -> None:
        if (self.load_state or self.save_state) and not self.stream:
            raise click.UsageError("--load-state and --save-state go with --stream.")
        if self.form == "junit" and not self.expect:
            raise click.UsageError("--format junit goes with --expect.")
        if self.top and self.form in ("csv", "raw", "pcm", "junit"):
            raise click.UsageError("--top prints lines of its own, or goes with --format json or jsonl.")

    def run(self, model: nnrun.Model, ending: contextlib.ExitStack, prefix: str = "") -> dict[str, Any]:
        """Run and print. Returns what JSON has to say. With a state file, files appear when `ending` closes."""
        names = list(model.entry.outputs)
        targets = [split_name(argument, names) for argument in self.outputs]
        goldens = [split_name(argument, names) for argument in self.expect]
        drafts = Drafts()
        parts, files = self._files(model, targets, [file for _, file in goldens], drafts)
        stream = self._stream(model, parts, [name for name, _ in (*targets, *goldens) if name])
        wants_classes = self.top or ((self.labels or self.locale) and not self.plot)
        ranking = self._ranking(model) if wants_classes else None
        display = self._display(parts, ranking, [name for name, file in targets if file == STDOUT], prefix)
        expectation = Expectation(goldens, self.atol, self.rtol)
        picture = self._picture(model)

        ending.enter_context(self.interruptions)
        ending.enter_context(drafts)
        with contextlib.ExitStack() as writing:
            takers: list[Any] = [*map(writing.enter_context, files), expectation, *filter(None, [picture])]
            if any(file.is_for_each for file in files):  # These are drafted as they come.
                self.interruptions.enter_context(orderly_termination())
            for result in self._results(model, parts, stream, quiet=display.is_prompt and sys.stdout.isatty()):
                for taker in takers:
                    taker.append(result)
                with self.interruptions.sparing_a_closed_pipe():
                    display.append(result)
            for file in () if self.interruptions.received else files:  # No results are no reason to lose older ones.
                file.finish(names, parts.notes.rate)
            self.interruptions.enter_context(orderly_termination())  # A file without a name cannot be left behind.
        if picture and self.plot:
            picture.draft(self.plot, drafts)
        if stream and self.save_state:
            with drafts.file(self.save_state) as state:
                stream.write_state(state)
        else:  # A state waits for the printing: if that fails, it must not run ahead of the results that were lost.
            ending.close()
        return self._conclude(model, display, expectation)

    def _files(
        self, model: nnrun.Model, targets: Sequence[tuple[str, str]], goldens: Sequence[str], drafts: Drafts
    ) -> tuple[Parts, list[saving.OutputFile]]:
        read = [self.path, *goldens, *map(str, filter(None, [self.labels]))]
        data = dataclasses.replace(self.data, waiting=self.interruptions.waiting)
        parts = Parts([model], data, self.stream, others=read)
        writing = WriteOptions(self.data.sample_rate, self.output_range)
        listing = parts.sources.listing
        if not listing and (only := next(parts.sources.files(), STDOUT)) != STDOUT:
            targets = [(name, saving.named_after(file, [os.path.basename(only)])) for name, file in targets]
        files = [saving.OutputFile(name, file, listing, writing, drafts) for name, file in targets if file != STDOUT]
        # A stream may resume in place.
        in_place = self.save_state and self.load_state and self.save_state.resolve() == self.load_state.resolve()
        saving.protect(
            itertools.chain(*(file.paths() for file in files), filter(None, [self.plot, self.save_state])),
            itertools.chain(read, parts.sources.files(), filter(None, [None if in_place else self.load_state])),
        )
        return parts, files

    def _stream(self, model: nnrun.Model, parts: Parts, named: Sequence[str]) -> nnrun.Stream | None:
        """A cache is an output only if the command names it, or if there would be no other."""
        if not self.stream:
            return None
        if parts.sources.listing and (self.load_state or self.save_state):
            raise click.UsageError("--load-state and --save-state take one file or pipe, not a folder or a pattern.")
        stream = nnrun.Stream(model, options.parsed_feed(self.feed, list(model.entry.outputs)), returned=named)
        if self.load_state:
            stream.load(self.load_state)
        parts.recordings.keeps_rows = bool(self.save_state)
        return stream

    def _display(self, parts: Parts, ranking: Ranking | None, printed: Sequence[str], prefix: str) -> results.Display:
        """`printed` are the outputs that -o sends to stdout, with "" for all."""
        has_other_use = bool(self.outputs or self.expect or self.plot)
        form = self.form
        if form is None and not ranking and (printed or (parts.live_input and not has_other_use)):
            form = "jsonl"
        if form == "json" and parts.live_input:
            remark("--json prints once the stream has ended. For each frame as it comes, use --format jsonl.")
        is_by_file = bool(parts.sources.listing) and not has_other_use
        return results.display_for(form, ranking, printed if all(printed) else (), prefix, is_by_file)

    def _ranking(self, model: nnrun.Model) -> Ranking:
        return Ranking(model, self.top or 1, self.labels, self.locale, remark)

    def _picture(self, model: nnrun.Model) -> "Picture | None":
        if not self.plot:
            return None
        from nnrun.plots import Picture, require_format

        require_format(self.plot)
        return Picture(model, self._ranking(model), Path(self.path).name, remark)

    def _results(
        self, model: nnrun.Model, parts: Parts, stream: nnrun.Stream | None, quiet: bool
    ) -> Iterator[inference.Result]:
        with progress_bar(quiet or bool(parts.live_input)) as advance:
            for result in self.interruptions.until_received(inference.results_of(model, parts, stream)):
                yield dataclasses.replace(result, outputs=without_complex(result.outputs))
                advance(result.share)

    def _conclude(self, model: nnrun.Model, display: results.Display, expectation: Expectation) -> dict[str, Any]:
        found = {"model": self.path, "signature": model.signature, "random_inputs": not self.data.inputs}
        with self.interruptions.sparing_a_closed_pipe():
            found |= display.conclude()
        if not self.expect:
            return found
        checks = expectation.checks()
        mismatches = [check.message for check in checks if not check.passed]
        for line in mismatches or [f"The outputs match {', '.join(self.expect)}."]:
            remark(line)
        if self.form == "junit":
            print_junit("infer", self.path, checks)
        return found | {"mismatches": mismatches}
