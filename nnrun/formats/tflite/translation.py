"""From a layer to its operations, or to the reason why it has none."""

from nnrun.formats.tflite import decoding, families
from nnrun.formats.tflite.emitter import TfliteEmitter, Translation
from nnrun.formats.tflite.operators import OPERATORS
from nnrun.formats.tflite.versions import VERSIONS
from nnrun.graph import Layer, Node, Operation, Refusal, Unsupported
from nnrun.graph.network import CustomOps
from nnrun.ops.base import Refused


def translate(source: TfliteEmitter, is_custom: bool, custom_ops: CustomOps) -> list[Node]:
    layer = source.layer
    try:
        _check_tensors(layer)
        if is_custom and layer.name in custom_ops:
            from nnrun.formats.tflite import custom  # Few programs have any.

            custom.translate(source, custom_ops[layer.name])
        else:
            source.follow(_translation_of(layer, is_custom))
        decoding.narrow_outputs(source)
    except Refusal as refusal:
        return [Operation(Refused(str(refusal)), (), layer.outputs, layer)]
    return source.operations


def _check_tensors(layer: Layer) -> None:
    for tensor in reversed((*layer.inputs, *layer.outputs)):
        if isinstance(tensor.type, Unsupported):
            raise Refusal(f"its tensor {tensor.name!r} {tensor.type.reason}")
    decoding.check_blocks(layer)


def _translation_of(layer: Layer, is_custom: bool) -> Translation:
    translation = OPERATORS.get(layer.name) or families.find(layer.name)
    names_a_builtin = layer.name in VERSIONS
    if translation is None or is_custom == names_a_builtin:  # A custom operator may take any name.
        from nnrun.formats.tflite.unknown import why_unknown  # Most models have none.

        raise Refusal(why_unknown(layer.name, is_custom))
    if not is_custom and layer.version > (newest := max(VERSIONS[layer.name])):
        raise Refusal(
            f"it is version {layer.version} of the operator, and the newest that nnrun knows is {newest}; "
            "upgrade nnrun, or convert with an older converter"
        )
    return translation
