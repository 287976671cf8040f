"""The task that the sample LSTM learns: name the shape of a noisy wave."""

import numpy as np
from numpy.typing import NDArray

LABELS = ("sine", "square", "triangle", "sawtooth")
SAMPLES = 64
CYCLES = (2, 5)
NOISE = 0.05


def draw_waves(labels: NDArray[np.int64], rng: np.random.Generator) -> NDArray[np.float32]:
    """A [len(labels), SAMPLES, 1] array of waves between -1 and 1, of random frequency and phase."""
    count = len(labels)
    cycles = rng.uniform(*CYCLES, (count, 1))
    phase = rng.random((count, 1))
    position = (phase + cycles * np.arange(SAMPLES) / SAMPLES) % 1
    shapes = {
        "sine": np.sin(2 * np.pi * position),
        "square": np.where(position < 0.5, 1, -1),
        "triangle": 4 * np.abs(position - 0.5) - 1,
        "sawtooth": 2 * position - 1,
    }
    clean = np.choose(labels[:, None], [shapes[label] for label in LABELS])
    noisy: NDArray[np.float32] = (clean + rng.normal(0, NOISE, clean.shape)).astype(np.float32)
    return noisy[..., None]


def draw_examples(count: int, rng: np.random.Generator) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    """Waves and their labels, with every label equally often."""
    labels = np.arange(count, dtype=np.int64) % len(LABELS)
    return draw_waves(labels, rng), labels
