"""TensorFlow's operators, in the vocabulary that all frameworks share."""

from functools import cache
from math import prod

from interop.frontends.tensorflow.function import Node, input_types
from interop.frontends.tensorflow.retype import DOUBLE, SINGLE
from interop.ops.primitives import EXACT, Primitive, Window, vocabulary

_shared = vocabulary(
    synonyms={
        "add": "AddV2",
        "clip": "ClipByValue",
        "div": "DivNoNan RealDiv",
        "identity": "Cast CheckNumerics EnsureShape StopGradient",
        "matmul": "Einsum",
        "mod": "FloorMod",
        "round": "Rint",
        "square": "SquaredDifference",
        "topk": "TopKV2",
        "where": "Select SelectV2",
    },
    own={
        EXACT: """BatchToSpaceND BroadcastTo Case ConcatV2 Const DepthToSpace DynamicStitch
            ExpandDims Fill GatherNd GatherV2 IdentityN If Max MaxPool MaxPool3D Min MirrorPad
            OneHot OnesLike OptionalGetValue Pack Pad PadV2 PartitionedCall ReadVariableOp Relu6Grad
            ReluGrad Reshape ResourceGather ReverseV2 Roll Slice SpaceToBatchND SpaceToDepth Split
            SplitV Squeeze StatefulPartitionedCall StatelessCase StatelessIf StatelessWhile
            StridedSlice StridedSliceGrad TensorListGetItem TensorListPopBack TensorListStack Tile
            Transpose Unpack While ZerosLike""",
    },
)
WORK_IN_HALF = frozenset(
    """AvgPool BatchMatMulV2 BiasAddGrad Conv2D Conv2DBackpropFilter Conv2DBackpropInput Cumsum
    Einsum Elu LogSoftmax MatMul Mean Selu Softmax Softplus Sum""".split()  # noqa: SIM905
)
"""On a CPU, their kernels for half precision may hold every step in that."""


@cache
def primitive(op: str) -> Primitive:
    if known := _shared("MatMul" if "MatMul" in op else "Conv" if "Conv" in op else op):
        return known
    return Primitive("sum" if op.startswith(("AvgPool", "SegmentSum", "LRN")) else "arithmetic")


def window(node: Node) -> Window | None:
    if node.op in ("AvgPool", "AvgPool3D"):
        return lambda x: prod(node.attr["ksize"].list.i)
    if "Conv" not in node.op:
        return None
    if node.op.startswith("Depthwise"):
        return lambda x, kernel, *others: prod(kernel.shape[:2])
    outputs_axis = -2 if "Backprop" in node.op else -1  # That is a transposed convolution.
    return lambda x, kernel, *others: kernel.size // kernel.shape[outputs_axis]


def jumps(node: Node) -> bool:
    """Whether a rounding of its input can move its output by a whole step."""
    if node.op == "Cast":
        return node.attr["SrcT"].type == DOUBLE and node.attr["DstT"].type not in (SINGLE, DOUBLE)
    return primitive(node.op).jumps and DOUBLE in input_types(node)
