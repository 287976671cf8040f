"""Stages that run a model on the CPU."""

import contextlib
import random
import wave
from typing import Any

import numpy as np
from PIL import Image

import nnrun
from nnrun.graph import Array
from tools.fuzz.case import LENGTHS, Case
from tools.fuzz.state_files import mutated_state
from tools.fuzz.values import FLOATS, INTEGERS, TEXTS, cast, other


def plan(case: Case, rng: random.Random) -> None:
    case.model.engine.plan(case.shapes)


def run(case: Case, rng: random.Random) -> None:
    case.model.run(case.model.random_inputs())
    is_supported = nnrun.validate(case.path, commands=False).supported
    assert is_supported or len(case.model.signatures) > 1, "validate refuses a model that runs."


def run_on_reference(case: Case, rng: random.Random) -> None:
    model = case.load(backend="reference")
    model.run(model.random_inputs())


def odd_inputs(model: nnrun.Model, rng: random.Random) -> dict[str, Array]:
    """Random ones, with an extreme number or an odd string in most."""
    inputs = model.random_inputs()
    for array in inputs.values():
        if array.size and rng.random() < 0.7:
            numbers = FLOATS if array.dtype.kind in "fc" else INTEGERS
            odd = other(b"word", rng) if array.dtype == object else cast(rng.choice(numbers), array.dtype)
            array.flat[rng.randrange(array.size)] = odd
    return inputs


def run_on_odd_inputs(case: Case, rng: random.Random) -> None:
    case.model.run(odd_inputs(case.model, rng))


def run_at_other_lengths(case: Case, rng: random.Random) -> None:
    """On one model, so that a plan for one length meets the others. It is refused only if every length is."""
    model = case.model
    refusals = []
    for length in rng.sample(LENGTHS, len(LENGTHS)):
        shapes = case.other_shapes(rng, length)
        try:
            model.run(model.random_inputs(shapes=tuple(shapes.values())))
        except nnrun.NnrunError as error:
            refusals.append(error)
    if len(refusals) == len(LENGTHS):
        raise refusals[0]


def run_many_samples(case: Case, rng: random.Random) -> None:
    """On a new axis or on axis 0, and for a quantised input as stored values or as real ones."""
    count = rng.choice((2, 7))
    inputs = {name: np.stack([x] * count) for name, x in case.model.random_inputs().items()}
    if rng.random() < 0.5:
        inputs = {name: np.concatenate(x)[1:] if x.ndim > 1 else x for name, x in inputs.items()}
    if rng.random() < 0.5:
        inputs |= {x.name: inputs[x.name].astype(np.float32) for x in case.model.inputs if x.quantization}
    case.model.run(inputs)


def interpret(case: Case, rng: random.Random) -> None:
    interpreter = nnrun.Interpreter(str(case.path))
    interpreter.allocate_tensors()
    interpreter.get_signature_list()
    details = interpreter.get_tensor_details()
    interpreter.invoke()
    for tensor in details:
        with contextlib.suppress(nnrun.NnrunError):  # Not every tensor is kept.
            interpreter.get_tensor(tensor["index"])


def classify(case: Case, rng: random.Random) -> None:
    """A sound picture, recording or text, prepared and labelled as the metadata says."""
    model = case.model
    options = rng.choice(([], ["--json"]))
    if model.takes_tokens:
        (path := case.folder / "texts.txt").write_text("two words\n")
    elif any(len(x.shape) == 4 for x in model.inputs):
        Image.new("RGB", (3, 2), (9, 99, 255)).save(path := case.folder / "picture.png")
        options += rng.choice(([], ["--locale", "fr"]))
    else:
        with wave.open(str(path := case.folder / "recording.wav"), "wb") as recording:
            recording.setparams((1, 2, 16000, 0, "NONE", ""))
            recording.writeframes(bytes(range(16)))
    case.command("infer", "-i", path, "--top", 2, *options)


def tokenise(case: Case, rng: random.Random) -> None:
    case.model.run(rng.choice((rng.choice(TEXTS), ["a word", rng.choice(TEXTS)])))


def _streaming(model: nnrun.Model) -> tuple[dict[str, Array], dict[str, Any]]:
    """Frames, and the options of a stream that has state: an input that is fed, variables, or a window's rows."""
    frames = model.random_inputs()
    pairs = [(y.name, x.name) for x in model.inputs for y in model.outputs if (x.shape, x.dtype) == (y.shape, y.dtype)]
    if len(frames) > 1 and pairs:
        output, fed = pairs[0]
        del frames[fed]
        return frames, {"feed": {output: fed}}
    if len(frames) != 1 or model.network.variables:
        return frames, {}
    ((name, frame),) = frames.items()
    rows = np.atleast_1d(frame[0] if frame.ndim > 1 and len(frame) == 1 else frame)
    return {name: np.concatenate([rows, rows[1:]])}, {"window": max(len(rows), 1)}


def resume(case: Case, rng: random.Random) -> None:
    """From a damaged state file."""
    frames, options = _streaming(case.model)
    stream = nnrun.Stream(case.model, **options)
    stream.run(frames)
    stream.save(path := case.folder / "state.npz")
    path.write_bytes(mutated_state(path.read_bytes(), rng))
    resumed = nnrun.Stream(case.model, **options)
    resumed.load(path)
    resumed.run(frames)
    resumed.save(path)
