"""The option --plot, for the commands that draw one result."""

import glob
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from nnrun.cli.interruptions import orderly_termination
from nnrun.cli.terminal import remark
from nnrun.data.listing import listing_of
from nnrun.jobs.datasets.dataset import DataSet
from nnrun.jobs.saving import protect


def picture_file(path: Path | None, data: DataSet, read: Iterable[str | Path | None]) -> Callable[[Any, str], None]:
    """Checks before any work that the picture can be made. Returns a function that draws a model's result."""
    if path is None:
        return lambda *_: None
    from nnrun import plots

    plots.require_format(path)
    inputs = [file for argument in data.inputs for file in (argument, argument.partition("=")[2])]
    listings = (listing_of(name, any_suffix=True) for name in inputs if os.path.isdir(name) or glob.glob(name))
    inputs += [file for listing in filter(None, listings) for file in listing.files]
    protect([path], [*inputs, *filter(None, read)])

    def draw(result: Any, file: str) -> None:
        with orderly_termination():
            plots.plot(result, path, Path(file).name, remark=remark)

    return draw
