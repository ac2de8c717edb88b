"""Every ONNX operator that can be computed in float64, and how a port would round it."""

from collections.abc import Callable, Sequence
from functools import partial
from math import sqrt
from typing import Any

import numpy as np
import onnx
from onnx.reference.ops import load_op

from interop.arrays import Array
from interop.models.onnx import formulas, windows
from interop.models.onnx.call import Call, widened
from interop.numerics.noise import Compute, Noise, Rounding, rounding_as

Function = Callable[..., Sequence[Array]]

_MOVES = "Cast CastLike Dropout Flatten Identity Reshape Squeeze Transpose Unsqueeze"
MOVES = _MOVES.split()
_ROUNDINGS: dict[Rounding, str] = {
    "exact": """Abs And ArgMax ArgMin BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Ceil
        CenterCropPad Clip Compress Concat ConcatFromSequence ConstantOfShape DepthToSpace Equal
        Expand EyeLike Floor Gather GatherElements GatherND GlobalMaxPool Greater GreaterOrEqual
        Hardmax IsInf IsNaN Less LessOrEqual Max MaxPool Min Neg NonMaxSuppression NonZero Not
        OneHot Or Pad ReduceMax ReduceMin Relu ReverseSequence Round SequenceAt SequenceConstruct
        SequenceEmpty SequenceErase SequenceInsert SequenceLength Shape Sign Size Slice
        SpaceToDepth Split SplitToSequence ThresholdedRelu Tile TopK Trilu Unique Where Xor""",
    "arithmetic": """Add Div LeakyRelu Mod Mul PRelu Range Reciprocal ScatterElements ScatterND
        Shrink Sqrt Sub""",
    "function": "Acos Acosh Asin Asinh Atan Atanh Cosh Exp Pow Sinh Softsign Tan",
    "near one": "Celu Cos Elu Erf HardSigmoid Log Selu Sigmoid Sin Softplus Tanh",
    "sum": """AveragePool CumSum GlobalAveragePool ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp
        ReduceMean ReduceProd ReduceSum ReduceSumSquare""",
    "product": "Gemm MatMul",
    "convolution": "Conv ConvTranspose",
}
_ROUNDING = {kind: it for it, kinds in _ROUNDINGS.items() for kind in kinds.split()}
_ROUNDING |= dict.fromkeys(MOVES, "exact")
_GATED = ("Gelu", "HardSwish", "Mish", "Swish")
_COMPOUND = """BatchNormalization GroupNormalization InstanceNormalization LayerNormalization
    LogSoftmax LpNormalization LRN Mean RMSNormalization RotaryEmbedding Softmax Sum"""

_OWN: dict[str, Callable[..., Array]] = {
    "AveragePool": windows.pool,
    "BatchNormalization": formulas.batch_normalization,
    "Conv": windows.convolve,
    "ConvTranspose": windows.convolve_transposed,
    "Erf": lambda call, x: formulas.erf(x),
    "Gelu": lambda call, x: formulas.gelu(x, call.get("approximate") == "tanh"),
    "GroupNormalization": formulas.group_normalization,
    "HardSwish": lambda call, x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Identity": lambda call, x: x,
    "InstanceNormalization": formulas.group_normalization,
    "LayerNormalization": formulas.layer_normalization,
    "LogSoftmax": formulas.softmax,
    "MaxPool": windows.pool,
    "Mish": lambda call, x: x * np.tanh(np.logaddexp(0, x)),
    "RMSNormalization": formulas.layer_normalization,
    "Softmax": formulas.softmax,
    "Softplus": lambda call, x: np.logaddexp(0, x),
}


class Tensorlist(np.ndarray[Any, Any]):
    """An ONNX sequence, held as an array of arrays."""


def outputs(call: Call) -> tuple[str, ...]:
    """Those that can be computed: not a pool's indices, or a normalization's statistics."""
    given = call.outputs[:1] if call.kind in (*_OWN, "Dropout") else call.outputs
    return tuple(filter(None, given))


def compute(call: Call) -> Compute:
    """It takes the inputs that are not left out. Raises NotImplementedError."""
    kind = call.kind
    if kind in ("Resize", "Upsample"):
        return _resize(call)
    is_compound = kind in _COMPOUND.split()
    if not is_compound and kind not in (*_ROUNDING, *_GATED, "Einsum"):
        raise NotImplementedError
    function = _function(call)
    if kind == "Einsum":
        return rounding_as("product" if len(call.inputs) > 1 else "sum", function)
    if kind in _GATED:
        return partial(_gated, function)
    if is_compound:
        return partial(_compound, function)
    if kind == "Gemm" and call.input(2):  # The sum may cancel the bias.
        return _with_noisy_bias(rounding_as("product", function))
    if kind.startswith("Conv") and call.input(2):
        return _with_noisy_bias(rounding_as("convolution", function))
    return rounding_as(_ROUNDING[kind], function)


def _function(call: Call) -> Function:
    if call.kind in _OWN:
        return lambda *inputs: [_OWN[call.kind](call, *inputs)]
    if call.kind == "Dropout":
        return _dropout
    if call.kind == "Einsum":
        return lambda *inputs: [np.asarray(np.einsum(call.get("equation"), *inputs, optimize=True))]
    if call.kind == "Cast" and _is_float(call.get("to")):
        return lambda x: [x.astype(np.float64, copy=False)]
    return _onnx_own(call)


def _onnx_own(call: Call) -> Function:
    settings = {"opsets": {"": call.opset}, "new_ops": {}, "log": lambda *_: None}
    operator = load_op("", call.kind, call.opset)(call.proto, settings)

    def function(*inputs: Array) -> list[Array]:
        given = (list(it) if isinstance(it, Tensorlist) else it for it in inputs)
        results = operator.run(*(next(given) if it else None for it in call.inputs))
        found = [_held(it) for name, it in zip(call.outputs, results, strict=False) if name]
        if call.kind not in ("ConstantOfShape", "EyeLike") and any(
            it.dtype in (np.float32, np.float16) for it in found
        ):
            raise NotImplementedError
        return [widened(it) for it in found]

    return function


def _held(value: Any) -> Array:
    if not isinstance(value, list):
        return np.asarray(value)
    return np.fromiter(value, object, len(value)).view(Tensorlist)


def _is_float(element: int) -> bool:
    return onnx.TensorProto.DataType.Name(element) in ("FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16")


def _dropout(x: Array, *settings: Array) -> list[Array]:
    if any(it.dtype == bool and it for it in settings):
        raise ValueError("it is in training mode, where it draws random numbers")
    return [x]


def _gated(function: Function, inputs: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
    """x times a gate, which may pass through a number near 1."""
    [x], [y] = inputs, function(*inputs)
    if noise is None:
        return [y]
    gate = np.divide(y, x, out=np.zeros_like(y), where=x != 0)
    return [noise.stored(x * noise.near_one(gate), 2)]


def _compound(function: Function, inputs: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
    """A few steps and a sum, whose terms may cancel."""
    if noise is None:
        return function(*inputs)
    roundings = 4 + sqrt(max(inputs[0].shape, default=1)) / 4
    return [noise.stored(it, roundings) for it in function(*(noise.stored(x, 4) for x in inputs))]


def _with_noisy_bias(product: Compute) -> Compute:
    return lambda inputs, noise: product(
        [*inputs[:2], noise.stored(inputs[2], 2) if noise else inputs[2]], noise
    )


def as_resize(call: Call) -> Call:
    """Upsample, and the Resize of opset 10, in today's form. The scales are then input 2."""
    if call.opset > 10:
        return call
    node = onnx.helper.make_node(
        "Resize",
        [call.inputs[0], "", "scales"],
        call.outputs,
        call.name,
        mode=call.get("mode", "nearest").replace("bilinear", "linear"),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    )
    return Call(node, 13)


def _resize(call: Call) -> Compute:
    function, scales = _onnx_own(as_resize(call)), call.get("scales")
    chooses = call.get("mode", "nearest") == "nearest"

    def compute(inputs: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
        x, *settings = [*inputs, np.array(scales)] if scales else inputs
        if noise is None or chooses:
            return function(x, *settings)
        # A port rounds each pixel's place too, which is as large as the image.
        roundings = 4 + max(x.shape[2:], default=0) / 4
        return [noise.stored(function(noise.stored(x, roundings), *settings)[0], 4)]

    return compute
