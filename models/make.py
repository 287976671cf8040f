"""Write the sample models and their companion files: `python -m models.make`."""

from pathlib import Path

import numpy as np

from models import graphs, training
from models.waveforms import LABELS, draw_examples, draw_waves
from tools.builder import build

FOLDER = Path(__file__).parent
UNITS = 24
BATCH = 64
UPDATES = 1000
HELD_OUT = 4000


def main() -> None:
    rng = np.random.default_rng(0)
    classifier = training.untrained(depth=1, units=UNITS, classes=len(LABELS), rng=rng)
    training.train(classifier, lambda: draw_examples(BATCH, rng), UPDATES)
    waves, labels = draw_examples(HELD_OUT, rng)
    right = np.count_nonzero(training.predict(classifier, waves) == labels)
    print(f"waveform_lstm names {right} of {HELD_OUT} held-out waves rightly ({right / HELD_OUT:.1%}).")

    (FOLDER / "waveform_labels.txt").write_text("\n".join(LABELS) + "\n")
    np.save(FOLDER / "square_wave.npy", draw_waves(np.array([LABELS.index("square")]), rng))
    recording = draw_waves(np.arange(len(LABELS)), rng).ravel()
    rows = (f"{tick / 100:.2f},{volts:.3f}\n" for tick, volts in enumerate(recording))
    (FOLDER / "recording.csv").write_text("seconds,volts\n" + "".join(rows))
    models = {
        "waveform_lstm": graphs.waveform_lstm(classifier),
        "waveform_hybrid": graphs.waveform_lstm(classifier, hybrid=True),
        "flex_gru": graphs.flex_gru(),
        "flex_lstm": graphs.flex_lstm(),
        "smoother": graphs.smoother(),
        "lstm_cell": graphs.lstm_cell(),
        "attention": graphs.attention(),
    }
    for name, graph in models.items():
        (FOLDER / f"{name}.tflite").write_bytes(build(graph))


if __name__ == "__main__":
    main()
