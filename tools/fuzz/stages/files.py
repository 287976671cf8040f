"""Stages that read a file, report on it or write another."""

import random
from unittest import mock

import nnrun
from nnrun import formats
from nnrun.formats.tflite.document import read_document, write_document
from nnrun.graph import Network, Shape
from nnrun.support import stock_runtimes
from nnrun.support.mending import TARGETS, mend
from nnrun.support.targets import catalogue
from tools.fuzz.case import Case


def read(case: Case, rng: random.Random) -> None:
    assert case.network.graphs


def validate(case: Case, rng: random.Random) -> None:
    nnrun.validate(case.path, [*TARGETS, rng.choice(list(catalogue.TARGETS))], commands=False)


def report(case: Case, rng: random.Random) -> None:
    form = rng.choice(("table", "json", "markdown", "junit"))
    case.command("validate", "--target", rng.choice(("nnapi:29", "armnn-neon", "litert")), "--format", form)


def inspect(case: Case, rng: random.Random) -> None:
    case.command("inspect", *rng.choice(([], ["--json"])))


def _read_back(content: bytes) -> Network:
    try:
        return formats.read(content)
    except nnrun.NnrunError as error:
        raise AssertionError("nnrun refuses a file that it wrote.") from error


def rewrite(case: Case, rng: random.Random) -> None:
    written = write_document(read_document(case.network))
    network = _read_back(written)
    assert [x.name for x in network.layers] == [x.name for x in case.network.layers], "The layers have changed."
    assert write_document(read_document(network)) == written, "It changes each time that it is written."


def _choices(case: Case, rng: random.Random) -> tuple[str, dict[str, Shape], bool]:
    """A target, shapes or none, and whether to unroll."""
    return rng.choice(TARGETS), case.fixed_shapes(rng) if rng.random() < 0.6 else {}, rng.random() < 0.3


def mend_for_a_target(case: Case, rng: random.Random) -> None:
    mended = mend(case.network, *_choices(case, rng), case.signature)
    if mended.changes:
        _read_back(mended.content)


def convert(case: Case, rng: random.Random) -> None:
    nnrun.convert(case.path, *_choices(case, rng), signature=case.signature)


def convert_alone(case: Case, rng: random.Random) -> None:
    """As where no stock runtime is installed. Starting one takes most of the time."""
    with mock.patch.object(stock_runtimes.Runtime, "is_installed", False):
        convert(case, rng)
