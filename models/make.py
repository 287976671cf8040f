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

    (FOLDER / "waveform_lstm.tflite").write_bytes(build(graphs.waveform_lstm(classifier)))
    (FOLDER / "waveform_labels.txt").write_text("\n".join(LABELS) + "\n")
    np.save(FOLDER / "square_wave.npy", draw_waves(np.array([LABELS.index("square")]), rng))
    recording = draw_waves(np.arange(len(LABELS)), rng).ravel()
    rows = (f"{tick / 100:.2f},{volts:.3f}\n" for tick, volts in enumerate(recording))
    (FOLDER / "recording.csv").write_text("seconds,volts\n" + "".join(rows))
    (FOLDER / "waveform_hybrid.tflite").write_bytes(build(graphs.waveform_lstm(classifier, hybrid=True)))
    (FOLDER / "flex_gru.tflite").write_bytes(build(graphs.flex_gru()))
    (FOLDER / "flex_lstm.tflite").write_bytes(build(graphs.flex_lstm()))
    (FOLDER / "smoother.tflite").write_bytes(build(graphs.smoother()))
    (FOLDER / "lstm_cell.tflite").write_bytes(build(graphs.lstm_cell()))
    (FOLDER / "attention.tflite").write_bytes(build(graphs.attention()))


if __name__ == "__main__":
    main()
