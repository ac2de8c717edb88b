"""Every ONNX operator that is computed directly in float64, and how a port would round it."""

from collections.abc import Callable, Sequence
from functools import partial
from math import sqrt
from typing import Any

import numpy as np
from onnx.reference.ops import aionnx_preview_training, load_op

from interop.base.arrays import Array
from interop.frontends.onnx import casts, formulas, fourier, windows
from interop.frontends.onnx.call import NOTHING, Call, Nothing, Tensorlist, is_float, widened
from interop.frontends.onnx.grid_sample import grid_sample
from interop.frontends.onnx.resize import resize
from interop.numerics.noise import (
    ABSORBING,
    LENGTHENING,
    Compute,
    Noise,
    Rounding,
    rounding_as,
    softmax_rounding,
)

Function = Callable[..., Sequence[Array]]

_MOVES = "Cast CastLike Dropout Flatten Identity Reshape Squeeze Transpose Unsqueeze"
MOVES = _MOVES.split()
_ROUNDINGS: dict[Rounding, str] = {
    "exact": """Abs And ArgMax ArgMin BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor
        Ceil CenterCropPad Clip Compress Concat ConcatFromSequence ConstantOfShape DepthToSpace
        Equal Expand EyeLike Floor Gather GatherElements GatherND GlobalMaxPool Greater
        GreaterOrEqual Hardmax IsInf IsNaN Less LessOrEqual Max MaxPool MaxUnpool Min Neg
        NonMaxSuppression NonZero Not OneHot Optional OptionalGetElement OptionalHasElement Or Pad
        ReduceMax ReduceMin Relu ReverseSequence Round Scatter SequenceAt SequenceConstruct
        SequenceEmpty SequenceErase SequenceInsert SequenceLength Shape Sign Size Slice
        SpaceToDepth Split SplitToSequence TensorScatter TfIdfVectorizer ThresholdedRelu Tile TopK
        Trilu Unique Where Xor""",
    "arithmetic": """Add DequantizeLinear DequantizePacked Div LeakyRelu Mod Mul PRelu Range
        Reciprocal ScatterElements ScatterND Shrink Sqrt Sub""",
    "function": """Acos Acosh Asin Asinh Atan Atanh Cosh Exp Expm1 Log1p MelWeightMatrix Pow Sinh
        Softsign Tan""",
    "near one": "Cos Erf HardSigmoid Log Sigmoid Sin Softplus Tanh",
    "elu": "Celu Elu Selu",
    "sum": """AveragePool Col2Im CumProd CumSum GlobalAveragePool GlobalLpPool LpPool ReduceL1
        ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceProd ReduceSum ReduceSumSquare""",
    "product": "Gemm MatMul",
    "convolution": "Conv ConvTranspose",
}
_ROUNDING = {kind: it for it, kinds in _ROUNDINGS.items() for kind in kinds.split()}
_ROUNDING |= dict.fromkeys(MOVES, "exact")
_GATED = ("Gelu", "HardSwish", "Mish", "Swish")
_COMPOUND = """BatchNormalization DeformConv Det GroupNormalization InstanceNormalization
    LayerNormalization LogCumSumExp LpNormalization LRN Mean RMSNormalization RoiAlign
    RotaryEmbedding Sum ai.onnx.preview.training:Adagrad ai.onnx.preview.training:Adam
    ai.onnx.preview.training:Momentum"""
_STEPS = """ArgMax ArgMin Ceil Equal Floor Greater GreaterOrEqual Hardmax Less LessOrEqual Mod
    NonMaxSuppression NonZero Resize Round Shrink Sign ThresholdedRelu TopK Unique Upsample"""
_LOGARITHMS = ("LogCumSumExp", "ReduceLogSum", "ReduceLogSumExp")
"""They take that of a sum, which may be near 1."""
_ROUND_THEMSELVES = {
    "DFT": fourier.dft,
    "GridSample": grid_sample,
    "Resize": resize,
    "STFT": fourier.stft,
    "Upsample": resize,
}
_TABLES = ("ConstantOfShape", "DequantizePacked", "EyeLike", "MelWeightMatrix", "TfIdfVectorizer")
"""They read no floats, and give the type that they are told to."""

_OWN: dict[str, Callable[..., Array | tuple[Array, ...]]] = {
    "AveragePool": windows.average_pool,
    "BatchNormalization": formulas.batch_normalization,
    "BitCast": casts.bit_cast,
    "Cast": casts.cast,
    "CastLike": casts.cast,
    "Clip": casts.clip,
    "Conv": windows.convolve,
    "ConvTranspose": windows.convolve_transposed,
    "DequantizeLinear": casts.dequantize,
    "Dropout": formulas.dropout,
    "Einsum": lambda call, *inputs: np.einsum(call.get("equation"), *inputs, optimize=True),
    "Erf": lambda call, x: formulas.erf(x),
    "Gelu": lambda call, x: formulas.gelu(x, call.get("approximate") == "tanh"),
    "GroupNormalization": formulas.group_normalization,
    "Hardmax": formulas.hardmax,
    "HardSwish": lambda call, x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Identity": lambda call, x: x,
    "InstanceNormalization": formulas.group_normalization,
    "IsInf": casts.is_infinite,
    "LayerNormalization": formulas.layer_normalization,
    "LogSoftmax": formulas.softmax,
    "LpPool": windows.norm_pool,
    "MaxPool": windows.max_pool,
    "Mish": lambda call, x: x * np.tanh(np.logaddexp(0, x)),
    "Optional": lambda call, x=None: NOTHING if x is None else x,
    "OptionalGetElement": formulas.optional_element,
    "OptionalHasElement": lambda call, x=None: np.array(not isinstance(x, Nothing | None)),
    "RMSNormalization": formulas.layer_normalization,
    "Softmax": formulas.softmax,
    "Softplus": lambda call, x: np.logaddexp(0, x),
    "Unsqueeze": lambda call, x, axes=None: np.expand_dims(
        x, tuple(np.ravel(call.get("axes", axes)))
    ),
}


def is_exact(kind: str) -> bool:
    return _ROUNDING.get(kind) == "exact"


def jumps(call: Call) -> bool:
    """Whether a rounding of its input can move its output by a whole step."""
    if not call.inputs or not is_float(call.types.of(call.inputs[0])):
        return call.kind in ("Resize", "Upsample")
    if call.kind in ("Cast", "CastLike"):
        return casts.narrows(call) or not is_float(call.types.of(call.outputs[0]))
    return call.kind in _STEPS.split()


def compute(call: Call) -> Compute | None:
    """It takes the inputs that are not left out. None for an operator that is not listed here."""
    kind = call.kind
    if kind in _ROUND_THEMSELVES:
        return partial(_ROUND_THEMSELVES[kind], call)
    if kind in _GATED:
        return partial(_gated, _function(call))
    if kind == "Einsum":
        return rounding_as("product" if len(call.inputs) > 1 else "sum", _function(call))
    if kind in ("Softmax", "LogSoftmax"):
        return partial(_softmax, call)
    if kind in ("Add", "Sub") and call.types.of(call.outputs[0]) != np.float64:
        return rounding_as("arithmetic", partial(_absorbing, _function(call)))
    found: Compute
    if kind in _COMPOUND.split():
        found = partial(_compound, _function(call))
    elif kind in _ROUNDING:
        found = rounding_as(_ROUNDING[kind], _function(call))
    else:
        return None
    if kind in ("Conv", "ConvTranspose", "Gemm") and call.input(2):  # The sum may cancel the bias.
        return _with_noisy_bias(found)
    return _through_one(found) if kind in _LOGARITHMS else found


def _function(call: Call) -> Function:
    own = _OWN.get(call.kind)
    run = partial(own, call) if own else _onnx_own(call)

    def function(*inputs: Array) -> list[Array]:
        results = run(*call.with_gaps(inputs))
        results = results if isinstance(results, tuple) else (results,)
        named = zip(call.outputs, results, strict=False)
        return [np.asanyarray(result) for name, result in named if name]

    return function


def _onnx_own(call: Call) -> Callable[..., tuple[Array, ...]]:
    node = type(call.proto)()
    node.CopyFrom(call.proto)
    if call.kind == "Scatter":
        node.op_type = "ScatterElements"
    settings = {"opsets": {"": call.opset}, "new_ops": {}, "log": lambda *_: None}
    if ":" in call.kind:
        operator = aionnx_preview_training.load_op(node.domain, node.op_type, 1)(node, settings)
    else:
        operator = load_op("", node.op_type, call.opset)(node, settings)
    if call.kind == "RoiAlign" and call.opset < 16:
        operator.coordinate_transformation_mode = "output_half_pixel"

    def run(*inputs: Array | None) -> tuple[Array, ...]:
        given = (list(it) if isinstance(it, Tensorlist) else it for it in inputs)
        found = [_held(it) for it in operator.run(*given)]
        if call.kind not in _TABLES and any(it.dtype in (np.float32, np.float16) for it in found):
            raise NotImplementedError
        return tuple(map(widened, found))

    return run


def _held(value: Any) -> Array:
    if not isinstance(value, list):
        return np.asarray(value)
    return np.fromiter(value, object, len(value)).view(Tensorlist)


def _softmax(call: Call, inputs: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
    axes = formulas.softmax_axes(call, inputs[0].ndim)
    gives_logarithms = call.kind == "LogSoftmax"
    return softmax_rounding(_function(call), axes, gives_logarithms=gives_logarithms)(inputs, noise)


def _absorbing(add: Function, *terms: Array) -> Sequence[Array]:
    """A mask wipes out a score as it does in float32, or a masked row would keep its scores."""
    [total] = add(*terms)
    if total.dtype != np.float64 or not total.min(initial=0) < -ABSORBING:
        return [total]
    first, second = (term.astype(np.float32).astype(np.float64) for term in terms)
    return [np.where(total < -ABSORBING, add(first, second)[0].astype(np.float32), total)]


def _gated(function: Function, inputs: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
    """x times a gate, which may pass through a number near 1."""
    [x], [y] = inputs, function(*inputs)
    if noise is None:
        return [y]
    return [noise.stored(noise.gated(y, x), 2)]


def _compound(function: Function, inputs: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
    """A few steps and a sum, whose terms may cancel."""
    if noise is None:
        return function(*inputs)
    roundings = 4 + sqrt(max(inputs[0].shape, default=1)) / 4
    x, *others = inputs
    if x.dtype == np.float64:  # Equal numbers must not round alike: their mean need not equal them.
        x = x * (1 + (LENGTHENING - 1) * np.arange(1, x.size + 1).reshape(x.shape) / x.size)
    results = function(*(noise.stored(operand, 4) for operand in (x, *others)))
    return [noise.stored(result, roundings) for result in results]


def _through_one(compute: Compute) -> Compute:
    return lambda inputs, noise: [
        noise.cancelled(y) if noise else y for y in compute(inputs, noise)
    ]


def _with_noisy_bias(product: Compute) -> Compute:
    return lambda inputs, noise: product(
        [*inputs[:2], noise.stored(inputs[2], 2) if noise else inputs[2]], noise
    )
