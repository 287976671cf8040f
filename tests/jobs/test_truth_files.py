"""Files of right answers, as people save them."""

import json

import numpy as np
import pytest

import nnrun
from tests.data.builders import saved
from tests.jobs.common import ANIMALS, colour_classifier, evaluated, identity, pictures, write

PREDICTED = [2, 0, 1, 2]
FILES = dict(zip(["set/a 1.png", "set/b.png", "set/more/007.png", "set/more/b.png"], PREDICTED, strict=True))
NAMES = [path.removeprefix("set/") for path in FILES]
WORDS = [ANIMALS[n] for n in PREDICTED]


def rows(template, header="", order=(3, 1, 0, 2)):
    each = (template.format(file=NAMES[n], word=WORDS[n], number=PREDICTED[n], row=n) for n in order)
    return "".join(f"{line}\n" for line in filter(None, [header, *each]))


def in_order(template, header=""):
    return rows(template, header, range(4))


BY_NAME = {
    "t.csv": [
        rows("{file},{word}", "file,label"),
        rows("{file},{word}"),
        rows("{number},{file}"),
        rows("{file},{number}E+00,checked", "image,digit,Remarks"),
        rows('"{word}";"{file}"', "Export of May\n\nTier;Bild").replace("\n", "\r\n").encode("utf-8-sig"),
        rows("{row},{file},{number}", ",filename,kind"),
        rows("{file},{word},by Ann,0.5", "path,animal,note,weight"),
        rows("{file},{number},1", "path,class,fold"),
        rows(",{file},{number}.0,,"),
        rows("C:/data/set/{file},{word}").replace("/", "\\"),
        rows("./{file},{word}").replace(".png", "").replace("more/007", "7"),
        rows("{file},{word}") + rows("{file},{word}") + "other.png,eel\n",
        rows("train/{file},cat") + rows("set/{file},{word}"),
        "file,cat,dog,sea lion\n"
        + "".join(f"{x},{n == 0:d},{n == 1:d},{n == 2:d}\n" for x, n in zip(NAMES, PREDICTED, strict=True)),
    ],
    "t.txt": [rows("{file} {number}"), rows("{file} {word}"), rows("{file}\t{word}").encode("utf-16")],
    "t.json": [
        json.dumps(dict(zip(NAMES, WORDS, strict=True))),
        json.dumps(dict(zip(NAMES, np.eye(3)[PREDICTED].tolist(), strict=True))),
        json.dumps([{"label": n, "image": x} for x, n in zip(NAMES, PREDICTED, strict=True)]),
        json.dumps({"file": NAMES[::-1], "label": WORDS[::-1]}),
        json.dumps(list(zip(NAMES[::-1], WORDS[::-1], strict=True))),
    ],
    "t.jsonl": [rows('{{"file": "{file}", "label": "{word}"}}')],
}
IN_ORDER = {
    "t.txt": [in_order("{word}"), in_order("{number}"), in_order("{word}\n", "Answers of May\n\nlabel")],
    "t.csv": [
        in_order("{number}", "y"),
        in_order("{row},{number}", ",0"),
        in_order("{row},{word}", "id,label"),
        ",".join(WORDS),
        "kind_dog,kind_sea lion,kind_cat\n" + "".join(f"{n == 1},{n == 2},{n == 0}\n" for n in PREDICTED),
        in_order('"{word}",', "label,"),
        saved(np.savetxt, PREDICTED),
        saved(np.savetxt, np.eye(3)[PREDICTED], delimiter=","),
    ],
    "t.labels": [in_order("{word}")],
    "t.json": [json.dumps(WORDS), json.dumps({"labels": PREDICTED, "source": "May"})],
    "t.npy": [
        saved(np.save, x)
        for x in (PREDICTED, WORDS, np.float32(PREDICTED)[:, None], np.eye(3)[PREDICTED], np.array(WORDS, "S"))
    ],
    "t.npz": [saved(np.savez, WORDS), saved(np.savez, x=np.zeros((4, 3)), y=PREDICTED)],
}
WITH_OTHER_COLUMNS = {
    "t.csv": [
        in_order("{row},{word}", ",0x"),
        in_order("{row},{number}"),
        in_order("9{row},{number},a", "id,target,by"),
    ]
}


def answers(name, content):
    return "--truth", write(name, content), "--labels", write("l", "\n".join(ANIMALS))


def each(*groups):
    return [(name, content) for group in groups for name, contents in group.items() for content in contents]


@pytest.mark.parametrize(("name", "content"), each(BY_NAME, IN_ORDER))
def test_for_many_files(cli, name, content):
    pictures(FILES)
    found = evaluated(cli, colour_classifier(), "-i", "set", *answers(name, content))
    assert found["confusion"] == np.diag([1, 1, 2]).tolist()


@pytest.mark.parametrize(("name", "content"), each(IN_ORDER, WITH_OTHER_COLUMNS))
def test_for_one_file(cli, name, content):
    np.save("x.npy", np.eye(3)[PREDICTED])
    found = evaluated(cli, identity(1, 3), "-i", "x.npy", *answers(name, content))
    assert found["confusion"] == np.diag([1, 1, 2]).tolist()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (rows("{file},{word}", order=(0, 1, 2)), "b.png"),
        (rows("{file},{word}", order=(1, 2, 3)), "no answer for set/a 1.png"),
        (rows("{file},{word}") + "a 1.png,dog\n", "line 5: a 1.png has another answer"),
        (rows("{file},{word}").replace("dog", "dgo"), "line 4: 'dgo' matches no class"),
        (rows("{file},{number},1", "file,a,b"), "--truth-column"),
        (rows("other{row}.png,{word}"), "names of the input files"),
        (in_order("{word}").replace("sea lion", "seal", 1), "'seal' matches no class"),
        (in_order("{number}", "0"), "5 answers for 4 samples"),
        (rows("{word}", order=(0, 1)), "2 answers for 4 samples"),
        ("label\n", "has no answers"),
        (rows("{file}"), "has no answers"),
        (rows("{file},7,3,{number}", "file,width,height,kind"), "not one-hot"),
        (rows("train/{file},cat") + rows("set/{file},{word}", order=(0, 1, 2)), "no answer for set/more/b.png"),
        (in_order("{row}", "id"), "has no answers"),
    ],
)
def test_what_is_unclear_is_refused(cli, content, message):
    pictures(FILES)
    run = colour_classifier(), "-i", "set", *answers("t.csv", content)
    assert message in cli("evaluate", *run, code=2).stderr


def test_a_column_can_be_picked(cli):
    pictures(FILES)
    truth = write("t.csv", rows("{file},1,{number}", "file,label,second"))
    found = evaluated(cli, colour_classifier(), "-i", "set", "--truth", truth, "--truth-column", "second")
    assert found["accuracy"] == 1


def test_numbered_files_need_their_names_beside_the_answers(cli):
    pictures({"set/0.png": 1, "set/1.png": 1, "set/2.png": 0, "set/10.png": 2})
    model = nnrun.load(colour_classifier())
    with pytest.raises(nnrun.InputError, match="order of names or of numbers"):
        nnrun.evaluate(model, "set", [1, 1, 0, 2])
    assert nnrun.evaluate(model, "set", write("t.csv", "1,0\n1,1\n0,2\n2,10\n")).accuracy == 1
    assert nnrun.evaluate(model, "set", {0: 1, 1: 1, 2: 0, 10: 2}).accuracy == 1


def test_labels_with_commas_of_their_own(cli):
    labels = write("l.txt", "tench, Tinca tinca\ngreat white shark, man-eater\ncock")
    found = nnrun.evaluate(nnrun.load(identity(1, 3)), np.eye(3), labels, labels=labels)
    assert found.accuracy == 1


def test_quantities_with_decimal_commas(cli):
    truth = write("t.csv", "Zeit;Ziel\n12:00;0,5\n12:01;-1,25\n")
    found = nnrun.evaluate(nnrun.load(identity(1, 1)), np.float32([[0.5], [-1.25]]), truth, truth_column="Ziel")
    assert (found.task, found.rmse) == ("regression", 0)


@pytest.mark.parametrize(("width", "content"), [(1, "t\n1,5\n2,5\n3,25\n"), (2, "who,what\n7,0\n7,1\n9,0\n")])
def test_numbers_that_may_mean_two_things_are_refused(cli, width, content):
    with pytest.raises(nnrun.InputError, match="--truth-column"):
        nnrun.evaluate(nnrun.load(identity(1, width)), np.ones((3, width)), write("t.csv", content))


def test_y_may_be_a_coordinate(cli):
    truth = write("t.csv", "x,y,z\n0.5,1,2\n")
    assert nnrun.evaluate(nnrun.load(identity(1, 3)), np.float32([[0.5, 1, 2]]), truth).rmse == 0


def test_an_answer_for_each_row_of_a_recording(cli):
    truth = [0, 0, 2, 2, 1, 1, 0]
    model = nnrun.load(identity(1, 2, 3))
    assert nnrun.evaluate(model, nnrun.DataSet(np.eye(3)[truth], window=2), truth).right == 6
