import json

import numpy as np
import pytest

from nnrun.errors import InputError
from tests.data.builders import model_input

VALUES = [[0.5, -1.25, 3], [1234.75, 2, 0.001]]
CLEAN = "0.5,-1.25,3\n1234.75,2,0.001\n"
HEADED = "x,y,z\n" + CLEAN
GERMAN = HEADED.replace(",", ";").replace(".", ",")
SAVED_FORMS = {
    "clean": CLEAN,
    "header": HEADED,
    "title": "Run 7 of 2024\n\n" + HEADED,
    "title without header": "Measurements\n" + CLEAN,
    "padded title and settings": "Report,,\nRate,100\n,,\n" + HEADED,
    "decimal commas": GERMAN,
    "declared separator": "sep=;\n" + GERMAN,
    "quoted decimal commas": '"0,5","-1,25",3\n"1234,75",2,"0,001"',
    "tabs": HEADED.replace(",", "\t"),
    "aligned with spaces": "   0.5  -1.25  3 \n1234.75     2  1e-3\n",
    "comments": "# x, y, z\n" + CLEAN + "# end\n",
    "trailing delimiter": HEADED.replace("\n", ",\n"),
    "left margin": ",x,y,z\n,0.5,-1.25,3\n,1234.75,2,0.001\n",
    "blank lines": HEADED.replace("\n", "\n\n"),
    "crlf": HEADED.replace("\n", "\r\n"),
    "cr": HEADED.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": HEADED.encode("utf-16"),
    "legacy header": ("°C,µm,z\n" + CLEAN).encode("cp1252"),
    "units first": "500Hz,1kHz,2.5kHz\n" + CLEAN,
    "numbers in names": "x (0.5g),3d_y,z 1.5\n" + CLEAN,
    "two titles": "Report,of,May\n\n" + HEADED,
    "typographic minus": CLEAN.replace("-", "\u2212"),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_saved_forms_read_alike(read, form):
    assert read("t.csv", SAVED_FORMS[form]).tolist() == VALUES


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0.5,oops,3\n" + CLEAN, "line 1: '0.5, oops, 3' may be a header or damaged data"),
        (CLEAN + "0.5,oops,3\n", "line 3: 'oops' in column 2"),
        ("0\n0.5\n1.5\n", "line 1: '0' may be column numbers or data.*--header or --no-header"),
        ("0,1\n1,0\n", "line 1: .* column numbers"),
        ("0,cat\n1,dog\n", "line 1: .* column numbers"),
        ("x\noops\n1.5\n", "line 2: 'oops'"),
        ("n/a,n/a,n/a\n" + CLEAN, "line 1: 'n/a'"),
        ("#DIV/0!,1,2\n" + CLEAN, "line 1: '#DIV/0!'"),
        ("0.5;1;3\n" + CLEAN, "line 1: the table has 3 columns"),
        ("0.5\n" + CLEAN, "line 1: the table has 3 columns"),
        ("x,y,z\na,b,c\n" + CLEAN, "line 2: 'a'"),
        ("0.5x\n1.5\n2.5\n", "line 1: '0.5x'"),
        ("O.5\n1.5\n2.5\n", "line 1: 'O.5'"),
        ("about 0.5\n1.5\n2.5\n", "line 1: 'about 0.5'"),
        ("x\n\n1.5\n2.5\n", "line 2: a gap"),
        ('1.5\n""\n2.5\n', "line 2: a gap"),
        (HEADED + "1,,3\n", r"line 4: column 2 \('y'\) is empty"),
        (HEADED + "1,2,3,4\n", "line 4: the table has 3 columns, but this row has 4"),
        (HEADED + '1,"2,3\n', "line 4: .* quotes"),
        (HEADED + "1,2024_01,3\n", "line 4: '2024_01'"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", "line 1: the table has 4 columns"),
        ("x\n0,5\n1,25\n", "line 2: '0,5' may be two numbers"),
        ("x;y\n1.234;2\n3;4\n", "line 2: .* decimals or thousands"),
        ('x,y\n"1,234",2\n', "line 2: .* decimals or thousands"),
        ("x;y\n0,5;2\n1.234;4\n", "line 3: .* one decimal mark"),
        ("x;y\n1.234,5;2\n", "line 2: .* thousands separators"),
        ("0,1,2\n" + CLEAN, "line 1: .* column numbers"),
        (",x,y\n0,0.5,1\n1,2.5,3\n", "row index.*--columns 2-3"),
        ("x,y,z\n", "no rows of numbers"),
        ("", "nothing in"),
    ],
)
def test_damage_and_ambiguity_are_named(read, text, message):
    with pytest.raises(InputError, match=message):
        read("t.csv", text)


def test_ambiguity_can_be_settled(read):
    assert read("t.csv", "sep=;\n0,5\n1,25\n").tolist() == [[0.5], [1.25]]
    assert read("t.csv", "0,5\n1,25\n", columns=("1-2",)).tolist() == [[0, 5], [1, 25]]
    assert read("t.csv", "0,5\n1,25\n", model_input(1, 2)).tolist() == [[0, 5], [1, 25]]
    assert read("t.csv", "1.234;2\n0.5;4\n").tolist() == [[1.234, 2], [0.5, 4]]
    assert read("t.csv", "x\r\r\n1\r\r\n2\r\r\n").tolist() == [[1], [2]]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("0\n0.5\n", {"header": True}, [[0.5]]),
        ("# a,b\n0.5,1\n2,3\n", {"header": True, "columns": ("b",)}, [[1], [3]]),
        ("label,1,2\ncat,0.5,1.5\n", {"columns": ("2-3",)}, [[0.5, 1.5]]),
        ("id,0,1\n7,4,5\n", {"columns": ("0", "1")}, [[4, 5]]),
        ("1,2,3\n4.5,5,6\n", {}, [[1, 2, 3], [4.5, 5, 6]]),
        ("1,0,0\n0.5,0.5,0.5\n", {}, [[1, 0, 0], [0.5, 0.5, 0.5]]),
        ("0\n0.5\n", {"header": False}, [[0], [0.5]]),
        ("# made by hand\n0\n0.5\n", {"header": True}, [[0.5]]),
        ("time,500,1000\n1,2.5,3\n", {"header": True, "columns": ("1000",)}, [[3]]),
        ("0,1,label\n0.5,1.5,cat\n", {"columns": ("0",)}, [[0.5]]),
        ("0,1,2,cat\n3,4,5,cat\n", {"columns": ("3",)}, [[2], [5]]),
        ("# a,b\n0.5,1\n", {"columns": ("b",)}, [[1]]),
        ("# a b\n0.5 1\n", {"columns": ("b",)}, [[1]]),
        ("a,b\nTrue,0.5\nFALSE,true\n", {}, [[1, 0.5], [0, 1]]),
        ("True\nFalse\n", {}, [[1], [0]]),
        ("Report\n\nvolts\n1.5\n2.5\n", {}, [[1.5], [2.5]]),
        *((f"{name}\n1.5\n", {}, [[1.5]]) for name in ("500Hz", "x (0.5g)", "3d_x", "x1")),
    ],
)
def test_headers(read, text, options, expected):
    assert read("t.csv", text, **options).tolist() == expected


LOG = "time,x,y,z,kind\n10:00,1,2,3,walk\n10:01,4,5,6,walk\n"


@pytest.mark.parametrize("columns", [("z", "x", "y"), ("4", "2-3"), ("Z", "2", "y")])
def test_columns_pick_and_order(read, columns):
    assert read("t.csv", LOG, columns=columns).tolist() == [[3, 1, 2], [6, 4, 5]]


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        (LOG, "w", "no column 'w'. It has 'time', 'x'"),
        (LOG, "0", "from 1 to 5"),
        (LOG, "4-6", "from 1 to 5"),
        (CLEAN, "x", "no header"),
        ("0,1,label\n0.5,1.5,cat\n", "1", "may be the name of column 2, or column 1"),
        ("x,x\n1,2\n", "x", "2 columns named"),
        (LOG + "Total,5,7,9,\n", "x", "line 4: 'Total'"),
        ("walk,oops\nwalk,1\nrun,2\n", "2", "line 1: 'oops'"),
    ],
)
def test_bad_columns(read, text, column, message):
    with pytest.raises(InputError, match=message):
        read("t.csv", text, columns=(column,))


@pytest.mark.parametrize(
    ("table", "like", "as_recording", "expected"),
    [
        ((5, 6), (1, 2, 3), False, (5, 2, 3)),
        ((5, 6), (None, 2, 3), False, (5, 2, 3)),
        ((5, 6), (4, 2, 3), False, (5, 2, 3)),
        ((5, 6), (2, 3), False, (5, 2, 3)),
        ((1, 6), (1, 2, 3), False, (1, 2, 3)),
        ((6, 1), (1, 2, 3), False, (1, 2, 3)),
        ((6, 1), (1, 1), False, (6, 1)),
        ((3, 2), (1, 2, 3), False, (3, 2)),
        ((5, 1), (1, None), False, (5,)),
        ((5, 3), (1, None, 3), False, (5, 3)),
        ((5, 6), (1, 2, 3), True, (5, 6)),
    ],
)
def test_flattened_samples(read, table, like, as_recording, expected):
    values = np.arange(np.prod(table)) + 0.5
    text = "\n".join(",".join(map(str, row)) for row in values.reshape(table))
    found = read("t.csv", text, model_input(*like), as_recording=as_recording)
    assert found.tolist() == values.reshape(expected).tolist()


def test_text_is_never_of_a_quantised_type(read):
    like = model_input(1, 2, dtype=np.int8, quantized=True)
    assert read("t.csv", "3,4", like).dtype == np.float64
    assert read("t.json", "[3,4]", like).dtype == np.int64


def test_a_table_of_text_may_declare_its_delimiter(read):
    found = read("t.csv", "sep=|\ntext|a,b,c\ngood, really|1\n", columns=("text",), may_be_text=True)
    assert found.tolist() == ["good, really"]


def test_int64_is_exact(read):
    assert read("t.csv", f"{2**60 + 1},3.0", model_input(1, 2, dtype=np.int64)).tolist() == [[2**60 + 1, 3]]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", "{},{},3.0"),
        ("t.json", "[[{}, {}, 3]]"),
        ("t.json", '[["{}", {}, 3.0]]'),
        ("t.json", '[{{"a": {}, "b": {}, "c": 3}}]'),
        ("t.json", '{{"dtype": "uint64", "shape": [1, 3], "values": [{}, {}, 3]}}'),
    ],
)
def test_uint64_is_exact(read, name, text):
    values = read(name, text.format(2**63 + 1, 2**64 - 1), model_input(1, 3, dtype=np.uint64))
    assert values.tolist() == [[2**63 + 1, 2**64 - 1, 3]]


@pytest.mark.parametrize("cell", [-1, -1.0, 2**64, 1e19])
def test_a_cell_that_uint64_may_not_hold_is_refused(read, cell):
    with pytest.raises(InputError, match="not an unsigned 64-bit integer"):
        read("t.csv", f"1,2,{cell}", model_input(1, 3, dtype=np.uint64))


def test_json_forms(read):
    assert read("t.json", json.dumps(VALUES).encode("utf-16")).tolist() == VALUES
    named = read("t.json", '{"x": [[1, 2.5]], "on": true, "far": ["-Infinity", "1.5"]}')
    assert {name: array.tolist() for name, array in named.items()} == {"x": [[1, 2.5]], "on": 1, "far": [-np.inf, 1.5]}
    records = '[{"a": 1, "b": 2, "kind": "walk"}, {"b": 4, "a": 3}]'
    assert read("t.json", records, columns=("b", "a")).tolist() == [[2, 1], [4, 3]]
    assert read("t.json", '[{"a": 1, "b": 2}, {"b": 4, "a": 3}]').tolist() == [[1, 2], [3, 4]]


def test_printed_result_keeps_its_types(read):
    outputs = {"y": {"dtype": "int8", "shape": [1, 2], "values": [[1, -2]]}}
    found = read("t.json", json.dumps({"model": "m", "signature": None, "random_inputs": False, "outputs": outputs}))
    np.testing.assert_array_equal(found["y"], np.int8([[1, -2]]), strict=True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[1,\n2,]", "line 2, column"),
        ("[[1, 2], [3]]", "differ in length"),
        ("[[1, 2], [3, null]]", r"at \[1,1\]: null is not a number"),
        ('{"x": [1], "x": [2]}', "'x' twice"),
        ('[{"a": 1}, {"a": 2, "b": 3}]', "record 2: .* 'b'"),
        ('[{"a": 1}, 2]', "record 2"),
        ('[{"a": "walk"}]', "record 1, key 'a'"),
        ('{"dtype": "int8", "shape": [1], "values": [300]}', "do not match"),
        ('{"dtype": "float32", "shape": [3], "values": [1]}', "do not match"),
        ("[]", "no values"),
        pytest.param("[" * 100 + "1" + "]" * 100, "depth", id="deep"),
        pytest.param("[" * 100_000, "too deeply", id="very deep"),
    ],
)
def test_bad_json(read, text, message):
    with pytest.raises(InputError, match=message):
        read("t.json", text)


@pytest.mark.parametrize(
    "text",
    [
        "2024-01-01T00:00:00Z,0\n2024-01-01T00:00:01Z,2.5\n",
        "0,1,2,cat\n3,4,5,dog\n",
        "0,1,2,0\n0.5,1.5,2.5,1\n",
        "country,2019,2020\nFrance,0.5,1.5\n",
        ",1,2\n0,0.5,1.5\n",
    ],
)
def test_a_first_row_of_numbers_is_neither_dropped_nor_taken_on_a_guess(read, text):
    with pytest.raises(InputError, match="column numbers or data"):
        read("a.csv", text, columns=("2-2",))
