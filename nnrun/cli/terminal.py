"""Printing. Results go to stdout and everything else to stderr."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TextIO

import click

from nnrun.jobs.gates import Check
from nnrun.text import inert

CHECK_FAILED = 1
BAD_CALL = 2
SIGNALLED = 128  # Plus the number of the signal, as shells have it.
PATIENCE_SECONDS = 1


def say(*fields: object) -> None:
    click.echo("\t".join(map(inert, fields)))


def remark(text: object) -> None:
    click.echo(inert(text), err=True)


def complain(error: Exception) -> None:
    click.echo(f"{click.style('Error:', fg='red')} {inert(error)}", err=True)


def print_json(*documents: Any) -> None:
    """Each on a line."""
    import json

    click.echo("\n".join(json.dumps(document, allow_nan=False) for document in documents))


def print_junit(command: str, model: str, checks: Sequence[Check]) -> None:
    from nnrun.support import documents  # Other formats need not wait for the XML library.

    click.echo(documents.checks_as_junit(f"nnrun {command}", model, checks))


def conclude(command: str, model: str, checks: Sequence[Check], form: str | None) -> None:
    """Say how the gates went, and exit if one has failed."""
    if form == "junit":
        print_junit(command, model, checks)
    for check in checks:
        remark(check.message)
    if not all(check.passed for check in checks):
        raise SystemExit(CHECK_FAILED)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], numbers: int = 0) -> None:
    """Aligned columns, without those that are empty throughout. The last `numbers` of them are set to the right."""
    columns = [list(map(inert, column)) for column in zip(header, *rows, strict=True)]
    for column in columns[len(columns) - numbers :]:
        width = max(map(len, column))
        column[:] = (cell.rjust(width) for cell in column)
    columns = [column for column in columns if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    for number, cells in enumerate(zip(*columns, strict=True)):
        line = "  ".join(map(str.ljust, cells, widths)).rstrip()
        click.echo(line if number else click.style(line, bold=True))


@contextlib.contextmanager
def progress_bar(quiet: bool = False) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the share that is done. A bar appears on a terminal once the wait is long."""
    began = time.monotonic()
    bars: list[Any] = []
    with contextlib.ExitStack() as stack:

        def advance(share: float) -> None:
            if not bars and not quiet and time.monotonic() - began > PATIENCE_SECONDS and sys.stderr.isatty():
                bars.append(stack.enter_context(click.progressbar(length=1000, label="Running", file=sys.stderr)))
            for bar in bars:
                bar.update(max(round(1000 * share) - bar.pos, 0))

        yield advance


def discard(stream: TextIO) -> None:
    """What it still holds. Python would try to write that as it ends, and change the exit code."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
