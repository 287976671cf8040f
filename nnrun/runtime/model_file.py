"""An interpreter's model file: the details of its tensors, and the weights that a script has replaced."""

import functools
from typing import Any

import numpy as np

from nnrun import formats
from nnrun.errors import InputError
from nnrun.formats.tflite.stored import Stored, TensorKey, is_stored_plainly, stored_tensor, with_constants
from nnrun.graph import Array, Network, Operand, Shape


class ModelFile:
    def __init__(self, network: Network) -> None:
        self.original = network
        self._latest = network
        self.edits: dict[TensorKey, Array] = {}
        self._stored = functools.cache(functools.partial(stored_tensor, network))
        self._is_stale = False

    def latest(self) -> Network:
        """Readers derive constants from weights, so an edited file is read again."""
        if self._is_stale:
            original = self.original
            content = with_constants(original.content, self.edits)
            self._latest = formats.read(content, original.custom_ops, original.external)
            self._is_stale = False
        return self._latest

    def edit(self, key: TensorKey, value: Array) -> None:
        subgraph, number = key
        if not is_stored_plainly(self.original, subgraph, number):
            raise InputError(
                f"Tensor {number} is a constant that the file does not store plainly, so it cannot be set."
            )
        self.edits[key] = value.copy()
        self._is_stale = True

    def details(self, key: TensorKey, tensor: Operand, shape: Shape) -> dict[str, Any]:
        subgraph, number = key
        stored = self._stored(*key) if number < len(self.original.tensors[subgraph]) else Stored()
        quantization = tensor.quantization or stored.quantization
        scales = quantization.scales if quantization else ()
        zero_points = quantization.zero_points if quantization else ()
        signature = [-1 if n is None else n for n in tensor.open_shape] if tensor.open_axes else shape
        return {
            "name": tensor.name,
            "index": number,
            "shape": np.array(shape, np.int32),
            "shape_signature": np.array(signature, np.int32),
            "dtype": np.bytes_ if tensor.is_text else tensor.dtype.type,
            "quantization": (scales[0], zero_points[0]) if len(scales) == 1 else (0.0, 0),
            "quantization_parameters": {
                "scales": np.array(scales, np.float32),
                "zero_points": np.array(zero_points).astype(np.int32),
                "quantized_dimension": quantization.axis if quantization else 0,
                "block_size": 0,
            },
            "sparsity_parameters": dict(stored.sparsity),
        }
