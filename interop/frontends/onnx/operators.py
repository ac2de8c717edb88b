"""Every ONNX operator that is computed directly in float64, and how a port would round it."""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np
from onnx.reference.ops import aionnx_preview_training, load_op

from interop.base.arrays import Array
from interop.frontends.onnx import casts, formulas, fourier, windows
from interop.frontends.onnx.call import NOTHING, Call, Nothing, Tensorlist, is_float, widened
from interop.frontends.onnx.grid_sample import grid_sample
from interop.frontends.onnx.resize import resize
from interop.graph.graph import Form
from interop.numerics.noise import ABSORBING, Compute, Noise
from interop.ops.activation import CURVES, erf
from interop.ops.primitives import EXACT, Function, Primitive, Window, rounding_as, vocabulary
from interop.ops.softmax import log_softmax, softmax, softmax_rounding

MOVES = "Cast CastLike Dropout Flatten Identity Reshape Squeeze Transpose Unsqueeze".split()  # noqa: SIM905
_primitive = vocabulary(
    synonyms={
        "conv": "ConvTranspose",
        "greaterequal": "GreaterOrEqual",
        "identity": "Cast CastLike",
        "lessequal": "LessOrEqual",
        "log1p": "Log",  # ONNX has no other, and 1 + x may be exactly 1 even in float64.
        "matmul": "Einsum Gemm",
        "maximum": "Max",
        "mean": "GlobalAveragePool ReduceMean",
        "minimum": "Min",
        "silu": "Swish",
        "sum": "ReduceSum ReduceSumSquare",
        "threshold": "ThresholdedRelu",
    },
    own={
        EXACT: """And BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor CenterCropPad
            Compress Concat ConcatFromSequence ConstantOfShape DepthToSpace Dropout Expand EyeLike
            Flatten Gather GatherElements GatherND GlobalMaxPool IsInf IsNaN MaxPool MaxUnpool Not
            OneHot Optional OptionalGetElement OptionalHasElement Or Pad ReduceMax ReduceMin Reshape
            ReverseSequence Scatter SequenceAt SequenceConstruct SequenceEmpty SequenceErase
            SequenceInsert SequenceLength Shape Size Slice SpaceToDepth Split SplitToSequence
            Squeeze TensorScatter TfIdfVectorizer Tile Transpose Trilu Unsqueeze Xor""",
        Primitive("exact", jumps=True): "Hardmax NonMaxSuppression NonZero Unique",
        Primitive("arithmetic"): """DequantizeLinear DequantizePacked Range ScatterElements
            ScatterND""",
        Primitive("function"): "MelWeightMatrix",
        Primitive("sum"): """AveragePool Col2Im CumProd GlobalLpPool LpPool ReduceL1 ReduceL2
            ReduceLogSum ReduceLogSumExp ReduceProd""",
        Primitive("compound"): """DeformConv Det LogCumSumExp LpNormalization LRN Mean RoiAlign
            RotaryEmbedding Sum ai.onnx.preview.training:Adagrad ai.onnx.preview.training:Adam
            ai.onnx.preview.training:Momentum""",
    },
)
_LOGARITHMS = ("LogCumSumExp", "ReduceLogSum", "ReduceLogSumExp")
"""They take that of a sum, which may be near 1."""
_ROUND_THEMSELVES = {
    "DFT": fourier.dft,
    "GridSample": grid_sample,
    "Resize": resize,
    "STFT": fourier.stft,
    "Upsample": resize,
}
_NORMALIZATIONS: dict[str, Callable[..., Array | tuple[Array, ...]]] = {
    "BatchNormalization": formulas.batch_normalization,
    "GroupNormalization": formulas.group_normalization,
    "InstanceNormalization": formulas.group_normalization,
    "LayerNormalization": formulas.layer_normalization,
    "RMSNormalization": formulas.layer_normalization,
}
_TABLES = ("ConstantOfShape", "DequantizePacked", "EyeLike", "MelWeightMatrix", "TfIdfVectorizer")
"""They read no floats, and give the type that they are told to."""

_OWN: dict[str, Callable[..., Array | tuple[Array, ...]]] = {
    "AveragePool": windows.average_pool,
    "BitCast": casts.bit_cast,
    "Cast": casts.cast,
    "CastLike": casts.cast,
    "Clip": casts.clip,
    "Conv": windows.convolve,
    "ConvTranspose": windows.convolve,
    # Exporters also give the axis in a list of one.
    "CumSum": lambda call, x, axis: _onnx_own(call)(x, axis.reshape(())),
    "DequantizeLinear": casts.dequantize,
    "Dropout": formulas.dropout,
    "Erf": lambda call, x: erf(x),
    "Gelu": formulas.gelu,
    "Hardmax": formulas.hardmax,
    "HardSwish": lambda call, x: CURVES["hard_silu"](x),
    "Identity": lambda call, x: x,
    "IsInf": casts.is_infinite,
    "LpPool": windows.norm_pool,
    "MaxPool": windows.max_pool,
    "Mish": lambda call, x: CURVES["mish"](x),
    "Optional": lambda call, x=None: NOTHING if x is None else x,
    "OptionalGetElement": formulas.optional_element,
    "OptionalHasElement": lambda call, x=None: np.array(not isinstance(x, Nothing | None)),
    "Unsqueeze": lambda call, x, axes=None: np.expand_dims(
        x, tuple(np.ravel(call.get("axes", axes)))
    ),
}


def is_exact(kind: str) -> bool:
    return (_primitive(kind) or Primitive("function")).rounding == "exact"


def form(call: Call) -> Form:
    return (_primitive(call.kind) or EXACT).form


def jumps(call: Call) -> bool:
    """Whether a rounding of its input can move its output by a whole step."""
    if call.kind in ("Resize", "Upsample"):
        return True
    if not call.inputs or not is_float(call.types.of(call.inputs[0])):
        return False
    if call.kind in ("Cast", "CastLike"):
        return casts.narrows(call) or not is_float(call.types.of(call.outputs[0]))
    return (_primitive(call.kind) or EXACT).jumps


def compute(call: Call) -> Compute | None:
    """It takes the inputs that are not left out. None for an operator that is not listed here."""
    kind = call.kind
    if kind in _ROUND_THEMSELVES:
        return partial(_ROUND_THEMSELVES[kind], call)
    if kind in ("Softmax", "LogSoftmax"):
        return partial(_softmax, call)
    if kind in _NORMALIZATIONS:
        return partial(_normalization, call)
    if kind == "Einsum" and len(call.inputs) == 1:
        return rounding_as("sum", _function(call))
    if kind in ("Add", "Sub") and call.types.of(call.outputs[0]) != np.float64:
        return rounding_as("arithmetic", partial(_absorbing, _function(call)))
    if not (known := _primitive(kind)):
        return None
    found = rounding_as(known.rounding, _function(call), _window(call))
    return _through_one(found) if kind in _LOGARITHMS else found


def _window(call: Call) -> Window | None:
    match call.kind:
        case "AveragePool" | "LpPool":
            return lambda x: prod(call.get("kernel_shape"))
        case "Conv":
            return lambda x, kernel, *bias: kernel[0].size
        case "ConvTranspose":
            return lambda x, kernel, *bias: kernel[:, 0].size // call.get("group", 1)
    return None


def _normalization(call: Call, inputs: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
    function = _function(call, partial(_NORMALIZATIONS[call.kind], noise))
    return rounding_as("compound", function)(inputs, noise)


def _function(call: Call, own: Callable[..., Any] | None = None) -> Function:
    own = own or _OWN.get(call.kind)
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
        given = (list(values) if isinstance(values, Tensorlist) else values for values in inputs)
        found = [_held(result) for result in operator.run(*given)]
        if call.kind not in _TABLES and any(
            result.dtype in (np.float32, np.float16) for result in found
        ):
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
    formula = log_softmax if gives_logarithms else softmax
    rounded = softmax_rounding(
        lambda x: [formula(x, axes)], axes, gives_logarithms=gives_logarithms
    )
    return rounded(inputs, noise)


def _absorbing(add: Function, *terms: Array) -> Sequence[Array]:
    """A mask wipes out a score as it does in float32, or a masked row would keep its scores."""
    [total] = add(*terms)
    if total.dtype != np.float64 or not total.min(initial=0) < -ABSORBING:
        return [total]
    first, second = (term.astype(np.float32).astype(np.float64) for term in terms)
    return [np.where(total < -ABSORBING, add(first, second)[0].astype(np.float32), total)]


def _through_one(compute: Compute) -> Compute:
    return lambda inputs, noise: [
        noise.cancelled(y) if noise else y for y in compute(inputs, noise)
    ]
