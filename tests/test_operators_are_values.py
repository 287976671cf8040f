"""Operators are immutable, and equal when their attributes are."""

import dataclasses
import inspect
import pickle

import pytest

from nnrun import formats
from nnrun.graph import Operator
from nnrun.ops.control import Control
from tests.ops.every_operator import every_operator
from tools.builder import build
from tools.operator_examples import Sample, example


def test_every_attribute_is_a_frozen_field():
    """An annotation in a class that lacks the decorator would be left out of comparisons."""
    for kind in every_operator():
        assert kind.__dataclass_params__.frozen, kind
        assert kind.__eq__ is Operator.__eq__, kind
        attributes = {name for name, hint in inspect.get_annotations(kind).items() if "ClassVar" not in str(hint)}
        assert attributes <= {field.name for field in dataclasses.fields(kind) if field.compare}, kind


@pytest.mark.parametrize("name", sorted(formats.tflite.OPERATORS))
def test_reading_twice_gives_equal_operators(name):
    content = build(example(name, Sample("float32")))
    first, second = ([node.operator for node in formats.read(content).graphs[0].operations] for _ in range(2))
    for operator, twin in zip(first, second, strict=True):
        if not isinstance(operator, Control):  # Graphs compare by identity.
            assert len({operator, twin, dataclasses.replace(operator), pickle.loads(pickle.dumps(operator))}) == 1
