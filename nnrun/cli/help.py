"""How --help is laid out: what a newcomer needs comes first, and the rest by subject."""

import enum
import functools
from typing import Any

import click

_WIDEST_OPTION = 24


class Section(enum.Enum):
    MAIN = "Options"
    READING = "Reading the input"
    STREAMS = "Recordings and streams"
    SCORING = "Scoring"
    OUTPUT = "Output"
    GATES = "Gates for CI"
    RUNNING = "Running"


class Option(click.Option):
    def __init__(self, *arguments: Any, section: Section = Section.MAIN, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.section = section

    def get_help_extra(self, context: click.Context) -> click.types.OptionHelpExtra:
        extra = super().get_help_extra(context)
        extra.pop("range", None)  # That a count starts at 1 goes without saying.
        return extra


class Command(click.Command):
    def format_options(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        for section in Section:
            options = [x for x in self.params if isinstance(x, Option) and x.section is section]
            if rows := list(filter(None, (x.get_help_record(context) for x in options))):
                with formatter.section(section.value):
                    formatter.write_dl(rows, _WIDEST_OPTION)


option = functools.partial(click.option, cls=Option)
command = functools.partial(click.command, cls=Command)
