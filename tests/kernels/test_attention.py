"""Fused attention. Each kind of mask, width of tile and layout is a kernel to compile, so the cases share a few."""

import numpy as np
import pytest

import nnrun
from tests.attention import (
    LOWEST,
    adding,
    as_added,
    attention,
    attentions,
    blended,
    causal,
    fused,
    grouped_by_rows,
    heads,
    repeated,
    selecting,
)
from tests.harness import assert_agrees, assert_same_results, cases, given, random_calls, run, run_litert
from tools.builder import build, op

QUERIES = 29  # Two panels.
KEYS = 210  # Two blocks, with a rest that is too long to join the second.
KEY = np.arange(KEYS)
ROW = np.arange(QUERIES)[:, None]
masks = cases(
    causal=causal(QUERIES, KEYS),
    few_keys=KEY <= ROW,
    padded=KEY < 3,
    padded_on_the_left=KEY >= KEYS - 3,
    window=abs(KEY - 7 * ROW) < 5,
    holes=(KEY * ROW + KEY) % 7 < 3,
    rows_with_no_key=(KEY < 50) & (ROW % 20 > 0),
)


def assert_fused_agrees(model, **options):
    assert attentions(fused(model))
    assert_agrees(model, **options)


def with_mask(masking, mask):
    model = attention(*heads(2, queries=QUERIES, keys=KEYS), masking)
    return model, [*random_calls(model)[0][:3], np.broadcast_to(mask, (QUERIES, KEYS)).copy()]


def added(mask):
    return with_mask(lambda scores: op("ADD", scores, given(QUERIES, KEYS)), mask)


def selected(keeps, fill):
    return with_mask(lambda scores: selecting(given(QUERIES, KEYS, dtype="bool"), fill)(scores), keeps)


@pytest.mark.parametrize(("queries", "keys"), [(9, 1), (13, 7), (16, 8), (13, 104), (13, 105), (45, 201)])
def test_sizes_around_tiles_and_blocks(queries, keys):
    assert_fused_agrees(attention(*heads(2, 3, queries=queries, keys=keys)))


@masks
def test_added_masks(case):
    bias = np.float32(np.cos(KEY + ROW))
    pairs = [added(as_added(case, removed) + more) for removed, more in ((LOWEST, 0), (-1e30, bias), (-30, 0))]
    assert_fused_agrees(pairs[0][0], calls=[inputs for _, inputs in pairs])


@masks
@pytest.mark.parametrize("fill", [-1e4, LOWEST, -np.inf])
def test_selecting_masks(case, fill):
    model, inputs = selected(case, fill)
    assert_fused_agrees(model, calls=[inputs])


@pytest.mark.parametrize("score", [-9998, -20000])
def test_a_fill_counts_beside_scores_as_low(score):
    model, (q, k, v, keeps) = selected(KEY < 9, -1e4)
    q[:, 20] = [score * 2.5, 0, 0, 0, 0, 0]
    q[:, :, 1:] = 0
    k[..., 0] = 1
    assert_fused_agrees(model, calls=[[q, k, v, keeps]])


@cases(query=(0, (1, 17, 2)), key=(1, (1, 100, 2)), value=(2, (0, 100, 2)), mask=(3, (3, KEYS - 1)))
def test_nan_reaches_what_depends_on_it(case):
    model, inputs = added(as_added(KEY < 150))
    position, index = case
    inputs[position][index] = np.nan
    assert_fused_agrees(model, calls=[inputs])


@cases(
    by_rows=grouped_by_rows,
    repeated=lambda q, k, v, mask: attention(q, repeated(k, 3), repeated(v, 3), mask),
)
@pytest.mark.parametrize("queries", [2, 7])
def test_grouped_heads_with_a_narrow_last_panel(case, queries):
    _, k, v = heads(2, 2, keys=19)
    mask = as_added(causal(queries, 19) & (np.arange(19) >= np.arange(12).reshape(2, 6, 1, 1)))
    assert_fused_agrees(case(given(2, 6, queries, 6), k, v, adding(mask)))


def test_transposed_caches():
    scores = op("BATCH_MATMUL", given(2, 13, 6), given(2, 6, 110))
    assert_fused_agrees(blended(scores, given(2, 9, 110), adj_y=True))


def test_open_lengths():
    model = attention(*heads(2, queries=None, keys=None))
    rng = np.random.default_rng(0)
    lengths = (9, 20), (11, 21), (29, 3), (45, 130), (12, 1)
    shapes = [((2, queries, 6), (2, keys, 6), (2, keys, 9)) for queries, keys in lengths]
    assert_fused_agrees(model, calls=[[rng.random(shape, np.float32) for shape in call] for call in shapes])


def test_many_samples():
    model = attention(*heads(1, 2, queries=13))
    assert attentions(fused(model, samples=40))
    rng = np.random.default_rng(0)
    inputs = [rng.random((40, *x.shape[1:]), np.float32) for x in random_calls(model)[0]]
    expected = run_litert(model, [[x[n : n + 1] for x in inputs] for n in range(40)])
    loaded = nnrun.load(build(model))
    outputs = loaded.run(dict(zip(loaded.entry.inputs, inputs, strict=True)))
    assert_same_results([outputs.values()], [[np.concatenate([y for (y,) in expected])]], "samples")


@cases(by_heads=(4, 45), by_rows=(1, 157))
def test_two_threads_give_the_same_bits(case):
    count, queries = case
    mask = as_added(np.abs(np.arange(200) - np.arange(queries)[:, None]) < 60)
    model = attention(*heads(count, queries=queries, keys=200, width=17), adding(mask))
    assert_fused_agrees(model, num_threads=2)
    one, two = (run(nnrun.Interpreter(model_content=build(model), num_threads=n), random_calls(model)) for n in (1, 2))
    np.testing.assert_array_equal(one, two)
