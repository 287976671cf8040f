"""What one cell of a table may be: a value, or a name."""

import re

# Spreadsheets take a cell that starts with this as text, never as a formula or a number.
TEXT_MARK = "'"
LETTER = re.compile(r"[^\W\d_]")
STARTS_LIKE_A_NUMBER = re.compile(r"[^\w']*\d")
DAMAGED_NUMBER = re.compile(
    r"^\W*\d[\d.,]* ?\D?\d*$|^\w?[.,]\d+$|^\S+ [-+]?\d+[.,]\d+$|^\W*\d+[.,]\d+ ?\S*$"
)  # 5x, O.5, about 0.5
TRUTH_VALUES = {"false": "0", "true": "1"}
NON_FINITE_OR_MISSING = re.compile(r"[-+]?(nan|inf|infinity)|n/a|null|none|#n/a|#[\w/]+[!?]|[-?]+|(?-i:NA)", re.I)
SCIENTIFIC = re.compile(r"[-+\u2212]?[\d.,]+e[-+]?\d+", re.I)


def is_value(cell: str) -> bool:
    """Whether a cell is a number, a truth value, a date or the mark of a missing value."""
    if NON_FINITE_OR_MISSING.fullmatch(cell) or SCIENTIFIC.fullmatch(cell) or cell.lower() in TRUTH_VALUES:
        return True
    return bool(STARTS_LIKE_A_NUMBER.match(cell)) and not LETTER.search(cell)


def is_name(cell: str) -> bool:
    """Whether a cell is text even when it stands alone."""
    return cell.startswith(TEXT_MARK) or (
        bool(LETTER.search(cell)) and not is_value(cell) and not DAMAGED_NUMBER.search(cell)
    )


def is_plain_name(text: str) -> bool:
    """Whether both a spreadsheet and this module take it for a name without the text mark."""
    return bool(re.match(r"[^\W\d]", text)) and is_name(text)
