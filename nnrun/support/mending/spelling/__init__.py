"""Writes the operations that nnrun made of a layer as built-in operators. This is the reader's table, backwards."""

from nnrun.support.mending.spelling import arithmetic, direct, images, moves, scatters
from nnrun.support.mending.spelling.speller import Rules

RULES = Rules(*(module.RULES.handlers for module in (arithmetic, direct, images, moves, scatters)))
