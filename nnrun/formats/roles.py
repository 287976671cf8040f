"""What an input is to its layer, in words that hold for every format."""

import enum
from collections.abc import Mapping

from nnrun.graph import Layer


class Role(enum.Enum):
    DATA = enum.auto()  # What it works on.
    WEIGHTS = enum.auto()  # What the data is multiplied by.
    BIAS = enum.auto()
    RECURRENT_WEIGHTS = enum.auto()
    PEEPHOLES = enum.auto()
    PROJECTION = enum.auto()
    NORMS = enum.auto()
    HIDDEN_STATE = enum.auto()
    CELL_STATE = enum.auto()
    CONDITION = enum.auto()
    INDICES = enum.auto()
    AXES = enum.auto()
    SIZES = enum.auto()  # Shapes, bounds, paddings and counts.
    FILL = enum.auto()  # A single value to write.
    OTHER = enum.auto()


Roles = tuple[Role, ...]
# The inputs up to an LSTM's state, and all of an RNN's and an SVDF's, are the same in TFLite and in NNAPI.
LSTM: Roles = (
    Role.DATA,
    *[Role.WEIGHTS] * 4,
    *[Role.RECURRENT_WEIGHTS] * 4,
    *[Role.PEEPHOLES] * 3,
    *[Role.BIAS] * 4,
    Role.PROJECTION,
    Role.BIAS,
    Role.HIDDEN_STATE,
    Role.CELL_STATE,
)
BIDIRECTIONAL_LSTM: Roles = (*LSTM[:-2], *LSTM[1:-2], *LSTM[-2:], *LSTM[-2:])
RNN: Roles = Role.DATA, Role.WEIGHTS, Role.RECURRENT_WEIGHTS, Role.BIAS, Role.HIDDEN_STATE
BIDIRECTIONAL_RNN: Roles = (*RNN, *RNN[1:])
PRODUCT: Roles = Role.DATA, Role.WEIGHTS, Role.BIAS
NORMS: Roles = (Role.NORMS,) * 4


def by_name(table: Mapping[str, Roles]) -> dict[str, Roles]:
    """From a table whose keys each list several operators."""
    return {name: roles for names, roles in table.items() for name in names.split()}


def for_inputs(roles: Roles, layer: Layer) -> Roles:
    return (*roles, *[Role.OTHER] * len(layer.inputs))[: len(layer.inputs)]
