"""Non-maximum suppression. TensorFlow's answers for the Flex forms are recorded."""

import numpy as np
import pytest

from tests.harness import assert_agrees, assert_refused, assert_run_error, cases, given, quantized, run_litert
from tools.builder import Quantization, Tensor, constant, flex_op, op
from tools.builder.vision import post_process, suppression


def unit(*shape):
    return given(*shape, low=0, high=1)


def anchors(count):
    return np.random.default_rng(count).uniform(0.1, 0.9, (count, 4)).astype(np.float32)


@cases(
    few=(30, 5, 0.5, 0.2),
    padded=(30, 50, 0.3, 0.6),
    none_wanted=(30, 0, 0.3, 0.0),
    none_found=(30, 4, 0.3, 1.0),
    no_overlap_allowed=(30, 4, 0.0, 0.0),
    many_blocks=(1500, 400, 0.2, 0.01),
    sigma_of_zero=(200, 60, 0.4, 0.1, 0.0),
    soft=(200, 60, 1.0, 0.1, 0.5),
    soft_and_hard=(200, 200, 0.4, 0.3, 0.2),
)
def test_suppression(case):
    count, *numbers = case
    assert_agrees(suppression(unit(count, 4), unit(count), *numbers), fallback=True)


def test_numbers_from_data():
    model = suppression(unit(50, 4), unit(50), given(low=1, high=40, dtype="int32"), unit(), unit(), unit())
    assert_agrees(model, fallback=True)


def test_a_score_or_an_overlap_at_its_threshold_is_dropped():
    boxes = np.array([[0, 0, 1, 1], [0, 0, 1, 0.5], [2, 2, 3, 3], [4, 4, 5, 5]], np.float32)
    scores = np.array([0.9, 0.8, 0.25, np.nan], np.float32)
    assert_agrees(suppression(unit(4, 4), unit(4), 4, 0.5, 0.25), calls=[[boxes, scores]], fallback=True)


@pytest.mark.parametrize("sigma", [0.0, 0.5])
def test_a_box_without_an_area_is_chosen_once(sigma):
    """LiteRT chooses it again and again, because it does not overlap itself."""
    boxes = np.array([[0, 0, 1, 1], [0.5, 0.5, 0.5, 0.5]], np.float32)
    scores = np.array([0.5, 0.75], np.float32)
    expected = [np.array([1, 0, 0], np.int32), np.array([0.75, 0.5, 0], np.float32), np.array(2, np.int32)]
    model = suppression(unit(2, 4), unit(2), 3, 0.5, 0.0, sigma)
    assert_agrees(model, oracle=lambda *_: expected, calls=[[boxes, scores]], fallback=True)


def assert_detects(model, written=None):
    """LiteRT leaves some rows unwritten, and nnrun has zeros there. `written` picks the others, given their number."""

    def oracle(*inputs):
        *outputs, found = run_litert(model, [inputs])[0]
        assert found[0] > 1
        rows = written(int(found[0])) if written else slice(int(found[0]))
        cleared = [np.zeros_like(output) for output in outputs]
        for target, output in zip(cleared, outputs, strict=True):
            target[0, rows] = output[0, rows]
        return [*cleared, found]

    assert_agrees(model, oracle=oracle, fallback=True)


@pytest.mark.parametrize("regular", [False, True])
@cases(
    background=(100, 4, 6, {}),
    no_background=(100, 4, 5, {}),
    key_points=(100, 10, 6, {}),
    few_found=(12, 4, 6, {"nms_score_threshold": 0.9, "max_detections": 30}),
    full_classes=(100, 4, 6, {"detections_per_class": 2, "max_detections": 30}),
    many_blocks=(700, 4, 6, {"nms_iou_threshold": 0.1, "max_detections": 300, "detections_per_class": 30}),
)
def test_post_process(case, regular):
    count, width, columns, options = case
    operands = given(1, count, width), unit(1, count, columns), anchors(count)
    assert_detects(post_process(*operands, 5, use_regular_nms=regular, **options))


@cases(
    some=(2, False, lambda found: slice(2 * found)),
    more_than_there_are=(5, False, lambda found: np.flatnonzero(np.arange(5 * found) % 5 < 3)),
    regular=(2, True, None),
)
def test_several_classes_for_each_detection(case):
    count, regular, written = case
    options = {"max_classes_per_detection": count, "use_regular_nms": regular}
    assert_detects(post_process(given(1, 60, 4), unit(1, 60, 4), anchors(60), 3, **options), written)


@pytest.mark.parametrize("regular", [False, True])
def test_quantised_inputs_with_ties_and_outputs_declared_as_bytes(regular):
    steps = Quantization(1 / 256, 0)
    stored = constant((anchors(300) * 256).astype(np.uint8), quantization=steps)
    scores = quantized(1, 300, 8, dtype="uint8", scale=steps.scale, zero_point=0)
    options = {"use_regular_nms": regular, "max_detections": 100, "nms_score_threshold": 250 / 256}
    assert_detects(post_process(quantized(1, 300, 4, dtype="uint8"), scores, stored, 7, **options))


def test_many_classes():
    assert_detects(post_process(given(1, 200, 4), unit(1, 200, 41), anchors(200), 40, use_regular_nms=False))


def test_layers_after_it_get_the_true_shapes():
    boxes, *_ = post_process(given(1, 200, 4), unit(1, 200, 3), anchors(200), 2, use_regular_nms=True)
    assert_agrees(op("MUL", boxes, [1.0, 2.0, 3.0, 4.0]), fallback=True)


def detector(boxes=(1, 9, 4), scores=(1, 9, 4), count=9, **options):
    return post_process(given(*boxes), unit(*scores), anchors(count), 3, **options)


def combined(boxes, scores):
    outputs = [Tensor()] * 3 + [Tensor(dtype="int32")]
    return flex_op("CombinedNonMaxSuppression", boxes, scores, 2, 5, 0.5, 0.1, outputs=outputs)


@cases(
    boxes=(suppression(unit(9, 5), unit(9), 3, 0.5, 0.1), "shape of its boxes"),
    negative_limit=(suppression(unit(9, 4), unit(9), -1, 0.5, 0.1), "limit is negative"),
    real_limit=(suppression(unit(9, 4), unit(9), 3.0, 0.5, 0.1), "limit is float32"),
    thresholds=(suppression(unit(9, 4), unit(9), 3, [0.5, 0.5], 0.1), "not a single number"),
    class_boxes=(combined(unit(1, 9, 2, 4), unit(1, 9, 3)), "shape of its boxes"),
    batch=(detector((2, 9, 4), (2, 9, 4)), "one image"),
    classes=(detector(scores=(1, 9, 5)), "shape of its scores"),
    anchors=(detector(count=8), "shape of its anchors"),
    overlap=(detector(nms_iou_threshold=1.5), "from 0 to 1"),
    scale=(detector(h_scale=0.0), "scales is 0"),
    counts=(detector(max_classes_per_detection=0), "not all positive"),
    size=(detector(max_detections=2**30), "limit"),
)
def test_refusals(case):
    assert_refused(*case)


def test_a_negative_sigma_is_an_error():
    inputs = [np.ones((2, 4), np.float32), np.ones(2, np.float32), np.array(-1, np.float32)]
    assert_run_error(suppression(unit(2, 4), unit(2), 3, 0.5, 0.1, unit()), inputs, "sigma is negative")
