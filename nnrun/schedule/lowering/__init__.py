"""The rules that need no kernel of a backend's own: views, copies, formulas and control flow."""

from nnrun.graph import Dispatch
from nnrun.schedule.builder import Builder
from nnrun.schedule.lowering import control, movement, pointwise, variables

SHARED_RULES = Dispatch[Builder, None](*(module.RULES.handlers for module in (control, movement, pointwise, variables)))
