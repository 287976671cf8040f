"""The quick way through a table gives what the careful way does."""

import numpy as np
import pytest

from nnrun.data import arriving
from nnrun.data.formats.delimited.plain import PlainRows
from nnrun.errors import InputError

ODD_NUMBERS = ["-0", "-0.0", "+1", ".5", "007", " 2 ", '"4"', "1,5", "1.5", "\u22121", "nan", "true"]
EXTREME_NUMBERS = ["1e400", "1e-320", "2.2250738585072011e-308", "9007199254740993", "99999999999999999999999"]
NO_NUMBERS = ["", "null", "[3]", "1_0", "0x10", "# 5"]
ODD_CELLS = ODD_NUMBERS + EXTREME_NUMBERS + NO_NUMBERS
ODD_LINES = ["", "# a,b,c", "1", "Total,1,1", "1,1,1,1"]


def outcome(read, text, **options):
    try:
        return read("t.csv", text, header=False, **options).tobytes()
    except InputError as error:
        return str(error)


@pytest.mark.long
@pytest.mark.parametrize(("delimiter", "mark"), [(",", "."), (";", ","), ("\t", "."), (" ", ".")])
@pytest.mark.parametrize(("width", "columns"), [(3, ()), (3, ("3", "1")), (3, ("2",)), (1, ())])
def test_both_ways_agree(read, monkeypatch, delimiter, mark, width, columns):
    monkeypatch.setattr(arriving, "CHUNK_BYTES", 200)
    rng = np.random.default_rng(0)
    rows = [[repr(x).replace(".", mark) for x in row] for row in rng.normal(size=(90, width)).tolist()]
    tables = [rows, *([*rows[:80], [x.replace(",", delimiter)], *rows[80:]] for x in ODD_LINES)]
    tables += [[*rows[:80], [*rows[0][:n], x, *rows[0][n + 1 :]], *rows[80:]] for x in ODD_CELLS for n in range(width)]
    texts = ["\n".join(map(delimiter.join, table)) for table in tables]
    taken = []
    plain = PlainRows.read
    monkeypatch.setattr(PlainRows, "read", lambda *arguments: taken.append(plain(*arguments)) or taken[-1])
    quick = [outcome(read, text, columns=columns) for text in texts]
    assert sum(block is not None for block in taken) > len(texts) or (width, mark) == (1, ",")
    monkeypatch.setattr(PlainRows, "read", lambda *_: None)
    assert quick == [outcome(read, text, columns=columns) for text in texts]
