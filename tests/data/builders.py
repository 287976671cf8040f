"""Model inputs and file contents for the tests."""

import io

import numpy as np
import soundfile

from nnrun.graph import Operand, Quantization, Tensor


def model_input(*shape, dtype=np.float32, quantized=False):
    return Operand(
        Tensor(
            np.dtype(dtype),
            tuple(1 if extent is None else extent for extent in shape),
            Quantization((2**-8,), (0,)) if quantized else None,
            open_axes=tuple(axis for axis, extent in enumerate(shape) if extent is None),
        )
    )


def saved(save, *arguments, **keywords):
    file = io.BytesIO()
    save(file, *arguments, **keywords)
    return file.getvalue()


def wav(samples, subtype="PCM_16", rate=16000, form="WAV"):
    return saved(soundfile.write, samples, rate, subtype, format=form)
