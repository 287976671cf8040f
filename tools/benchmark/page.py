"""Puts measured tables into the manual."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def publish(section: str, text: str, name: str = "performance.md") -> None:
    """Print the text, and put it between the page's two markers of that name."""
    print(text)
    page = DOCS / name
    marker = f"<!-- {section} -->"
    marked = f"{marker}\n{text}\n{marker}"
    updated, found = re.subn(f"{marker}.*{marker}", lambda _: marked, page.read_text(), flags=re.DOTALL)
    if not found:
        raise SystemExit(f"{page} has no pair of {marker}.")
    page.write_text(updated)
