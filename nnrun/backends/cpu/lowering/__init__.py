"""Picks the CPU's kernels for each operator, and packs its weights. Nothing is compiled here."""

from nnrun.backends.cpu.builder import CpuBuilder
from nnrun.backends.cpu.lowering import (
    attention,
    chains,
    convolution,
    depthwise,
    fourier,
    indexing,
    lstm,
    matrix,
    ranking,
    reductions,
    resizing,
    rnn,
    windows,
)
from nnrun.backends.cpu.lowering.fourier import REFUSALS
from nnrun.graph import Dispatch
from nnrun.schedule.lowering import SHARED_RULES

__all__ = ["REFUSALS", "RULES"]

_FAMILIES = (
    attention,
    chains,
    convolution,
    depthwise,
    fourier,
    indexing,
    lstm,
    matrix,
    ranking,
    reductions,
    resizing,
    rnn,
    windows,
)
RULES = Dispatch[CpuBuilder, None](SHARED_RULES.handlers, *(family.RULES.handlers for family in _FAMILIES))
