"""CTC decoders. TensorFlow's own answers are in test_every_family."""

import itertools

import numpy as np
import pytest

from tests.harness import assert_agrees, assert_refused, assert_run_error, given
from tools.builder import Tensor, flex_op


def decoder(name, x, lengths, paths=1, **attributes):
    outputs = [*[Tensor(dtype="int64")] * 3 * paths, Tensor()]
    return flex_op(name, x, lengths, outputs=outputs, **attributes)


def beam(x, lengths, width, paths=1):
    attributes = {"beam_width": width, "top_paths": paths, "merge_repeated": False}
    return decoder("CTCBeamSearchDecoder", x, lengths, paths, **attributes)


def test_a_beam_that_holds_every_prefix_finds_the_likeliest_labelling():
    def by_trying_all(x):
        chances = np.exp(x[:, 0]) / np.exp(x[:, 0]).sum(1, keepdims=True)
        totals = {}
        for classes in itertools.product(range(3), repeat=5):
            labels = tuple(label for label, _ in itertools.groupby(classes) if label != 2)
            totals[labels] = totals.get(labels, 0) + chances[range(5), classes].prod()
        best = max(totals, key=totals.get)
        indices = np.array([(0, place) for place in range(len(best))], np.int64).reshape(-1, 2)
        return [indices, np.array(best, np.int64), np.array([1, len(best)]), np.float32([[np.log(totals[best])]])]

    assert_agrees(beam(given(5, 1, 3), [5], 100), oracle=by_trying_all, fallback=True)


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (beam(given(5, 1, 3), [5], 2**40), "beam width"),
        (beam(given(5, 1, 3), [5], 1, paths=2), "2 paths from a beam of 1"),
        (beam(given(5, 2, 3), [5], 4), "shape of its lengths"),
        (beam(given(5, 3), [5], 4), "rank"),
        (decoder("CTCBeamSearchDecoder", given(5, 1, 3), [5], beam_width=4, top_paths=2**40), "outputs"),
        (decoder("CTCGreedyDecoder", given(5, 1, 3), [5], blank_index=3), "blank index 3"),
    ],
)
def test_refusals(model, reason):
    assert_refused(model, reason)


@pytest.mark.parametrize(
    ("score", "length", "reason"),
    [(0, 6, "not from 0 to 5"), (0, -1, "not from 0 to 5"), (0, 0, "fewer than the 2"), (np.nan, 5, "probabilities")],
)
def test_data_that_cannot_be_decoded(score, length, reason):
    model = beam(given(5, 1, 3), given(1, dtype="int32"), 4, paths=2)
    assert_run_error(model, [np.full((5, 1, 3), score, np.float32), np.int32([length])], reason)
