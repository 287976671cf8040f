"""Which table holds an operator's options, and the names of their values."""

import functools
from collections.abc import Mapping
from typing import Any

from flatbuffers import flexbuffers

from nnrun.formats.tflite.document.schema import OPTION_UNIONS, numbers_of
from nnrun.formats.tflite.tensors import TYPE_NAMES

# Every other table is named after its operator.
_SHARED_TABLES = {
    "Conv3DOptions": "CONV_3D_TRANSPOSE",
    "L2NormOptions": "L2_NORMALIZATION",
    "MaximumMinimumOptions": "MAXIMUM MINIMUM",
    "Pool2DOptions": "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
    "RandomOptions": "MULTINOMIAL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM",
    "ReducerOptions": "MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN REDUCE_PROD SUM",
    "SequenceRNNOptions": "UNIDIRECTIONAL_SEQUENCE_RNN",
}
_ENUMERATIONS = {
    "algorithm": "RngAlgorithm",
    "combiner": "CombinerType",
    "compare_type": "StablehloComparisonType",
    "comparison_direction": "StablehloComparisonDirection",
    "composite_attributes_format": "CustomOptionsFormat",
    "fused_activation_function": "ActivationFunctionType",
    "kernel_type": "LSTMKernelType",
    "mode": "MirrorPadMode",
    "padding": "Padding",
    "reduce_function": "ReduceWindowFunction",
    "type": "LSHProjectionType",
    "weights_format": "FullyConnectedOptionsWeightsFormat",
}
UNION_OF = {table: field for field, union in OPTION_UNIONS.items() for table in union.members.values()}
TYPE_NUMBERS = {name: number for number, name in TYPE_NAMES.items()}


@functools.cache
def table_of(operator: str) -> str:
    """Empty for an operator without options."""
    shared = [table for table, operators in _SHARED_TABLES.items() if operator in operators.split()]
    own = [table for table in UNION_OF if table.upper() == f"{operator.replace('_', '')}OPTIONS"]
    return [*shared, *own, ""][0]


def numbered(option: str, name: str) -> int | str:
    """An option that is no enum keeps its text."""
    if option in _ENUMERATIONS:
        return numbers_of(_ENUMERATIONS[option])[name.upper()]
    return TYPE_NUMBERS[name.lower()] if option.endswith("type") else name


def custom_options(values: Mapping[str, Any]) -> bytes:
    return bytes(flexbuffers.Dumps(values))
