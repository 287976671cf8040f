"""What TFLite's NNAPI delegate makes of a layer, as far as NNAPI's rules can tell. See `tables.nnapi_delegate`."""

import dataclasses

import numpy as np

from nnrun.graph import Operand
from nnrun.support.targets.subject import Subject, type_name
from nnrun.support.targets.tables import nnapi_delegate as delegate
from nnrun.support.targets.tables.common import hybrid


def handed_to_nnapi(layer: Subject) -> Subject | None:
    if layer.name == "DEQUANTIZE" and type_name(layer.input(0)) == "float16":
        return None  # The delegate widens the weights itself.
    name, inputs, outputs = delegate.NNAPI_NAMES.get(layer.name, layer.name), layer.inputs, layer.outputs
    if layer.name == "LSTM" and layer.input(0).is_quantized:
        name = "QUANTIZED_16BIT_LSTM" if len(inputs) == 5 else "QUANTIZED_LSTM"
    elif layer.name == "PACK" and layer.api < 33:
        name = "RESHAPE"  # After a CONCATENATION, which is the less strict.
    elif layer.name == "QUANTIZE" and layer.input(0).is_quantized:
        inputs = (_retyped(layer.input(0), "float32"),)  # By a DEQUANTIZE in front.
    elif layer.name == "SPLIT":
        inputs = inputs[::-1]
    elif layer.name in ("FULLY_CONNECTED", "CONV_2D", "LSTM") and hybrid(layer):
        inputs = tuple(_retyped(x, "float32") if x.is_quantized else x for x in inputs)
    if layer.api < 30 and layer.name in delegate.SHIFTED_TO_UINT8:
        inputs, outputs = tuple(map(_unsigned, inputs)), tuple(map(_unsigned, outputs))
    return dataclasses.replace(layer, name=name, inputs=inputs, outputs=outputs)


def _unsigned(x: Operand) -> Operand:
    return _retyped(x, "uint8") if type_name(x) == "int8" else x


def _retyped(x: Operand, name: str) -> Operand:
    return dataclasses.replace(x, dtype=np.dtype(name), quantization=None if name == "float32" else x.quantization)
