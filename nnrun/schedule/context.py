"""What lowering is given besides the graph."""

import weakref
from collections.abc import Hashable, Mapping, MutableMapping
from dataclasses import field

from nnrun.graph import Array, Operand, Variable
from nnrun.records import frozen


@frozen()
class WeightStore:
    """Weights in the form that kernels want, shared by a model's schedules. They go when the last of those does."""

    arrays: MutableMapping[Hashable, Array] = field(default_factory=weakref.WeakValueDictionary)
    # The same part of the same weights is the same operand in every schedule, and so is prepared once.
    parts: MutableMapping[Hashable, Operand] = field(default_factory=weakref.WeakValueDictionary)


@frozen()
class Context:
    variables: Mapping[str, Variable]
    weights: WeightStore = field(default_factory=WeightStore)
    threads: int = 1
    dim_correction: bool = True
    profile: bool = False
