"""A schedule of fixed sizes becomes a static library, on the kernels that run it in Python."""
