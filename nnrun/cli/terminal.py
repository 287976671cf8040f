"""Printing. Results go to stdout and everything else to stderr."""

import contextlib
import signal
import sys
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import click

from nnrun.text import inert

CHECK_FAILED = 1
BAD_CALL = 2
SIGNALLED = 128  # Plus the number of the signal, as shells have it.
PATIENCE_SECONDS = 1
Item = TypeVar("Item")


def say(*fields: object) -> None:
    click.echo("\t".join(map(inert, fields)))


def remark(text: object) -> None:
    click.echo(inert(text), err=True)


def complain(error: Exception) -> None:
    click.echo(f"{click.style('Error:', fg='red')} {inert(error)}", err=True)


def print_json(document: Any) -> None:
    import json

    click.echo(json.dumps(document, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, without those that are empty throughout."""
    columns = [list(map(inert, column)) for column in zip(header, *rows, strict=True)]
    columns = [column for column in columns if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    for number, cells in enumerate(zip(*columns, strict=True)):
        line = "  ".join(map(str.ljust, cells, widths)).rstrip()
        click.echo(line if number else click.style(line, bold=True))


def with_progress(items: Iterator[tuple[Item, float]], quiet: bool = False) -> Iterator[Item]:
    """Each item comes with the share that is done. A bar appears on a terminal once the wait is long."""
    began = time.monotonic()
    for item, _ in items:
        yield item
        if time.monotonic() - began > PATIENCE_SECONDS and sys.stderr.isatty() and not quiet:
            with click.progressbar(length=1000, label="Running", file=sys.stderr) as bar:
                for item, share in items:
                    yield item
                    bar.update(round(1000 * share) - bar.pos)


@contextlib.contextmanager
def orderly_termination() -> Iterator[None]:
    """Inside, a request to end unwinds the stack as Ctrl-C does, so that clean-up runs."""
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [number for number in numbers if is_main and signal.getsignal(number) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, lambda received, _: sys.exit(SIGNALLED + received))
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
