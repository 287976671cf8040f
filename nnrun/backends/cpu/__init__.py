"""The native backend: a specialised graph becomes a flat program of compiled kernels."""
