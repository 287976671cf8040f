"""What kernels are written in, beyond numba's Python. `compiler.builtins` implements it."""

import functools
from collections.abc import Callable
from typing import Any, Generic, NamedTuple, ParamSpec, TypeVar

from nnrun.expr import Function

Strided = Any  # An array whose type, rank and innermost stride the compiler takes from the call.
Words = Any  # A pointer to int64.
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result", covariant=True)


class _Definition(Generic[Arguments, Result]):
    """A function in the place of its own name, so that it is pickled and printed by that."""

    def __init__(self, function: Callable[Arguments, Result]) -> None:
        self.__module__ = function.__module__
        self.function = function
        self.name = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> str:
        return self.function.__qualname__


class Routine(_Definition[Arguments, Result]):
    """A kernel, or a function that is inlined into kernels."""

    def __init__(self, function: Callable[Arguments, Result], liberties: tuple[str, ...]) -> None:
        super().__init__(function)
        self.liberties = liberties  # LLVM's fast-math flags. The full set would assume that NaN never occurs.

    def __call__(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        raise TypeError(f"Only kernels call {self}.")


def exact(function: Callable[Arguments, Result]) -> Routine[Arguments, Result]:
    return Routine(function, ())


def fused(function: Callable[Arguments, Result]) -> Routine[Arguments, Result]:
    """A product and a sum may round once."""
    return Routine(function, ("contract",))


def reordered(function: Callable[Arguments, Result]) -> Routine[Arguments, Result]:
    """A sum may also be split over lanes. Keep it away from tiles."""
    return Routine(function, ("contract", "reassoc"))


class Template(_Definition[Arguments, Routine[..., object]]):
    """Makes a kernel from settings that are compiled in."""

    def __call__(self, *settings: Arguments.args, **named: Arguments.kwargs) -> "Instance":
        assert not named, "Settings go by position."
        return Instance(self, settings)


class Instance(NamedTuple):
    template: Template[...]
    settings: tuple[object, ...]

    @property
    def name(self) -> str:
        return self.template.name

    def routine(self) -> Routine[..., object]:
        return _made(self)

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(str, self.settings))})"


@functools.cache  # So that a routine which several kernels call is translated once.
def _made(instance: Instance) -> Routine[..., object]:
    return instance.template.function(*instance.settings)


def template(function: Callable[Arguments, Routine[..., object]]) -> Template[Arguments]:
    return Template(function)


def scalar(function: Function) -> Callable[..., Any]:
    """A function of `expr`, for use on numbers. All its arguments are converted to the first one's type."""
    return function


class Builtin(_Definition[Arguments, Any]):
    def __call__(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> Any:
        raise TypeError(f"Only kernels call {self}.")


@Builtin
def local_array(like: Strided, rows: int, columns: int) -> None:
    """A matrix on the stack, typed like an array or a number. Under constant loops, it becomes registers."""


@Builtin
def part(matrix: Strided, row: int, rows: int, column: int, columns: int) -> None:
    """A block of a matrix, from its first row and column."""


@Builtin
def as_one_row(matrix: Strided) -> None:
    """A dense matrix, as a matrix of one row."""


@Builtin
def transpose_block(source: Strided, target: Strided, row: int, column: int, side: int) -> None:
    """target[column + j, row + i] = source[row + i, column + j], in registers. `side` is a constant power of two."""


@Builtin
def convert(value: Any, like: Any) -> None:
    """`value` in the type of `like`. numba widens all integer arithmetic to 64 bits; this undoes that."""


@Builtin
def prefetch(vector: Strided, offset: int) -> None:
    """Start fetching an element into the second-level cache. The offset may lie outside the vector."""


@Builtin
def load_register(target: Strided, source: Strided, first: int) -> None:
    """Copy 16 bytes at once. NEON multiplies by any lane of a register, so four steps then share one load."""


@Builtin
def sum_lanes(vector: Strided, lanes: int) -> None:
    """Of the first floats, by halves. Their number is a constant power of two."""


@Builtin
def look_up_register(table: Strided, x: Strided, out: Strided, first: int, count: int) -> None:
    """out[i] = table[x[i]] for bytes. `count` is a constant: 16 on NEON, and 32 on AVX2."""


@Builtin
def swap_corners(upper: Strided, lower: Strided, columns: int) -> None:
    """Between two rows of sums, and the squares of two rows by two columns that `multiply_two_rows` adds to."""


@Builtin
def multiply_two_rows(
    upper: Strided, lower: Strided, first: Strided, second: Strided, i: int, panel: Strided, k: int, columns: int
) -> None:
    """A tile's step for two rows at once, by Arm's SMMLA."""


@Builtin
def call_step(words: Words, position: int) -> None:
    """Run a step's kernel, and give the distance that it returns."""


@Builtin
def flush_denormals() -> None:
    """From now on, in this thread. Gives the floating-point mode as it was."""


@Builtin
def set_float_mode(mode: int) -> None:
    """To what `flush_denormals` gave."""


@Builtin
def read_clock() -> None:
    """The CPU's own count of time."""


@Builtin
def words_at(address: int) -> None:
    """The address as a pointer."""


@Builtin
def address_of(words: Words) -> None:
    """The pointer as an integer."""


@Builtin
def load_acquire(address: int) -> None:
    """A word, with all that was written before another thread released it."""


@Builtin
def store_release(address: int, value: int) -> None:
    """The counterpart of `load_acquire`."""


@Builtin
def compare_and_swap(address: int, expected: int, value: int) -> None:
    """Gives whether the word was the expected one, and so has changed."""


@Builtin
def pause() -> None:
    """Tell the core that this thread is spinning."""


@Builtin
def yield_core() -> None:
    """Let the system run another thread."""
