"""Sizes that are known only at the call.

A `Symbolic` stands in for an int, so that shape inference and lowering are written once, for numbers. Its arithmetic
gives polynomials. A comparison that the symbols' ranges do not settle is answered for the sizes at hand, and noted
among the `Assumptions`: whatever was derived holds for all sizes that meet those. Anything else that is asked of it
raises a TypeError, so it can never pass for one particular number.
"""

from nnrun.graph.symbols.assumptions import Assumptions
from nnrun.graph.symbols.evaluation import Sizes, SizeTable, estimate
from nnrun.graph.symbols.polynomials import (
    Range,
    Symbolic,
    alike,
    bounds,
    exact_quotient,
    is_symbolic,
    maximum,
    minimum,
    symbol,
    terms_of,
)

__all__ = [
    "Assumptions",
    "Range",
    "SizeTable",
    "Sizes",
    "Symbolic",
    "alike",
    "bounds",
    "estimate",
    "exact_quotient",
    "is_symbolic",
    "maximum",
    "minimum",
    "symbol",
    "terms_of",
]
