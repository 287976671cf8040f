"""The nnrun command. Each module parses one command's arguments, calls the library and prints."""

import contextlib
import functools
import importlib
import io
import signal
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import click

import nnrun
from nnrun.cli.terminal import BAD_CALL, CHECK_FAILED, SIGNALLED, complain, discard, remark

_SIGPIPE = 13
_WARNINGS_KEPT = 64
_COMMANDS_BY_PURPOSE = {  # Each is in the module of its name.
    "Run a model": ["infer", "inspect", "validate", "cache"],
    "Judge it": ["evaluate", "compare", "bench"],
    "Get it onto a device": ["convert", "export"],
}
_COMMANDS = [name for names in _COMMANDS_BY_PURPOSE.values() for name in names]


@contextlib.contextmanager
def _exit_codes() -> Iterator[None]:
    try:
        yield
    except nnrun.NnrunError as error:
        complain(error)
        sys.exit(CHECK_FAILED if isinstance(error, nnrun.UnsupportedError) else BAD_CALL)
    except KeyboardInterrupt:
        sys.exit(SIGNALLED + signal.SIGINT)
    except OSError as error:  # Such as a full disk under stdout, or a reader that has seen enough.
        with contextlib.suppress(OSError):
            if not isinstance(error, BrokenPipeError):
                complain(error)
        for stream in filter(None, (sys.stdout, sys.stderr)):
            try:
                stream.flush()
            except OSError:
                discard(stream)
        sys.exit(SIGNALLED + _SIGPIPE if isinstance(error, BrokenPipeError) else BAD_CALL)


class Commands(click.Group):
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            if isinstance(sys.stdout.buffer, io.FileIO):  # Unbuffered, Python lets a short write pass unnoticed.
                sys.stdout = io.TextIOWrapper(io.BufferedWriter(sys.stdout.buffer), sys.stdout.encoding)
            # A legacy terminal lacks most letters, but a file or a pipe can hold them all.
            sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
        with _exit_codes():
            return super().__call__(*arguments, **keywords)

    def list_commands(self, context: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        """Only a command that is used is imported. Any other name needs them all, for click to suggest one."""
        for needed in [name] if name in _COMMANDS else _COMMANDS:
            self.add_command(getattr(importlib.import_module(f"nnrun.cli.{needed}"), needed))
        return super().get_command(context, name)

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for purpose, names in _COMMANDS_BY_PURPOSE.items():
            commands = filter(None, (self.get_command(context, name) for name in names))
            with formatter.section(purpose):
                formatter.write_dl([(f"{command.name:{width}}", command.get_short_help_str()) for command in commands])

    def invoke(self, context: click.Context) -> Any:
        # Inside click's own handlers, which would end Ctrl-C and a closed pipe with the code of a failed check.
        with _exit_codes(), warnings.catch_warnings(action="always", category=nnrun.ClippingWarning):
            warn = functools.lru_cache(_WARNINGS_KEPT)(remark)  # A long run may have the same to say of each block.
            warnings.showwarning = lambda message, *_, **__: warn(f"Warning: {message}")
            return super().invoke(context)


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    epilog="Exit codes: 0 success, 1 a check says no, 2 a bad file or call, 130 Ctrl-C.",
)
@click.version_option(nnrun.__version__, prog_name="nnrun")
def main() -> None:
    """Run TFLite and NNAPI models. Each command has a --help of its own."""
