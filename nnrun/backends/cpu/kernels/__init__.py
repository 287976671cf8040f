"""The numba kernels. Only the compiler's process imports them.

Kernels trust their arguments, allocate nothing and never raise. No array that a kernel writes may
share an element with another of its arguments. A kernel returns nothing, or whether the program may
go on, or the distance to jump.
"""
