"""What the schema gained after the bindings were made."""

from typing import Any

import numpy as np
from flatbuffers.number_types import Int32Flags

from nnrun.formats.tflite import bindings
from nnrun.graph import Array

OPERATORS = {209: "STABLEHLO_CASE"}
TYPES = {19: "int2", 20: "uint4", 21: "float8_e4m3fn", 22: "float8_e5m2"}
BLOCKWISE = 2  # Its number in the union QuantizationDetails.

# The slots of new fields in old tables.
MODEL_EXTERNAL_GROUPS = 8
MODEL_EXTERNAL_BUFFERS = 9
TENSOR_EXTERNAL_BUFFER = 10
FULLY_CONNECTED_QUANT_SPEC = 5


class StablehloCaseOptions:
    def Init(self, content: Any, position: int) -> None:
        self._table = bindings.Table(content, position)

    def BranchSubgraphIndicesAsNumpy(self) -> Array:
        return np.array(self._table.numbers(0, Int32Flags), np.int32)


# Each with its number in the second union of options.
OPTIONS = {"StablehloCaseOptions": (StablehloCaseOptions, 23)}
