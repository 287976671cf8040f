"""Formulas: expressions as flat, hashable data, apart from the tensors that they read."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from nnrun.expr.expression import Apply, Expr, Function, Literal, Load, Loadable, Primitive, placeholders
from nnrun.graph import DType


class Input(NamedTuple):
    dtype: DType
    position: int


class Scalar(NamedTuple):
    """A number as its bytes, so that NaN equals itself and the two zeros differ."""

    dtype: DType
    bits: bytes

    @classmethod
    def of(cls, value: np.generic) -> "Scalar":
        return cls(value.dtype, value.tobytes())

    @property
    def value(self) -> np.generic:
        return np.frombuffer(self.bits, self.dtype)[0]

    def __str__(self) -> str:
        return str(self.value)


class Statement(NamedTuple):
    dtype: DType
    operation: Primitive | Function
    operands: tuple[int, ...]  # Earlier lines of the formula.
    fused: bool = False  # Whether it was inlined from a fused function.


Line = Input | Scalar | Statement


class Formula(NamedTuple):
    lines: tuple[Line, ...]
    results: tuple[int, ...]

    @property
    def positions(self) -> list[int]:
        """Of the inputs that it reads."""
        return [line.position for line in self.lines if isinstance(line, Input)]

    def spelt(self, inputs: Sequence[str]) -> tuple[list[str], list[str]]:
        """As text, given the inputs' names: the statements, and the results."""
        names: list[str] = []
        statements: list[str] = []
        for line in self.lines:
            if isinstance(line, Statement):
                operands = ", ".join(names[operand] for operand in line.operands)
                names.append(f"t{len(statements)}")
                statements.append(f"{names[-1]}: {line.dtype} = {line.operation.name.lower()}({operands})")
            else:
                names.append(inputs[line.position] if isinstance(line, Input) else str(line))
        return statements, [names[result] for result in self.results]


def trace(results: Sequence[Expr], position_of: Callable[[Loadable], int]) -> Formula:
    """`position_of` numbers the sources."""
    lines: list[Line] = []
    numbers: dict[Expr, int] = {}

    def number(x: Expr) -> int:
        if x not in numbers:
            if isinstance(x, Apply):
                lines.append(Statement(x.dtype, x.operation, tuple(map(number, x.arguments))))
            elif isinstance(x, Load):
                lines.append(Input(x.dtype, position_of(x.source)))
            else:
                assert isinstance(x, Literal)
                lines.append(Scalar.of(x.value))
            numbers[x] = len(lines) - 1
        return numbers[x]

    numbered = tuple(map(number, results))
    return Formula(tuple(lines), numbered)


def trace_with_sources(x: Expr) -> tuple[Formula, list[Loadable]]:
    sources: list[Loadable] = []

    def position_of(source: Loadable) -> int:
        sources.append(source)
        return len(sources) - 1

    return trace([x], position_of), sources


@functools.cache
def formula_of(function: Function, *dtypes: DType) -> Formula:
    """The function's body, for arguments of these types."""
    arguments = placeholders(*dtypes)
    positions = {id(argument.source): position for position, argument in enumerate(arguments)}
    return trace([function.body(*arguments)], lambda source: positions[id(source)])


def call_of(function: Function, *dtypes: DType) -> Formula:
    """A formula that is one call of the function."""
    return trace_with_sources(function(*placeholders(*dtypes)))[0]


# Gives the function that a renderer wants in place of a primitive.
Substitute = Callable[[Primitive], Function | None]


def inline(formula: Formula, substitute: Substitute = lambda _: None) -> Formula:
    """The same formula in primitives alone."""
    lines: list[Line] = []

    def add(line: Line) -> int:
        lines.append(line)
        return len(lines) - 1

    def expand(body: Formula, read: Callable[[Input], int], fused: bool) -> list[int]:
        numbers: list[int] = []
        for line in body.lines:
            if isinstance(line, Statement):
                numbers.append(apply(line, tuple(numbers[operand] for operand in line.operands), fused))
            else:
                numbers.append(read(line) if isinstance(line, Input) else add(line))
        return [numbers[result] for result in body.results]

    def apply(statement: Statement, operands: tuple[int, ...], fused: bool) -> int:
        dtypes = [lines[operand].dtype for operand in operands]
        operation = statement.operation
        if isinstance(operation, Primitive):
            operation = substitute(operation) or operation
        if isinstance(operation, Primitive):
            return add(Statement(statement.dtype, operation, operands, fused))
        return expand(formula_of(operation, *dtypes), lambda line: operands[line.position], operation.fused)[0]

    results = tuple(expand(formula, add, fused=False))
    return Formula(tuple(lines), results)
