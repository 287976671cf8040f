"""Convolutions of size 3 by Winograd's minimal filtering, which takes as few as a quarter of the multiplications.

The image is cut into overlapping tiles. A tile and a filter are polynomials, whose product is found from their values
at a few points: 0, infinity, and pairs of opposite sign. At each point, all channels are one matrix product. The
transforms before and after it are maps, an axis at a time. On integers every step is exact.
"""

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from nnrun.backends.cpu import parallelism
from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.kernels.dots import PANEL, Dot
from nnrun.backends.cpu.lowering import dots, tiles
from nnrun.backends.cpu.lowering.linear import Epilogue
from nnrun.backends.cpu.lowering.windows import padded_image
from nnrun.backends.cpu.target import Target
from nnrun.backends.cpu.weights import LoadTime, Panels
from nnrun.expr import Expr, Load, cast, functions
from nnrun.graph import Array, Operation, Shape
from nnrun.graph.symbols import is_symbolic
from nnrun.ops.arranging import along
from nnrun.ops.convolution import Convolution
from nnrun.ops.products import Arithmetic
from nnrun.schedule.arena import aligned_zeros, round_up
from nnrun.schedule.view import Position, Span, View

# The model that compares the ways of computing a layer.
_FLOAT_RATE = 2  # Multiply-adds in a cycle, for each lane of a register.
_INTEGER_RATE = 3
_TRANSFORM_CYCLES = 0.22  # For one element, along one axis.
_FETCH_CYCLES = 0.15  # For a byte of weights that no near cache holds.
_TILE_OVERHEAD = 6  # Beginning and ending a sum costs as much as this many multiply-adds.
_LEAST_GAIN = 1.15

_LEAST_TILES_IN_BAND = 24
_MOST_INTEGER_WEIGHTS = 1 << 20  # A model is quantised to be small, and these grow 3.6 times.
_WEIGHTS_THAT_OUTWEIGH = 4  # Times the bytes of an image's transformed tiles.
_LONGEST_SUM = 64
_MOST_PARTS = 8


class Transform(NamedTuple):
    """Along one axis. Without `pairs`, the filter has size 1 there and nothing is transformed."""

    pairs: tuple[float, ...] = ()  # The positive points.

    @property
    def outputs(self) -> int:
        return 2 * len(self.pairs) or 1

    @property
    def points(self) -> int:
        return self.outputs + 2 if self.pairs else 1

    def _vanishing_at(self, pairs: Sequence[float]) -> list[float]:
        """The coefficients of a polynomial in x squared, the constant first."""
        return np.polynomial.polynomial.polyfromroots(np.square(pairs)).tolist()

    def of_filter(self) -> Array:
        """A row for each point."""
        if not self.pairs:
            return np.ones((1, 1))
        finite = [0, *(sign * point for point in self.pairs for sign in (1, -1))]
        rows = [np.power(point, range(3)) / math.prod(point - x for x in finite if x != point) for point in finite]
        return np.array([*rows, [0, 0, 1]])

    def of_input(self, x: Sequence[Expr]) -> list[Expr]:
        if not self.pairs:
            return list(x)
        everywhere = self._vanishing_at(self.pairs)
        results = [_combination(everywhere, x[0::2])]
        for point in self.pairs:
            elsewhere = self._vanishing_at([other for other in self.pairs if other != point])
            even = _combination(elsewhere, x[2::2])
            odd = _combination(elsewhere, x[1::2])
            results += [_combination([sign * point, 1], [odd, even]) for sign in (1, -1)]
        return [*results, _combination(everywhere, x[1::2])]

    def of_products(self, products: Sequence[Expr]) -> list[Expr]:
        if not self.pairs:
            return list(products)
        at_zero, *paired, at_infinity = products
        by_parity = [list(map(combine, paired[0::2], paired[1::2])) for combine in (Expr.__add__, Expr.__sub__)]
        results = [_combination([point**i for point in self.pairs], by_parity[i % 2]) for i in range(self.outputs)]
        return [results[0] + at_zero, *results[1:-1], results[-1] + at_infinity]


def _combination(factors: Sequence[float], terms: Sequence[Expr]) -> Expr:
    *others, (factor, total) = zip(factors, terms, strict=False)
    total = total if factor == 1 else total * factor
    for factor, term in others:
        total = functions.multiply_add(term, factor, total)
    return total


Tile = tuple[Transform, Transform]  # For the height and the width.
_BY_TWO = Transform((1.0,))
_BY_FOUR = Transform((0.625, 1.5))  # Near a point and its reciprocal the error is least, and these powers are exact.
_SIZES: list[Shape] = [(1, 3), (3, 1), (3, 3)]  # Of filters.
_DIRECT = Transform(), Transform()


def _partial_sums(tile: Tile, depth: int) -> int:
    """The largest tile magnifies the rounding of a long sum too much, so its sums are made in parts."""
    return min(-(-depth // _LONGEST_SUM), _MOST_PARTS) if tile == (_BY_FOUR, _BY_FOUR) else 1


def best_tile(target: Target, node: Operation[Convolution]) -> Tile | None:
    """None if the layer is better computed directly. Only an image's sizes decide, since the rounding differs."""
    x, weights, _ = node.inputs
    windows = node.operator.windows
    size = weights.shape[1:3]
    is_plain = windows.strides == (1, 1) and windows.dilation == (1, 1) and weights.shape[3] == x.shape[3]
    if target.compact or not is_plain or size not in _SIZES:
        return None
    if weights.data is None or is_symbolic(*x.shape[1:]):
        return None
    arithmetic = Arithmetic.of(x, weights)
    if arithmetic is Arithmetic.FLOAT:
        choices = [_BY_TWO, _BY_FOUR]
    elif arithmetic is Arithmetic.INTEGER and _suits_words(target, node):
        choices = [_BY_TWO]
    else:
        return None
    options = [(choice if size[0] == 3 else Transform(), choice if size[1] == 3 else Transform()) for choice in choices]
    cycles = functools.partial(_cycles, target, node)
    best = min(options, key=cycles)
    return best if cycles(best) * _LEAST_GAIN < cycles(_DIRECT) else None


def _cycles(target: Target, node: Operation[Convolution], tile: Tile) -> float:
    """For one image. At each point, the products take as long as their arithmetic or as fetching their weights."""
    channels, *size, depth = node.inputs[1].shape
    is_real = node.output.dtype.kind == "f"
    points = math.prod(axis.points for axis in tile)
    count = math.prod(-(-extent // axis.outputs) for extent, axis in zip(node.output.shape[1:3], tile, strict=True))
    terms = math.prod(size) * depth if tile == _DIRECT else depth  # Of a sum.
    width = round_up(channels, PANEL // 2)
    rate = (_FLOAT_RATE if is_real else _INTEGER_RATE) * target.lanes
    products = count * width * (terms + _TILE_OVERHEAD) / rate
    weight_bytes = terms * width * (4 if is_real else 2)
    fetching = weight_bytes * _FETCH_CYCLES if points * weight_bytes > tiles.BLOCK_BYTES else 0
    elements = count * (round_up(depth, PANEL) + round_up(channels, PANEL))
    transforms = 0 if tile == _DIRECT else elements * _TRANSFORM_CYCLES * size.count(3)
    return points * (max(products, fetching) + transforms)


def _suits_words(target: Target, node: Operation[Convolution]) -> bool:
    """The transformed values need 16 bits, which is no loss only where bytes are multiplied as such anyway."""
    x, weights, _ = node.inputs
    has_room = 4 * math.prod(weights.shape[1:]) * 255**2 < 2**31  # Sums are doubled along each axis.
    return (
        x.dtype.itemsize == 1
        and has_room
        and weights.size <= _MOST_INTEGER_WEIGHTS
        and dots.for_bytes(target, False, False) == dots.for_words(target)
    )


def _transformed_filters(tile: Tile, dot: Dot, zero_point: int, tensors: Sequence[Array]) -> Array:
    """Panels for each point. On integers, each axis's transform is doubled, which makes it whole."""
    (weights,) = tensors
    vertical, horizontal = (axis.of_filter() * (1 if weights.dtype.kind == "f" else axis.outputs) for axis in tile)
    channels, *_, depth = weights.shape
    shape = len(horizontal) * len(vertical), round_up(channels, PANEL) // PANEL, round_up(depth, dot.group) * PANEL
    panels = aligned_zeros(shape, dot.input_type)
    factors = np.array([np.outer(down, across).ravel() for across, down in itertools.product(horizontal, vertical)])
    for panel in range(shape[1]):
        filters = weights[panel * PANEL :][:PANEL].reshape(-1, factors.shape[1], depth).astype(float) - zero_point
        matrices = np.zeros((len(factors), PANEL, depth), dot.input_type)
        matrices[:, : len(filters)] = (factors @ filters).swapaxes(0, 1)
        panels[:, panel] = Panels(dot.group)(LoadTime(), [matrices.reshape(-1, depth)])
    return panels


class _Layer:
    def __init__(self, builder: CpuBuilder, node: Operation[Convolution], tile: Tile) -> None:
        x, weights, bias = node.inputs
        self._builder = builder
        self._down, self._across = tile
        self._is_real = x.dtype.kind == "f"
        self._dot = (dots.for_floats if self._is_real else dots.for_words)(builder.target)
        transform = functools.partial(_transformed_filters, tile, self._dot, weights.zero_point)
        self._panels = builder.precomputed((tile, self._dot, weights.zero_point), transform, [weights])
        self._bias = builder.reshape(builder.view(bias), (-1,)) if bias else None
        self._epilogue = Epilogue.of(x, weights, node.output, node.operator.activation)
        self._out = builder.output(node.output)
        _, height, width, _ = node.output.shape
        self._columns = -(-width // self._across.outputs)  # Of tiles.
        image: Expr = Load(builder.view(x))
        if not self._is_real:
            image = cast(image, np.int16) - np.int16(x.zero_point)
        spare = -height % self._down.outputs, -width % self._across.outputs
        fill = image.dtype.type(0)
        self._image = padded_image(builder, node.operator.windows, weights.shape[1:3], image, x.shape, fill, spare)

    def run(self) -> None:
        builder = self._builder
        batch, height, _, channels = self._out.shape
        lines = -(-height // self._down.outputs)  # Of tiles.
        points = self._panels.shape[0]
        line_bytes = points * self._columns * (self._image.shape[3] + channels) * 4
        band = max(tiles.BLOCK_BYTES // line_bytes, -(-_LEAST_TILES_IN_BAND // self._columns))
        cycles = lines * self._columns * self._panels.size // parallelism.FLOAT_MULTIPLY_ADDS
        # Threads then divide the points, and so the weights, at the price of handing tiles to one another.
        has_few_tiles = self._panels.size * self._panels.itemsize > _WEIGHTS_THAT_OUTWEIGH * lines * line_bytes
        with builder.repeat(batch) as image:
            for share in builder.shares(lines, 0 if has_few_tiles else cycles):
                size = -(-share.length // max(round(share.length / band), 1))
                # The last band is apart, because the output may end inside its tiles.
                earlier = (share.length - 1) // size * size
                for block, _ in builder.blocks(earlier, size, share.start):
                    self._band(image, block, is_last=False)
                rest = Span(share.start + earlier, share.length - earlier)
                self._band(image, rest, is_last=share.start + share.length == lines)

    def _band(self, image: Position, band: Position, is_last: bool) -> None:
        builder = self._builder
        values = self._transformed_input(self._image[image], band)
        count = math.prod(values.shape[2:4])
        sums = builder.empty((*values.shape[:4], self._out.shape[3]), np.float32 if self._is_real else np.int32)
        rows, products = (builder.reshape(view, (-1, count, view.shape[4])) for view in (values, sums))
        for share in builder.shares(rows.shape[0], count * self._panels.size // parallelism.FLOAT_MULTIPLY_ADDS):
            with builder.repeat(share.length) as point:
                x, panels, out = (view[share][point] for view in (rows, self._panels, products))
                self._multiply(x, panels, out)
        self._store(sums, self._out[image], band, is_last)

    def _multiply(self, x: View, panels: View, out: View) -> None:
        builder = self._builder
        depth = x.shape[1]
        count = _partial_sums((self._down, self._across), depth)
        parts = _unstacked(builder.empty((count, *out.shape))) if count > 1 else [out]
        for index, part in enumerate(parts):
            start = depth * index // count
            end = depth * (index + 1) // count
            rows = tiles.Rows(x[:, start:end])
            tiles.multiply(builder, self._dot, rows, panels[:, start * PANEL : end * PANEL], part, rows_in_layer=2)
        if count > 1:
            builder.compute((out, functools.reduce(operator.add, map(Load, parts))))

    def _transformed_input(self, image: View, band: Position) -> View:
        """[point across, point down, line of tiles, column of tiles, channel]"""
        builder = self._builder
        down = self._down
        across = self._across
        lines = [_every(image, 0, first, down.outputs)[band] for first in range(down.points)]
        vertical = lines[0][None]
        if down.pairs:
            vertical = builder.empty((down.points, *lines[0].shape), image.dtype)
            builder.compute(*zip(_unstacked(vertical), down.of_input(list(map(Load, lines))), strict=True))
        columns = [_every(vertical, 2, first, across.outputs)[:, :, : self._columns] for first in range(across.points)]
        *outer, depth = columns[0].shape
        values = builder.empty((across.points, *outer, round_up(depth, self._dot.group)), image.dtype)
        builder.compute(*zip(_unstacked(values[..., :depth]), across.of_input(list(map(Load, columns))), strict=True))
        return values

    def _store(self, sums: View, out: View, band: Position, is_last: bool) -> None:
        builder = self._builder
        down = self._down
        across = self._across
        _, points, lines, columns, channels = sums.shape
        horizontal = sums[0]
        if across.pairs:
            horizontal = builder.empty((points, lines, columns * across.outputs, channels), sums.dtype)
            targets = [horizontal[:, :, first :: across.outputs] for first in range(across.outputs)]
            builder.compute(*zip(targets, across.of_products(list(map(Load, _unstacked(sums)))), strict=True))
        horizontal = horizontal[:, :, : out.shape[1]]
        targets = [_every(out, 0, first, down.outputs)[band] for first in range(min(down.outputs, out.shape[0]))]
        in_last_line = (out.shape[0] - 1) % down.outputs + 1 if is_last else down.outputs
        whole = lines - 1 if in_last_line < down.outputs else lines
        for part, count in (slice(whole), down.outputs), (slice(whole, None), in_last_line):
            results = down.of_products(list(map(Load, _unstacked(horizontal[:, part]))))
            pairs = zip(targets[:count], results, strict=False)
            builder.compute(*((target[part], self._finished(x)) for target, x in pairs))

    def _finished(self, sums: Expr) -> Expr:
        if not self._is_real:
            sums >>= len(self._down.pairs + self._across.pairs)  # The filters were doubled along each of these axes.
        return self._epilogue(sums + Load(self._bias) if self._bias else sums)


def _every(view: View, axis: int, first: int, step: int) -> View:
    return view[along(axis, slice(first, None, step))]


def _unstacked(view: View) -> list[View]:
    return [view[index] for index in range(view.shape[0])]


def convolve(builder: CpuBuilder, node: Operation[Convolution], tile: Tile) -> None:
    _Layer(builder, node, tile).run()
