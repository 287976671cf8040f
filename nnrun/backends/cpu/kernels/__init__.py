"""The CPU's kernels: plain loops that numba translates. Importing them does not import numba.

Kernels trust their arguments, allocate nothing and never raise. No array that a kernel writes may
share an element with another of its arguments. A kernel returns nothing, or whether the program may
go on, or the distance to jump.
"""
