"""Turn keyword options into the schema's option tables."""

from collections.abc import Mapping
from typing import Any

from ai_edge_litert import schema_py_generated as schema

# Every other table is named after its operator.
_SHARED_TABLES = {
    "Conv3DOptions": ["CONV_3D_TRANSPOSE"],
    "L2NormOptions": ["L2_NORMALIZATION"],
    "MaximumMinimumOptions": ["MAXIMUM", "MINIMUM"],
    "Pool2DOptions": ["AVERAGE_POOL_2D", "L2_POOL_2D", "MAX_POOL_2D"],
    "RandomOptions": ["MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"],
    "ReducerOptions": ["MEAN", "REDUCE_ALL", "REDUCE_ANY", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD", "SUM"],
    "SequenceRNNOptions": ["UNIDIRECTIONAL_SEQUENCE_RNN"],
}

_ENUMS = {
    "algorithm": schema.RngAlgorithm,
    "combiner": schema.CombinerType,
    "compare_type": schema.StablehloComparisonType,
    "comparison_direction": schema.StablehloComparisonDirection,
    "composite_attributes_format": schema.CustomOptionsFormat,
    "fused_activation_function": schema.ActivationFunctionType,
    "kernel_type": schema.LSTMKernelType,
    "mode": schema.MirrorPadMode,
    "padding": schema.Padding,
    "reduce_function": schema.ReduceWindowFunction,
    "type": schema.LSHProjectionType,
    "weights_format": schema.FullyConnectedOptionsWeightsFormat,
}

# The schema outgrew its first union of option tables.
_UNIONS = {"builtinOptions": schema.BuiltinOptions, "builtinOptions2": schema.BuiltinOptions2}


def option_fields(operator: str, options: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of an `OperatorT` that hold these options."""
    shared = [table for table, operators in _SHARED_TABLES.items() if operator in operators]
    wanted = _folded(shared[0] if shared else f"{operator}_options")
    for field, union in _UNIONS.items():
        for table_name, code in vars(union).items():
            if _folded(table_name) == wanted:
                return {field: _filled_table(table_name, options), f"{field}Type": code}
    if options:
        raise TypeError(f"{operator} takes no options, but got {', '.join(options)}.")
    return {}


def _filled_table(table_name: str, options: Mapping[str, Any]) -> Any:
    table = getattr(schema, f"{table_name}T")()
    fields = {_folded(field): field for field in vars(table)}
    for option, value in options.items():
        if _folded(option) not in fields:
            raise TypeError(f"{table_name} has no option {option}.")
        enum = _ENUMS.get(option, schema.TensorType if option.endswith("type") else None)
        if enum and isinstance(value, str):
            value = getattr(enum, value.upper())
        setattr(table, fields[_folded(option)], value)
    return table


def _folded(name: str) -> str:
    """One spelling for snake_case, camelCase and UPPER_CASE."""
    return name.replace("_", "").lower()
