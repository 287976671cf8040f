"""PNG, JPEG and BMP, through Pillow."""

from nnrun.data.formats.image.reader import Fitter, read, shown
from nnrun.data.formats.image.writer import write

__all__ = ["Fitter", "read", "shown", "write"]
