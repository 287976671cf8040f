"""Builds an NNAPI model the way ANeuralNetworksModel does, and runs it."""

import functools
import operator
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from numpy.typing import ArrayLike

from nnrun import data, formats
from nnrun.errors import Arguments, InputError, NnrunError, Result
from nnrun.formats.nnapi.writer import DocumentWriter
from nnrun.graph import Array, Operand, Shape, applies, format_shape, tensor
from nnrun.ops.control import Control, nested_operations
from nnrun.runtime import binding
from nnrun.runtime.clipping import Clipping
from nnrun.runtime.model import Model, load
from nnrun.runtime.settings import Settings
from nnrun.support.survey import Survey


def _explains_arguments(method: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(method)
    def explaining(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        try:
            return method(*arguments, **keywords)
        except NnrunError:
            raise
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"{method.__name__} cannot take these arguments: {error}.") from None

    return explaining


def _integers(values: Sequence[int]) -> list[int]:
    """Unlike `int`, this neither cuts off a fraction nor reads a string."""
    return list(map(operator.index, values))


def _require_declared_shape(declared: Operand, shape: Shape) -> None:
    """An operand without dimensions has any rank."""
    if declared.rank and not binding.fits(shape, declared.open_shape):
        raise InputError(
            f"{declared.name} is declared as {format_shape(declared.open_shape)}, but its operation gives "
            f"{format_shape(shape)}. Correct its dimensions, or leave them open with 0."
        )


class ModelBuilder:
    """Types and operations go by their NNAPI names, with or without the prefix ANEURALNETWORKS_."""

    def __init__(self) -> None:
        self._writer = DocumentWriter()
        self._content: bytes | None = None
        self._model: Model | None = None

    @property
    def _document(self) -> DocumentWriter:
        if self._content is not None:
            raise InputError("The model is finished, so it cannot change.")
        return self._writer

    @_explains_arguments
    def add_operand(self, type: str, dimensions: Sequence[int] = (), scale: float = 0, zero_point: int = 0) -> int:
        """Returns the operand's index. A dimension of 0 is open."""
        return self._document.add_operand(str(type), _integers(dimensions), float(scale), operator.index(zero_point))

    @_explains_arguments
    def set_operand_value(self, index: int, value: ArrayLike | None) -> None:
        """Make the operand a constant, given flat or in its own shape. None omits it."""
        if value is None:
            self._document.omit(index)
            return
        dimensions = self._document.dimensions(index)
        array = binding.as_array(f"operand_{index}", value)
        if array.dtype.kind not in "fiub" or (array.ndim > 1 and list(array.shape) != dimensions):
            raise InputError(
                f"Operand {index} takes numbers of shape {dimensions}, not {array.dtype}{list(array.shape)}."
            )
        self._document.set_value(index, data.tensor_json(array.ravel())["values"])

    @_explains_arguments
    def set_operand_value_from_model(self, index: int, model: "ModelBuilder") -> None:
        """Make an operand of type MODEL refer to a finished model, for IF or WHILE."""
        if not isinstance(model, ModelBuilder) or model._content is None:
            raise InputError(f"Operand {index} can only refer to a ModelBuilder that is finished.")
        self._document.set_model(operator.index(index), model._writer)

    @_explains_arguments
    def set_operand_symm_per_channel_quant_params(self, index: int, channel_dim: int, scales: Sequence[float]) -> None:
        self._document.set_channel_scales(index, operator.index(channel_dim), list(map(float, scales)))

    @_explains_arguments
    def add_operation(self, type: str, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        self._document.add_operation(str(type), _integers(inputs), _integers(outputs))

    @_explains_arguments
    def identify_inputs_and_outputs(self, inputs: Sequence[int], outputs: Sequence[int]) -> None:
        self._document.identify(_integers(inputs), _integers(outputs))

    def finish(self) -> None:
        """Check the model's structure and shapes, and make it unchangeable. Unsupported operations are no error yet."""
        content = self._document.to_bytes()
        network = formats.read(content)
        survey = Survey(network, Settings())
        if not any(like.open_axes for like in network.graphs[0].inputs):
            for declared in (operand for layer in network.layers if not layer.subgraph for operand in layer.outputs):
                if not (derived := survey.operand(declared)).dynamic:
                    _require_declared_shape(declared, derived.shape)
        self._content = content

    def to_bytes(self) -> bytes:
        """The model's file, for `nnrun.load`, `nnrun.validate` or `nnrun.Interpreter`."""
        if self._content is None:
            raise InputError("The model is not finished. Call finish first.")
        return self._content

    @_explains_arguments
    def save(self, path: str | os.PathLike[str]) -> None:
        content = self.to_bytes()
        with data.whole_file(Path(path)) as file:
            file.write(content)

    def supported_operations(self) -> list[bool]:
        """For each operation, in the order of adding, whether nnrun runs it. `nnrun.validate` says why not.

        An IF or a WHILE is supported only with every operation of its models.
        """
        network = formats.read(self.to_bytes())
        survey = Survey(network, Settings())
        refused = {layer for layer in network.layers if not survey.report(layer).supported}
        for node in network.graphs[0].operations:
            if applies(node, Control) and any(x.layer in refused for x in nested_operations(node.operator.graphs)):
                refused.add(node.layer)
        return [layer not in refused for layer in network.layers if not layer.subgraph]

    def run(self, *inputs: ArrayLike) -> list[Array]:
        """As an NNAPI execution: inputs and outputs in their identified order, and stored values if quantised."""
        self._model = self._model or load(self.to_bytes(), raw=True)
        likes = self._model.entry.inputs
        if len(inputs) != len(likes):
            raise InputError(f"The model takes {len(likes)} inputs, not {len(inputs)}.")
        arrays = {name: _stored(name, value, like) for (name, like), value in zip(likes.items(), inputs, strict=True)}
        outputs = list(self._model.run_one(arrays).values())
        for declared, output in zip(self._model.entry.outputs.values(), outputs, strict=True):
            _require_declared_shape(declared, output.shape)
        return outputs


def _stored(name: str, value: ArrayLike, like: Operand) -> Array:
    array = binding.as_array(name, value)
    if array.dtype == like.dtype:
        return array
    return binding.convert(name, array, tensor(like.dtype, like.shape), Clipping({}))
