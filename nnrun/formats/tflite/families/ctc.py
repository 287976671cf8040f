"""TensorFlow's CTC decoders, as Flex operators."""

import numpy as np

from nnrun.formats.tflite.attributes import Attributes
from nnrun.formats.tflite.emitter import TfliteEmitter, Translation
from nnrun.graph import tensor
from nnrun.ops.ctc import BeamDecoder, CtcDecoder, GreedyDecoder, SparseLabels
from nnrun.ops.views import Unpack


def _decode(source: TfliteEmitter, decoder: CtcDecoder) -> None:
    """The outputs are every path's indices, every path's values, every path's shape, and the scores."""
    x, lengths = source.inputs(2)
    *sparse, scores = source.outputs(3 * max(decoder.paths, 1) + 1)
    labels = tensor(np.int64)
    source.emit(decoder, [source.real(x), lengths], [labels, scores])
    paths = [labels.fresh() for _ in range(decoder.paths)]
    source.emit(Unpack(0), [labels], paths)
    for number, path in enumerate(paths):
        source.emit(SparseLabels(), [path], sparse[number :: len(paths)])


def _greedy(source: TfliteEmitter) -> None:
    attributes = Attributes.of(source)
    _decode(source, GreedyDecoder(attributes.flag("merge_repeated"), 1, attributes.integer("blank_index", -1)))


def _beam_search(source: TfliteEmitter) -> None:
    attributes = Attributes.of(source)
    merges = attributes.flag("merge_repeated", default=True)
    _decode(source, BeamDecoder(merges, attributes.integer("top_paths"), attributes.integer("beam_width")))


OPERATORS: dict[str, Translation] = {
    "FlexCTCBeamSearchDecoder": _beam_search,
    "FlexCTCGreedyDecoder": _greedy,
}
