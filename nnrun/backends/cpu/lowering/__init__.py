"""Picks kernels for a specialised graph and packs its weights. Nothing is compiled here.

Each operator family's module registers its rules when it is imported.
"""

from nnrun.backends.cpu.lowering import (
    control,
    convolution,
    depthwise,
    elementwise,
    fourier,
    integer_lstm,
    integers,
    lstm,
    matrix,
    movement,
    padding,
    positions,
    ranking,
    reductions,
    resizing,
    rnn,
    state,
    windows,
)
from nnrun.backends.cpu.lowering.builder import Clock, Context
from nnrun.backends.cpu.lowering.driver import lower

__all__ = ["Clock", "Context", "lower"]
