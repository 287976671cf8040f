"""The order of TFLite operators' inputs. Those of an operator that is not listed are all data."""

from nnrun.formats import roles
from nnrun.formats.roles import Role, Roles
from nnrun.graph import Layer

_BASIC_LSTM: Roles = Role.DATA, Role.HIDDEN_STATE, Role.WEIGHTS, Role.BIAS, Role.CELL_STATE
_ROLES = roles.by_name(
    {
        "BATCH_MATMUL CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED": roles.PRODUCT,
        "TRANSPOSE_CONV": (Role.SIZES, Role.WEIGHTS, Role.DATA, Role.BIAS),
        "LSTM UNIDIRECTIONAL_SEQUENCE_LSTM": roles.LSTM + roles.NORMS,
        "BIDIRECTIONAL_SEQUENCE_LSTM": roles.BIDIRECTIONAL_LSTM,
        "RNN SVDF UNIDIRECTIONAL_SEQUENCE_RNN": roles.RNN,
        "BIDIRECTIONAL_SEQUENCE_RNN": roles.BIDIRECTIONAL_RNN,
        "ARG_MAX ARG_MIN CUMSUM EXPAND_DIMS REVERSE_V2 TRANSPOSE": (Role.DATA, Role.AXES),
        "MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM": (Role.DATA, Role.AXES),
        "BROADCAST_TO MIRROR_PAD RESHAPE REVERSE_SEQUENCE RFFT2D TILE TOPK_V2": (Role.DATA, Role.SIZES),
        "RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR": (Role.DATA, Role.SIZES),
        "BATCH_TO_SPACE_ND SLICE SPACE_TO_BATCH_ND STRIDED_SLICE": (Role.DATA, Role.SIZES, Role.SIZES, Role.SIZES),
        "PAD PADV2": (Role.DATA, Role.SIZES, Role.FILL),
        "GATHER GATHER_ND SEGMENT_SUM": (Role.DATA, Role.INDICES),
        "UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN": (Role.DATA, Role.INDICES, Role.SIZES),
        "UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM": (Role.DATA, Role.INDICES, Role.SIZES),
        "DYNAMIC_UPDATE_SLICE": (Role.DATA, Role.DATA, Role.INDICES),
        "EMBEDDING_LOOKUP SCATTER_ND": (Role.INDICES, Role.DATA, Role.SIZES),
        "FILL": (Role.SIZES, Role.FILL),
        "ONE_HOT": (Role.INDICES, Role.SIZES, Role.FILL, Role.FILL),
        "SELECT SELECT_V2": (Role.CONDITION, Role.DATA, Role.DATA),
        "SPARSE_TO_DENSE": (Role.INDICES, Role.SIZES, Role.DATA, Role.FILL),
        "SPLIT": (Role.AXES, Role.DATA),
        "SPLIT_V": (Role.DATA, Role.SIZES, Role.AXES),
    }
)


def roles_of(layer: Layer) -> Roles:
    if layer.name == "LSTM" and len(layer.inputs) == len(_BASIC_LSTM):
        return _BASIC_LSTM
    return roles.for_inputs(_ROLES.get(layer.name, (Role.DATA,) * len(layer.inputs)), layer)
