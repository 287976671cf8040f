"""What TFLite's NNAPI delegate makes of a layer, as far as NNAPI's rules can tell. See `tables.nnapi_delegate`."""

from dataclasses import replace

import numpy as np

from nnrun.graph import Operand, Tensor
from nnrun.support.targets.subject import Subject, type_name
from nnrun.support.targets.tables import nnapi_delegate as delegate
from nnrun.support.targets.tables.common import basic_lstm, hybrid


def handed_to_nnapi(layer: Subject) -> Subject | None:
    if layer.name == "DEQUANTIZE" and type_name(layer.data) == "float16":
        return None  # The delegate widens the weights itself.
    name = delegate.NNAPI_NAMES.get(layer.name, layer.name)
    if layer.name == "LSTM" and layer.data.is_quantized:
        name = "QUANTIZED_16BIT_LSTM" if basic_lstm(layer) else "QUANTIZED_LSTM"
    elif layer.name == "PACK" and layer.api < 33:
        name = "RESHAPE"  # After a CONCATENATION, which is the less strict.
    elif layer.name == "QUANTIZE" or (layer.name in ("FULLY_CONNECTED", "CONV_2D", "LSTM") and hybrid(layer)):
        layer = layer.with_inputs(_dequantized)  # By a DEQUANTIZE in front.
    if layer.api < 30 and layer.name in delegate.SHIFTED_TO_UINT8:
        layer = replace(layer.with_inputs(_unsigned), outputs=tuple(map(_unsigned, layer.outputs)))
    return replace(layer, name=name)


def _dequantized(x: Operand) -> Operand:
    return replace(x, type=Tensor(np.dtype(np.float32), x.shape)) if x.is_quantized else x


def _unsigned(x: Operand) -> Operand:
    return replace(x, type=Tensor(np.dtype(np.uint8), x.shape, x.quantization)) if type_name(x) == "int8" else x
