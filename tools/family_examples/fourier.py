"""Transforms at powers of two, which kernels serve. The recorded cases of these three have other lengths."""

import functools

from tools.builder import Graph, Tensor, flex_op, placeholder


def _transform(operator: str, dtype: str, *lengths: list[int]) -> Graph:
    return Graph(flex_op(operator, placeholder(2, 4, 8, dtype=dtype), *lengths, outputs=[Tensor(dtype="complex64")]))


EXAMPLES = {
    "FlexFFT3D": functools.partial(_transform, "FFT3D", "complex64"),
    "FlexIFFT2D": functools.partial(_transform, "IFFT2D", "complex64"),
    "FlexRFFT3D": functools.partial(_transform, "RFFT3D", "float32", [2, 4, 8]),
}
