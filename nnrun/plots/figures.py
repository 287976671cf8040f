"""What all pictures share: their style, their text and their files."""

import contextlib
import importlib.util
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nnrun.data import Drafts
from nnrun.errors import InputError, how_to_install
from nnrun.text import duration, inert

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which people with colour blindness can tell apart, and two more.
COLOURS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999", "#882255", "#999933"
BLUE, RED = COLOURS[:2]
WIDTH = 9  # Inches.
_STYLE = {
    "text.parse_math": False,  # A label with dollars stays text.
    "svg.fonttype": "none",
    "svg.hashsalt": "nnrun",
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
    "savefig.dpi": 150,
    "savefig.bbox": "tight",
}
SLANTED: dict[str, Any] = {"rotation": 45, "horizontalalignment": "right", "rotation_mode": "anchor"}  # Tick labels.
# For scripts that matplotlib's own font lacks.
_FURTHER_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "WenQuanYi Micro Hei", "Droid Sans Fallback"),
    *("Arial Unicode MS", "Microsoft YaHei", "Noto Sans Devanagari", "Noto Sans Thai"),
)


def require_format(path: Path) -> None:
    if path.suffix.lower() not in (".png", ".svg"):
        raise InputError(f"Cannot draw {path}: its name must end in .png or .svg.")
    if not importlib.util.find_spec("matplotlib"):
        raise InputError(f"Pictures need matplotlib. {how_to_install('plot')}")


@contextlib.contextmanager
def drawing(path: Path, drafts: Drafts, remark: Callable[[str], object]) -> Iterator["Figure"]:
    """Yields an empty figure, and then drafts its file. The user's own matplotlib settings play no part."""
    from matplotlib import font_manager, style
    from matplotlib.figure import Figure

    fonts = ["DejaVu Sans", *sorted(set(_FURTHER_FONTS) & set(font_manager.get_font_names())), "sans-serif"]
    is_svg = path.suffix.lower() == ".svg"
    with style.context(["default", _STYLE, {"font.family": fonts}]), warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        figure = Figure(layout="constrained")
        yield figure
        with drafts.file(path) as file:
            figure.savefig(file, format=path.suffix[1:].lower(), metadata={"Date": None} if is_svg else None)
    if not is_svg and any("missing from" in str(warning.message) for warning in warned):
        remark(f"No installed font has all the letters in {path}. An .svg leaves them to the viewer's fonts.")


def label(text: object, longest: int = 28) -> str:
    """Shortened in the middle, where names differ least."""
    whole = inert(text)
    return whole if len(whole) <= longest else f"{whole[: longest // 2]}…{whole[1 - longest // 2 :]}"


def time_label(seconds: float) -> str:
    return duration(seconds).replace("us", "µs")


def entitle(figure: "Figure", title: str, headline: str) -> None:
    lines = filter(None, [label(title, 80), headline])
    figure.suptitle("\n".join(lines), x=0.01, horizontalalignment="left", fontsize=11)


def bars(axes: "Axes", names: Sequence[str], values: Sequence[float], notes: Sequence[str], title: str) -> None:
    """From the top down, each with a note at its end."""
    drawn = axes.barh(range(len(names)), values, color=BLUE, height=0.7)
    axes.bar_label(drawn, notes, padding=3, fontsize=8)
    axes.set_yticks(range(len(names)), names)
    axes.set_ylim(max(len(names), 4) - 0.5, -0.5)
    axes.margins(x=0.28)
    axes.tick_params(axis="y", length=0)
    axes.set_title(title)


def hide_scale(axes: "Axes") -> None:
    """For bars whose notes give their values."""
    axes.set_xticks([])
    axes.spines["bottom"].set_visible(False)


def legend(axes: "Axes", handles: Sequence["Artist"], names: Sequence[str], **style: Any) -> None:
    """The names go in afterwards, because matplotlib would hide one that starts with "_"."""
    drawn = axes.legend(handles, ["-"] * len(names), **style)
    for text, name in zip(drawn.get_texts(), names, strict=True):
        text.set_text(name)
