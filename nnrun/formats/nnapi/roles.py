"""The order of NNAPI operations' inputs. Of one that is not listed, only the first is data."""

from nnrun.formats import roles
from nnrun.formats.roles import Role, Roles
from nnrun.graph import Layer

_ATTRIBUTES: Roles = (Role.OTHER,) * 3  # An LSTM's activation and clips.
_ROLES = roles.by_name(
    {
        "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED": roles.PRODUCT,
        "BATCH_MATMUL": (Role.DATA, Role.WEIGHTS),
        "LSTM": roles.LSTM + _ATTRIBUTES + roles.NORMS,
        "UNIDIRECTIONAL_SEQUENCE_LSTM": (*roles.LSTM, *_ATTRIBUTES, Role.OTHER, *roles.NORMS),
        "BIDIRECTIONAL_SEQUENCE_LSTM": roles.BIDIRECTIONAL_LSTM,
        "RNN SVDF UNIDIRECTIONAL_SEQUENCE_RNN": roles.RNN,
        "BIDIRECTIONAL_SEQUENCE_RNN": roles.BIDIRECTIONAL_RNN,
        "ADD DIV MUL SUB": (Role.DATA, Role.DATA),
        "SELECT": (Role.CONDITION, Role.DATA, Role.DATA),
        "SOFTMAX": (Role.DATA, Role.OTHER, Role.AXES),
    }
)


def roles_of(layer: Layer) -> Roles:
    return roles.for_inputs(_ROLES.get(layer.name, (Role.DATA,)), layer)
