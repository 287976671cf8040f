"""Steps that move elements of any type."""

import numpy as np

from tools.builder import constant, multi_op
from tools.differential.extents import Open, Shape, declared, derived, inserted, product, replaced, total
from tools.differential.scope import Scope, Step, Value, apply, random_array, requantized


def transposed(x: Value, order: list[int]) -> Value:
    return apply("TRANSPOSE", x, order, shape=tuple(x.shape[axis] for axis in order))


def reshaped(scope: Scope, x: Value, shape: Shape) -> Value | None:
    sizes = [extent or -1 for extent in declared(shape)]
    is_known = all(extent in x.shape for extent in shape if isinstance(extent, Open))
    if is_known and (sizes.count(-1) > 1 or scope.chance(0.5)):
        return apply("RESHAPE", x, scope.sizes(shape), shape=shape)
    return apply("RESHAPE", x, sizes, shape=shape) if sizes.count(-1) < 2 else None


def transpose(scope: Scope, x: Value) -> Value:
    return transposed(x, scope.rng.sample(range(x.rank), x.rank))


def merge_axes(scope: Scope, x: Value) -> Value | None:
    if x.rank < 2:
        return None
    axis = scope.rng.randrange(x.rank - 1)
    return reshaped(scope, x, (*x.shape[:axis], product(*x.shape[axis : axis + 2]), *x.shape[axis + 2 :]))


def divide_axis(scope: Scope, x: Value) -> Value | None:
    axis = scope.axis(x)
    extent = x.shape[axis]
    if isinstance(extent, Open):
        return apply("EXPAND_DIMS", x, axis, shape=inserted(x.shape, axis, 1))
    factor = scope.rng.choice([n for n in range(1, extent + 1) if extent % n == 0])
    return reshaped(scope, x, replaced(x.shape, axis, factor, extent // factor))


def squeeze(scope: Scope, x: Value) -> Value | None:
    if 1 not in x.shape:
        return None
    axis = x.shape.index(1)
    return apply("SQUEEZE", x, squeeze_dims=[axis], shape=replaced(x.shape, axis))


def sliced(x: Value, axis: int, part: slice) -> Value:
    extent = derived(lambda size: len(range(size)[part]), x.shape[axis])
    begin, end, strides = ([usual] * x.rank for usual in (0, 0, 1))
    begin[axis] = part.start or 0
    end[axis] = part.stop or 0
    strides[axis] = part.step or 1
    every = 2**x.rank - 1
    masks = {"begin_mask": every - (part.start is not None) * 2**axis, "end_mask": every - bool(part.stop) * 2**axis}
    return apply("STRIDED_SLICE", x, begin, end, strides, shape=replaced(x.shape, axis, extent), **masks)


def strided_slice(scope: Scope, x: Value) -> Value:
    axis = scope.axis(x)
    parts = [np.s_[::2], np.s_[::-1], np.s_[::-2], np.s_[:3], np.s_[-1:], np.s_[-4:]]
    if (declared(x.shape)[axis] or 1) > 2:
        parts += [np.s_[1:], np.s_[1:-1], np.s_[2::3], np.s_[-2::-1]]
    return sliced(x, axis, scope.rng.choice(parts))


def window(scope: Scope, x: Value) -> Value:
    begin = [scope.rng.randrange((extent or 1) // 2 + 1) if extent != 1 else 0 for extent in declared(x.shape)]
    shape = tuple(total(extent, -start) for extent, start in zip(x.shape, begin, strict=True))
    return apply("SLICE", x, begin, [extent or -1 for extent in declared(shape)], shape=shape)


def reverse(scope: Scope, x: Value) -> Value:
    return apply("REVERSE_V2", x, [scope.axis(x)])


def split(scope: Scope, x: Value) -> Value | None:
    """The other parts stay at hand for later steps."""
    axis = scope.axis(x)
    extent = x.shape[axis]
    count = scope.rng.randint(2, 4)
    if isinstance(extent, Open) or extent % count:
        return None
    if extent == count and x.rank > 1:
        part = x.like(replaced(x.shape, axis))
        tensors = multi_op("UNPACK", x.tensor, outputs=[part.tensor] * count, num=count, axis=axis)
    else:
        part = x.like(replaced(x.shape, axis, extent // count))
        tensors = multi_op("SPLIT", axis, x.tensor, outputs=[part.tensor] * count, num_splits=count)
    scope.values += [Value(tensor, part.shape) for tensor in tensors]
    return scope.rng.choice(scope.values[-count:])


def concatenate(scope: Scope, x: Value) -> Value:
    axis = scope.axis(x)
    extents = scope.rng.choices([x.shape[axis], x.shape[axis], 1, 3], k=scope.rng.randint(1, 2))
    parts = [x, *(requantized(scope.operand(x, replaced(x.shape, axis, extent)), x) for extent in extents)]
    scope.rng.shuffle(parts)
    return apply("CONCATENATION", *parts, axis=axis, shape=replaced(x.shape, axis, total(x.shape[axis], *extents)))


def pack(scope: Scope, x: Value) -> Value:
    axis = scope.rng.randint(0, x.rank)
    other = requantized(scope.operand(x, x.shape), x)
    return apply("PACK", x, other, axis=axis, values_count=2, shape=inserted(x.shape, axis, 2))


def pad(scope: Scope, x: Value) -> Value:
    operator = scope.rng.choice(["PAD", "PAD", "PADV2", "MIRROR_PAD"])
    most = [min(extent or 1, 2) if operator == "MIRROR_PAD" else 2 for extent in declared(x.shape)]
    widths = [[scope.rng.randint(0, n), scope.rng.randint(0, n)] if scope.chance(0.5) else [0, 0] for n in most]
    shape = tuple(total(extent, *pair) for extent, pair in zip(x.shape, widths, strict=True))
    if operator == "MIRROR_PAD":
        return apply(operator, x, widths, shape=shape, mode="SYMMETRIC")
    return apply(operator, x, widths, *[scope.constant(x, ())] * (operator == "PADV2"), shape=shape)


def tile(scope: Scope, x: Value) -> Value:
    multiples = scope.rng.choices([1, 1, 2, 3], k=x.rank)
    return apply("TILE", x, multiples, shape=tuple(map(product, x.shape, multiples)))


def broadcast(scope: Scope, x: Value) -> Value:
    extent = scope.rng.choice([2, *scope.rng.choice(scope.values).shape])
    shape = replaced(x.shape, x.shape.index(1), extent) if 1 in x.shape else (extent, *x.shape)
    return apply("BROADCAST_TO", x, scope.sizes(shape), shape=shape)


def indices(scope: Scope, x: Value, axis: int) -> Value:
    """Along that axis: from data or from the loop's counter where there is either, and otherwise constant."""
    sources = [y for y in scope.values if y.dtype == "int32" and y.rank <= 2]
    sources += [scope.counter] if scope.counter else []
    if sources and scope.chance(0.8):
        return apply("FLOOR_MOD", scope.rng.choice(sources), scope.size(x.shape[axis]))
    shape = scope.rng.choice([(), (1,), (3,), (5,), (2, 2)])
    array = np.random.default_rng(scope.seed()).integers(declared(x.shape)[axis] or 1, size=shape)
    return Value(constant(array, "int32"), shape)


def gather(scope: Scope, x: Value) -> Value:
    axis = scope.axis(x)
    chosen = indices(scope, x, axis)
    return apply("GATHER", x, chosen, axis=axis, shape=replaced(x.shape, axis, *chosen.shape))


def gather_in_rows(scope: Scope, x: Value) -> Value | None:
    """Each row has indices of its own, from data."""
    sources = [y for y in scope.values if y.dtype == "int32" and y.rank == 2 and y.shape[0] == x.shape[0]]
    if x.rank < 2 or not sources:
        return None
    chosen = apply("FLOOR_MOD", scope.rng.choice(sources), scope.size(x.shape[1]))
    return apply("GATHER", x, chosen, axis=1, batch_dims=1, shape=replaced(x.shape, 1, chosen.shape[1]))


def look_up(scope: Scope, x: Value) -> Value | None:
    """From integers to floats, as a network for tokens begins."""
    if x.dtype != "int32":
        return None
    count = scope.extent()
    tokens = apply("FLOOR_MOD", x, count)
    if scope.chance(0.3):
        return apply("ONE_HOT", tokens, count, 1.0, 0.0, axis=-1, dtype="float32", shape=(*x.shape, count))
    width = scope.extent()
    table = random_array(np.random.default_rng(scope.seed()), (count, width), "float32")
    return apply("GATHER", table, tokens, dtype="float32", shape=(*x.shape, width))


def updated(x: Value, part: Value, axis: int, start: Value) -> Value:
    starts = [start if other == axis else 0 for other in range(x.rank)]
    return apply("DYNAMIC_UPDATE_SLICE", x, part, apply("PACK", *starts, shape=(x.rank,), values_count=x.rank))


def update_slice(scope: Scope, x: Value) -> Value | None:
    axis = scope.axis(x)
    start = indices(scope, x, axis)
    return None if start.rank else updated(x, requantized(scope.operand(x, replaced(x.shape, axis, 1)), x), axis, start)


STEPS: dict[Step, float] = {
    transpose: 5,
    merge_axes: 3,
    divide_axis: 4,
    squeeze: 2,
    strided_slice: 4,
    window: 1,
    reverse: 1,
    split: 5,
    concatenate: 3,
    pack: 1,
    pad: 2,
    tile: 1,
    broadcast: 1,
    gather: 3,
    gather_in_rows: 3,
    look_up: 4,
    update_slice: 2,
}
