"""Every operator class, whichever tests have run before. Families and passes are otherwise imported on demand."""

import importlib
import pkgutil

from nnrun import ops, passes
from nnrun.graph import Operator


def every_operator():
    for package in ops, passes:
        for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
            importlib.import_module(module.name)
    return _descendants(Operator)


def _descendants(kind):
    return {kind}.union(*map(_descendants, kind.__subclasses__()))
