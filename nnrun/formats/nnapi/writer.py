"""Writes the document that `document` reads."""

import json
from typing import Any

from nnrun.errors import InputError
from nnrun.formats.nnapi.document import TYPES, VERSION

_PREFIX = "ANEURALNETWORKS_"


class DocumentWriter:
    def __init__(self) -> None:
        self._operands: list[dict[str, Any]] = []
        self._operations: list[dict[str, Any]] = []
        self._ends: dict[str, list[int]] = {"inputs": [], "outputs": []}

    def _operand(self, index: int) -> dict[str, Any]:
        if not 0 <= index < len(self._operands):
            raise InputError(f"There is no operand {index}; {len(self._operands)} have been added.")
        return self._operands[index]

    def add_operand(self, kind: str, dimensions: list[int], scale: float, zero_point: int) -> int:
        kind = kind.removeprefix(_PREFIX)
        if kind not in TYPES:
            raise InputError(f"There is no operand type {kind!r}. The types are {', '.join(TYPES)}.")
        self._operands.append(
            {"type": kind, "dimensions": dimensions, "scale": scale, "zero_point": zero_point, "lifetime": "temporary"}
        )
        return len(self._operands) - 1

    def dimensions(self, index: int) -> list[int]:
        return self._operand(index)["dimensions"]

    def omit(self, index: int) -> None:
        self._operand(index)["lifetime"] = "no_value"

    def set_value(self, index: int, values: list[float | str]) -> None:
        """Floats that JSON has no number for are given as strings."""
        self._operand(index).update(lifetime="constant", value=values)

    def set_channel_scales(self, index: int, axis: int, scales: list[float]) -> None:
        self._operand(index)["channel_quant"] = {"dim": axis, "scales": scales}

    def add_operation(self, kind: str, inputs: list[int], outputs: list[int]) -> None:
        self._operations.append({"type": kind.removeprefix(_PREFIX), "inputs": inputs, "outputs": outputs})

    def identify(self, inputs: list[int], outputs: list[int]) -> None:
        for lifetime, indices in ("input", inputs), ("output", outputs):
            self._ends[f"{lifetime}s"] = indices
            for index in indices:
                if self._operand(index)["lifetime"] in ("constant", "no_value"):
                    raise InputError(f"Operand {index} has been given a value, so it cannot be an {lifetime}.")
                self._operand(index)["lifetime"] = lifetime

    def to_bytes(self) -> bytes:
        if not self._ends["outputs"]:
            raise InputError("The model has no outputs. Call identify_inputs_and_outputs first.")
        return json.dumps(
            {"version": VERSION, "operands": self._operands, "operations": self._operations, **self._ends}
        ).encode()
