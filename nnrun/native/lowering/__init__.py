"""Picks kernels for a specialised graph and packs its weights. Nothing is compiled here."""

from nnrun.native.lowering import elementwise, lstm, matrix, movement, reductions, state  # noqa: F401  (They register their rules.)
from nnrun.native.lowering.builder import PreparedWeights
from nnrun.native.lowering.driver import lower

__all__ = ["PreparedWeights", "lower"]
