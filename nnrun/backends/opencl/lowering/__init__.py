"""The device's steps for each operator."""

from nnrun.backends.opencl.builder import OpenClBuilder
from nnrun.backends.opencl.lowering import images, matrix, recurrent, reductions
from nnrun.graph import Dispatch
from nnrun.schedule.lowering import SHARED_RULES

_FAMILIES = images, matrix, recurrent, reductions
RULES = Dispatch[OpenClBuilder, None](SHARED_RULES.handlers, *(family.RULES.handlers for family in _FAMILIES))
