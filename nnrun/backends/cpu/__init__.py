"""The CPU backend: a schedule becomes a flat program of compiled kernels."""
