"""The nnrun command. Each module parses one command's arguments, calls the library and prints."""

import gc
import warnings
from typing import Any

import click

import nnrun
from nnrun.cli import bench, cache, compare, infer, inspect, validate
from nnrun.cli.terminal import BAD_CALL, CHECK_FAILED, complain, remark


class Commands(click.Group):
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        gc.freeze()  # Walking the imported modules for garbage would take a tenth of a short run.
        return super().__call__(*arguments, **keywords)

    def invoke(self, context: click.Context) -> Any:
        try:
            with warnings.catch_warnings(action="always", category=nnrun.ClippingWarning):
                warnings.showwarning = lambda message, *_, **__: remark(f"Warning: {message}")
                return super().invoke(context)
        except nnrun.NnrunError as error:
            complain(error)
            context.exit(CHECK_FAILED if isinstance(error, nnrun.UnsupportedError) else BAD_CALL)
        except BrokenPipeError:
            raise  # click ends quietly.
        except OSError as error:  # Such as a full disk under stdout.
            complain(error)
            context.exit(BAD_CALL)


@click.group(
    cls=Commands,
    commands=[infer.infer, validate.validate, inspect.inspect, compare.compare, bench.bench, cache.cache],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(nnrun.__version__, prog_name="nnrun")
def main() -> None:
    """Run TFLite models, and explain what they need.

    Exit codes: 0 for success, 1 when a check says no, 2 for a bad file or call.
    """
