"""A mutant on disk, and what several stages want to know of it."""

import functools
import random
from pathlib import Path
from typing import Any

import numpy as np
from click.testing import CliRunner

import nnrun
from nnrun import formats
from nnrun.cli import main
from nnrun.graph import Format, Network, Shape
from nnrun.schedule.steps import Call, Map, walk
from tools.fuzz.mutants import Mutant
from tools.fuzz.mutations import WEIGHTS_FILE
from tools.fuzz.values import BELL

LENGTHS = 0, 1, 2, 5, 17  # Of an open axis.
SMALL_BYTES = 1 << 20  # A larger call is left out where it would take NumPy or an emulator long.


class Case:
    def __init__(self, mutant: Mutant, folder: Path, seed: int) -> None:
        self.folder = folder
        self.path = folder / "model.tflite"
        self.path.write_bytes(mutant.content)
        if mutant.weights:
            (folder / WEIGHTS_FILE).write_bytes(mutant.weights)
        self._seed = seed

    @functools.cached_property
    def network(self) -> Network:
        return formats.read(self.path)

    @functools.cached_property
    def signature(self) -> str | None:
        return random.Random(self._seed).choice([*self.network.signatures] or [None])

    def load(self, **settings: Any) -> nnrun.Model:
        return nnrun.load(self.path, signature=self.signature, **settings)

    @functools.cached_property
    def model(self) -> nnrun.Model:
        return self.load()

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return self.model.engine.analysis.example.shapes

    def other_shapes(self, rng: random.Random, length: int | None = None) -> dict[str, Shape]:
        """Most of the open axes get one length, by default any."""
        length = rng.choice(LENGTHS) if length is None else length
        return {
            x.name: tuple(rng.choice((*[length] * 9, 1, 3)) if size is None else size for size in x.shape)
            for x in self.model.inputs
        }

    def fixed_shapes(self, rng: random.Random) -> dict[str, Shape]:
        """As a user gives them with --shape."""
        if rng.random() < 0.5:
            return self.other_shapes(rng)
        return dict(zip(self.model.entry.inputs, self.shapes, strict=True))

    def command(self, name: str, *arguments: object) -> None:
        """Run it on the model. Exit codes other than 0 become an NnrunError again."""
        result = CliRunner().invoke(main, [name, str(self.path), *map(str, arguments)], catch_exceptions=False)
        assert BELL not in result.output, "It prints a control character."
        if result.exit_code:
            raise nnrun.NnrunError(result.stderr)

    # What a stage may require.

    def is_tflite(self) -> bool:
        return self.network.format is Format.TFLITE

    def has_kernels(self) -> bool:
        return any(isinstance(x, Call | Map) for x in walk(self.model.engine.plan(self.shapes).schedule.steps))

    def has_no_kernels(self) -> bool:
        return not self.has_kernels()

    def has_metadata(self) -> bool:
        return b"TFLITE_METADATA" in self.network.content

    def has_tokeniser(self) -> bool:
        return self.is_small() and self.model.takes_tokens

    def has_open_axes(self) -> bool:
        return self.is_small() and any(None in x.shape for x in self.model.inputs)

    def is_small(self) -> bool:
        plan = self.model.engine.plan(self.shapes)
        graph = self.model.engine.analysis.specialise(self.shapes).graph
        ends = sum(max(x.size, 1) * np.dtype(x.dtype).itemsize for x in (*graph.inputs, *graph.outputs))
        return plan.arena_bytes + plan.plan.constant_bytes + ends < SMALL_BYTES

    def is_small_tflite(self) -> bool:
        return self.is_tflite() and self.is_small()
