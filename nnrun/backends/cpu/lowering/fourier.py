"""The Fourier transform, along the rows and then along the columns."""

import numpy as np

from nnrun.backends.cpu.lowering.builder import Builder, NoKernelError, lowers
from nnrun.backends.cpu.view import View
from nnrun.graph import Operation
from nnrun.ops.base import integers
from nnrun.ops.fourier import RealFourier


@lowers(RealFourier)
def real_fourier(builder: Builder, node: Operation) -> None:
    height, width = integers(node.inputs[1])
    if (height * width).bit_count() > 1:
        raise NoKernelError("its lengths are not powers of two")
    x, out = builder.view(node.inputs[0])[..., :height, :width], builder.output(node.output)
    planes, rows, bins = out.size // (height * out.shape[-1]), x.shape[-2], out.shape[-1]
    x, out = builder.reshape(x, (planes * rows, x.shape[-1])), builder.reshape(out, (planes, height, bins))
    if rows == height == 1:  # As in a short-time transform, which has a plane for each frame.
        _transform(builder, x, out[:, 0], width)
        return
    spectra = builder.empty((planes, rows, bins), np.complex128)
    _transform(builder, x, builder.reshape(spectra, (planes * rows, bins)), width)
    with builder.repeat(planes) as plane:
        _transform(builder, spectra[plane].transpose((1, 0)), out[plane].transpose((1, 0)), height)


def _transform(builder: Builder, x: View, out: View, length: int) -> None:
    order, roots = np.zeros(1, np.int32), np.ones(1, complex)
    while (half := len(order)) < length:
        order = np.concatenate([2 * order, 2 * order + 1])
        roots = np.concatenate([roots, np.exp(-1j * np.pi * np.arange(half) / half)])
    # In double precision, as in LiteRT: quiet bins would otherwise drown in the rounding of loud ones.
    work = builder.empty((length,), np.complex128)
    builder.call("fourier.transform", x=x, out=out, work=work, order=View.of(order), roots=View.of(roots))
