"""Operators on strings and ragged rows, which Keras's TextVectorization is made of."""

from nnrun.formats.tflite.attributes import Attributes
from nnrun.formats.tflite.emitter import TfliteEmitter, Translation
from nnrun.graph import Operand, Operator, Refusal, require
from nnrun.ops import ragged, strings, tokens
from nnrun.ops.fingerprints import fingerprint

_WIDEST_NUMBER = 1000
_REPLACEMENT_CHARACTER = 0xFFFD


def _change_case(upper: bool) -> Translation:
    def translate(source: TfliteEmitter) -> Operator:
        encoding = Attributes.of(source).text("encoding", "")
        require(encoding in ("", "utf-8"), f"its encoding is {encoding!r}, not UTF-8")
        return strings.ChangeCase(upper, unicode=bool(encoding))

    return translate


def _constant_text(operand: Operand) -> bytes:
    require(operand.is_text and operand.data is not None and operand.size == 1, "its pattern is not a constant string")
    return operand.value.item()


def _replace(source: TfliteEmitter) -> None:
    attributes = Attributes.of(source)
    x, *given = source.inputs(1, 3)
    pattern, rewrite = map(_constant_text, given) if any(given) else map(attributes.raw, ("pattern", "rewrite"))
    source.emit(strings.Replace(pattern, rewrite, attributes.flag("replace_global", True)), [x])


def _match(source: TfliteEmitter) -> None:
    x, pattern = source.inputs(1, 2)
    source.emit(strings.Matches(_constant_text(pattern) if pattern else Attributes.of(source).raw("pattern")), [x])


def _as_string(source: TfliteEmitter) -> Operator:
    attributes = Attributes.of(source)
    width, precision = (attributes.integer(name, -1) for name in ("width", "precision"))
    fill = attributes.text("fill", "")
    require(fill in ("", " ", "+", "-", "0", "#") and max(width, precision) <= _WIDEST_NUMBER, "its format is unknown")
    letter = "g" if attributes.flag("shortest") else "e" if attributes.flag("scientific") else "f"
    digits = f".{precision}" if precision >= 0 else ""
    ending = digits + letter if source.inputs(1)[0].dtype.kind == "f" else "d"
    return strings.ToString(f"%{fill}{width if width > 0 else ''}{ending}".encode())


def _unicode(operator: Operator, encoding: str) -> Translation:
    def translate(source: TfliteEmitter) -> Operator:
        attributes = Attributes.of(source)
        replacement = attributes.integer("replacement_char", _REPLACEMENT_CHARACTER)
        replaces = attributes.text("errors", "replace") == "replace" and replacement == _REPLACEMENT_CHARACTER
        is_utf8 = attributes.text(encoding).upper() in ("UTF-8", "UTF8")
        is_plain = is_utf8 and not attributes.flag("replace_control_characters")
        require(is_plain and replaces, "nnrun has it only for UTF-8, with TensorFlow's default handling of errors")
        return operator

    return translate


def _n_grams(source: TfliteEmitter) -> Operator:
    attributes = Attributes.of(source)
    return tokens.NGrams(
        attributes.listed("ngram_widths", int),
        attributes.raw("separator"),
        (attributes.raw("left_pad"), attributes.raw("right_pad")),
        attributes.integer("pad_width"),
        attributes.flag("preserve_short_sequences"),
    )


def _skip_grams(source: TfliteEmitter) -> Operator:
    options = source.options("SkipGram")
    return tokens.SkipGrams(options.NgramSize(), options.MaxSkipSize(), options.IncludeAllNgrams())


def _reduce_join(source: TfliteEmitter) -> Operator:
    attributes = Attributes.of(source)
    return strings.JoinAlong(attributes.raw("separator", b""), attributes.flag("keep_dims"))


def _split_by_any_byte(source: TfliteEmitter) -> Operator:
    return tokens.SplitWords(by_any_byte=True, skips_empty=Attributes.of(source).flag("skip_empty", True))


def _hash_bucket(source: TfliteEmitter) -> Operator:
    return strings.HashBucket(fingerprint, Attributes.of(source).integer("num_buckets"))


def _ragged_to_dense(source: TfliteEmitter) -> Operator:
    names = [name.decode(errors="replace") for name in Attributes.of(source).listed("row_partition_types", bytes)]
    if unknown := set(names) - ragged.RowPartition.__members__.keys():
        raise Refusal(f"its rows are given as {min(unknown)!r}, which nnrun does not know")
    return ragged.RaggedToDense(tuple(ragged.RowPartition[name] for name in names))


def _bincount(*order: int) -> Translation:
    def translate(source: TfliteEmitter) -> None:
        inputs = source.inputs(len(order))
        source.emit(ragged.Bincount(Attributes.of(source).flag("binary_output")), [inputs[slot] for slot in order])

    return translate


OPERATORS: dict[str, Translation] = {
    "SKIP_GRAM": _skip_grams,
    "FlexAsString": _as_string,
    "FlexBincount": _bincount(0, 1, 2),
    "FlexDenseBincount": _bincount(0, 1, 2),
    "FlexRaggedBincount": _bincount(1, 2, 3, 0),
    "FlexRaggedTensorToTensor": _ragged_to_dense,
    "FlexReduceJoin": _reduce_join,
    "FlexRegexFullMatch": _match,
    "FlexRegexReplace": _replace,
    "FlexStaticRegexFullMatch": _match,
    "FlexStaticRegexReplace": _replace,
    "FlexStringJoin": lambda source: strings.JoinEach(Attributes.of(source).raw("separator", b"")),
    "FlexStringLength": lambda source: strings.StringLength(Attributes.of(source).text("unit", "BYTE") == "UTF8_CHAR"),
    "FlexStringLower": _change_case(upper=False),
    "FlexStringNGrams": _n_grams,
    "FlexStringSplit": _split_by_any_byte,
    "FlexStringSplitV2": lambda source: tokens.SplitWords(Attributes.of(source).integer("maxsplit", -1)),
    "FlexStringStrip": strings.Strip(),
    "FlexStringToHashBucketFast": _hash_bucket,
    "FlexStringToNumber": strings.ToNumber(),
    "FlexStringUpper": _change_case(upper=True),
    "FlexUnicodeDecode": _unicode(tokens.Decode(), "input_encoding"),
    "FlexUnicodeEncode": _unicode(tokens.Encode(), "output_encoding"),
}
