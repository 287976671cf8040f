"""What lowering is given besides the graph."""

import weakref
from collections.abc import Hashable, Mapping, MutableMapping
from dataclasses import field

from nnrun.graph import Array, Network, Operand, Variable
from nnrun.records import frozen


@frozen()
class WeightStore:
    """Weights in the form that kernels want, shared by a model's schedules. They go when the last of those does."""

    arrays: MutableMapping[Hashable, Array] = field(default_factory=weakref.WeakValueDictionary)
    # The same part of the same weights is the same operand in every schedule, and so is prepared once.
    parts: MutableMapping[Hashable, Operand] = field(default_factory=weakref.WeakValueDictionary)


_STORES: MutableMapping[Network, WeightStore] = weakref.WeakKeyDictionary()


def weight_store_of(network: Network) -> WeightStore:
    """One serves all its signatures."""
    return _STORES.setdefault(network, WeightStore())


class SameMemory:
    """An array as a key. The signatures of a file have tensors of their own, but those lie in the same buffers."""

    __slots__ = "_array", "_place"

    def __init__(self, array: Array) -> None:
        self._array = array  # While it is held, no other can take its address.
        self._place = array.ctypes.data, array.dtype, array.shape, array.strides

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SameMemory) and self._place == other._place

    def __hash__(self) -> int:
        return hash(self._place)


@frozen()
class Context:
    variables: Mapping[str, Variable]
    weights: WeightStore = field(default_factory=WeightStore)
    threads: int = 1
    dim_correction: bool = True
    profile: bool = False
