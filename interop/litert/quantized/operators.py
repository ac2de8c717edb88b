"""What LiteRT's operators do with quantized tensors."""

from typing import NamedTuple

from interop.litert.signature import Operator


class Product(NamedTuple):
    """Which operands of an operator are multiplied."""

    x: int
    kernel: int
    axis: int
    """Of the kernel's outputs."""


_PRODUCTS = {
    "CONV_2D": Product(x=0, kernel=1, axis=0),
    "DEPTHWISE_CONV_2D": Product(x=0, kernel=1, axis=3),
    "TRANSPOSE_CONV": Product(x=2, kernel=1, axis=0),
    "CONV_3D": Product(x=0, kernel=1, axis=4),
    "CONV_3D_TRANSPOSE": Product(x=2, kernel=1, axis=3),
    "FULLY_CONNECTED": Product(x=0, kernel=1, axis=0),
    "BATCH_MATMUL": Product(x=0, kernel=1, axis=-1),
}

CONVERSIONS = ("QUANTIZE", "DEQUANTIZE")

RECURRENT = (
    *("LSTM", "UNIDIRECTIONAL_SEQUENCE_LSTM", "BIDIRECTIONAL_SEQUENCE_LSTM"),
    *("RNN", "UNIDIRECTIONAL_SEQUENCE_RNN", "BIDIRECTIONAL_SEQUENCE_RNN", "SVDF"),
)
"""They round at each time step, where nothing can be shown."""

ON_LEVELS = {
    **dict.fromkeys(("RESHAPE", "SQUEEZE", "EXPAND_DIMS", "TRANSPOSE", "REVERSE_V2"), 0),
    **dict.fromkeys(("SLICE", "STRIDED_SLICE", "GATHER", "GATHER_ND", "UNPACK", "SPLIT_V"), 0),
    **dict.fromkeys(("TILE", "BROADCAST_TO", "MIRROR_PAD", "BATCH_TO_SPACE_ND"), 0),
    **dict.fromkeys(("DEPTH_TO_SPACE", "SPACE_TO_DEPTH", "MAX_POOL_2D", "AVERAGE_POOL_2D"), 0),
    **dict.fromkeys(("RESIZE_NEAREST_NEIGHBOR", "RESIZE_BILINEAR"), 0),
    "SPLIT": 1,
}
"""They move or average the levels of this operand, whatever grid their result states."""

FIXED_RANGES = ("SOFTMAX", "LOG_SOFTMAX", "LOGISTIC", "TANH", "L2_NORMALIZATION")

_FUSE_A_CLAMP = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED", "ADD")


def product_of(operator: Operator) -> Product | None:
    product = _PRODUCTS.get(operator.kind)
    if product and getattr(operator.table.builtinOptions, "adjY", False):
        return product._replace(axis=-2)
    return product


def may_hide_a_clamp(operator: Operator) -> bool:
    has_activation = getattr(operator.table.builtinOptions, "fusedActivationFunction", 0)
    return operator.kind in _FUSE_A_CLAMP and not has_activation
