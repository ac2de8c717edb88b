"""How each of TensorFlow's operators rounds."""

from interop.frontends.tensorflow.function import (
    Node,
    input_types,
)
from interop.frontends.tensorflow.retype import DOUBLE, SINGLE

# Operations that move or choose numbers, and round nothing.
EXACT = frozenset(
    [
        "Abs",
        "BatchToSpaceND",
        "BroadcastTo",
        "Case",
        "Cast",
        "Ceil",
        "CheckNumerics",
        "ClipByValue",
        "ConcatV2",
        "Const",
        "DepthToSpace",
        "DynamicStitch",
        "EnsureShape",
        "ExpandDims",
        "Fill",
        "Floor",
        "GatherNd",
        "GatherV2",
        "Identity",
        "IdentityN",
        "If",
        "Max",
        "MaxPool",
        "MaxPool3D",
        "Maximum",
        "Min",
        "Minimum",
        "MirrorPad",
        "Neg",
        "OneHot",
        "OnesLike",
        "OptionalGetValue",
        "Pack",
        "Pad",
        "PadV2",
        "PartitionedCall",
        "ReadVariableOp",
        "Relu",
        "Relu6",
        "Relu6Grad",
        "ReluGrad",
        "Reshape",
        "ResourceGather",
        "ReverseV2",
        "Roll",
        "Round",
        "Select",
        "SelectV2",
        "Sign",
        "Slice",
        "SpaceToBatchND",
        "SpaceToDepth",
        "Split",
        "SplitV",
        "Squeeze",
        "StatefulPartitionedCall",
        "StatelessCase",
        "StatelessIf",
        "StatelessWhile",
        "StopGradient",
        "StridedSlice",
        "StridedSliceGrad",
        "TensorListGetItem",
        "TensorListPopBack",
        "TensorListStack",
        "Tile",
        "TopKV2",
        "Transpose",
        "Unpack",
        "While",
        "ZerosLike",
    ]
)
# Library functions are good to a few roundings, where arithmetic is good to one.
APPROXIMATE = frozenset(
    [
        "Cos",
        "Elu",
        "Erf",
        "Erfc",
        "Exp",
        "Expm1",
        "Log",
        "Log1p",
        "Pow",
        "Rsqrt",
        "Selu",
        "Sigmoid",
        "Sin",
        "Softplus",
        "Tanh",
    ]
)
ELUS = ("Elu", "Selu")
# A port's formula for these may pass through a number near 1, as in log(1 + x) or exp(x) − 1.
NEAR_ONE = frozenset(
    [*ELUS, "Erf", "Erfc", "Expm1", "Log1p", "LogSoftmax", "Sigmoid", "Softplus", "Tanh"]
)
_STEPS = frozenset(
    """ArgMax ArgMin Ceil Equal Floor FloorDiv FloorMod Greater GreaterEqual Less LessEqual NotEqual
    Rint Round Sign TopKV2""".split()  # noqa: SIM905
)
WORK_IN_HALF = frozenset(
    """AvgPool BatchMatMulV2 BiasAddGrad Conv2D Conv2DBackpropFilter Conv2DBackpropInput Cumsum
    Einsum Elu LogSoftmax MatMul Mean Selu Softmax Softplus Sum""".split()  # noqa: SIM905
)
"""On a CPU, their kernels for half precision may hold every step in that."""


def jumps(node: Node) -> bool:
    """Whether a rounding of its input can move its output by a whole step."""
    if node.op == "Cast":
        return node.attr["SrcT"].type == DOUBLE and node.attr["DstT"].type not in (SINGLE, DOUBLE)
    return node.op in _STEPS and DOUBLE in input_types(node)
