"""TensorFlow's element-wise operators, reductions and rankings."""

from nnrun.expr import Function, functions
from nnrun.formats import compositions
from nnrun.formats.tflite.attributes import Attributes
from nnrun.formats.tflite.emitter import TfliteEmitter, Translation
from nnrun.formats.tflite.families.twins.parts import Rows, configured, fixed
from nnrun.graph import Operator, constant, require
from nnrun.graph.types import ARITHMETIC, FLOAT
from nnrun.ops import flex_functions, ranking, searching
from nnrun.ops.checks import require_type
from nnrun.ops.elementwise import Cast, Elementwise
from nnrun.ops.flex_views import Same
from nnrun.ops.normalisation import Softmax
from nnrun.ops.reductions import Reduce, Reduction, RunningSum

_FUNCTIONS = {
    "Abs": functions.absolute,
    "Acos": flex_functions.acos,
    "Acosh": flex_functions.acosh,
    "Add AddV2": functions.add,
    "Asin": flex_functions.asin,
    "Asinh": flex_functions.asinh,
    "Atan": flex_functions.atan,
    "Atan2": functions.atan2,
    "Atanh": flex_functions.atanh,
    "BitwiseAnd": flex_functions.bitwise_and,
    "BitwiseOr": flex_functions.bitwise_or,
    "BitwiseXor": functions.bitwise_xor,
    "Ceil": functions.ceil,
    "ClipByValue": flex_functions.clip_by_value,
    "Cos": functions.cos,
    "Cosh": flex_functions.cosh,
    "Div RealDiv": functions.divide,
    "DivNoNan": flex_functions.divide_no_nan,
    "Elu": functions.elu,
    "Equal": functions.equal,
    "Erf": flex_functions.erf,
    "Erfc": flex_functions.erfc,
    "Exp": functions.exp,
    "Expm1": flex_functions.expm1,
    "Floor": functions.floor,
    "FloorMod": functions.floor_modulo,
    "Greater": functions.greater,
    "GreaterEqual": functions.greater_equal,
    "Inv Reciprocal": flex_functions.reciprocal,
    "Invert": flex_functions.bitwise_not,
    "IsFinite": flex_functions.is_finite,
    "IsInf": flex_functions.is_infinite,
    "IsNan": flex_functions.is_nan,
    "LeftShift": flex_functions.left_shift,
    "Less": functions.less,
    "LessEqual": functions.less_equal,
    "Log": functions.log,
    "Log1p": flex_functions.log1p,
    "LogicalAnd": functions.logical_and,
    "LogicalNot": functions.logical_not,
    "LogicalOr": functions.logical_or,
    "Maximum": functions.maximum,
    "Minimum": functions.minimum,
    "Mul": functions.multiply,
    "MulNoNan": flex_functions.multiply_no_nan,
    "Neg": functions.negate,
    "NotEqual": functions.not_equal,
    "Pow": functions.power,
    "RightShift": functions.right_shift,
    "Rint Round": functions.round_to_even,
    "Rsqrt": functions.rsqrt,
    "Selu": flex_functions.selu,
    "Sigmoid": functions.logistic,
    "Sign": functions.sign,
    "Sin": functions.sin,
    "Sinh": flex_functions.sinh,
    "Softplus": flex_functions.softplus,
    "Softsign": flex_functions.softsign,
    "Sqrt": functions.sqrt,
    "Square": functions.square,
    "SquaredDifference": functions.squared_difference,
    "Sub": functions.subtract,
    "Tan": flex_functions.tan,
    "Tanh": functions.tanh,
    "Xdivy": flex_functions.x_divided_by_y,
    "Xlogy": flex_functions.x_log_y,
}


def _quotient(of_floats: Function, of_integers: Function) -> Translation:
    return lambda source: Elementwise(of_floats if source.inputs(2)[0].dtype.kind == "f" else of_integers)


def _remainder(source: TfliteEmitter) -> None:
    a, b = source.inputs(2)
    if a.dtype.kind == "f":
        source.emit(Elementwise(flex_functions.remainder), [a, b])
    else:  # The division checks for a divisor of zero.
        whole = source.apply(functions.multiply, source.apply(functions.divide, a, b), b)
        source.emit(Elementwise(functions.subtract), [a, whole])


def _bounded(function: Function, *bounds: int) -> Translation:
    """Unlike the built-in activations, these take plain integers too."""

    def translate(source: TfliteEmitter) -> None:
        x = source.real(source.inputs(1)[0])
        require_type(x, ARITHMETIC)
        source.emit(Elementwise(function), [x, *(constant(bound, x.dtype) for bound in bounds)])

    return translate


def _reduce(reduction: Reduction) -> Translation:
    return configured(lambda attributes: Reduce(reduction, attributes.flag("keep_dims")))


def _cast(attributes: Attributes) -> Operator:
    require(not attributes.flag("Truncate"), "it truncates floats, and nnrun only rounds them")
    return Cast()


def _fake_quant(source: TfliteEmitter) -> None:
    """The bounds are inputs in one form, and attributes in the other."""
    x, low, high = source.inputs(1, 3)
    attributes = Attributes.of(source)
    lowest = fixed(low, "minimum", FLOAT) if low else attributes.real("min", -6)
    highest = fixed(high, "maximum", FLOAT) if high else attributes.real("max", 6)
    bits = attributes.integer("num_bits", 8)
    compositions.fake_quantization(source, x, lowest, highest, bits, attributes.flag("narrow_range"))


def _leaky_relu(source: TfliteEmitter) -> None:
    compositions.leaky_relu(source, source.inputs(1)[0], Attributes.of(source).real("alpha", 0.2))


ROWS: Rows = {names: Elementwise(function) for names, function in _FUNCTIONS.items()} | {
    "AddN": lambda source: Same() if len(source.given) == 1 else compositions.add_all(source, source.given),
    "All": _reduce(Reduction.ALL),
    "Any": _reduce(Reduction.ANY),
    "ArgMax": ranking.ArgExtreme(largest=True),
    "ArgMin": ranking.ArgExtreme(largest=False),
    "Bucketize": configured(lambda attributes: searching.Bucketize(attributes.listed("boundaries", float))),
    "Cast": configured(_cast),
    "Cumsum": configured(lambda attributes: RunningSum(attributes.flag("exclusive"), attributes.flag("reverse"))),
    "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars": _fake_quant,
    "FloorDiv": _quotient(flex_functions.floored_quotient, functions.floor_divide),
    "LeakyRelu": _leaky_relu,
    "LogSoftmax": lambda source: compositions.log_softmax(source, source.inputs(1)[0]),
    "Max": _reduce(Reduction.MAX),
    "Mean": _reduce(Reduction.MEAN),
    "Min": _reduce(Reduction.MIN),
    "Mod TruncateMod": _remainder,
    "Prod": _reduce(Reduction.PRODUCT),
    "Relu": _bounded(functions.maximum, 0),
    "Relu6": _bounded(functions.clip, 0, 6),
    "Softmax": Softmax(1.0),
    "Sum": _reduce(Reduction.SUM),
    "TopKV2": ranking.TopK(),
    "TruncateDiv": _quotient(flex_functions.truncated_quotient, functions.divide),
}
