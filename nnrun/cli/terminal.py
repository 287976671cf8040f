"""Printing. Results go to stdout and everything else to stderr."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

import click

CHECK_FAILED, BAD_CALL = 1, 2


def inert(text: object) -> str:
    """Text from a model or a file, with the characters that could steer a terminal spelt out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def say(text: object = "") -> None:
    click.echo(inert(text))


def remark(text: object) -> None:
    click.echo(inert(text), err=True)


def complain(error: Exception) -> None:
    click.echo(f"{click.style('Error:', fg='red')} {inert(error)}", err=True)


def print_json(document: Any) -> None:
    click.echo(json.dumps(document, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned columns, without those that are empty throughout."""
    columns = [list(map(inert, column)) for column in zip(header, *rows, strict=True)]
    columns = [column for column in columns if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    for number, cells in enumerate(zip(*columns, strict=True)):
        line = "  ".join(map(str.ljust, cells, widths)).rstrip()
        click.echo(line if number else click.style(line, bold=True))
