"""PyTorch's operators, in the vocabulary that all frameworks share."""

from functools import cache

from interop.graph.graph import Form
from interop.ops.dataflow import POINTWISE
from interop.ops.primitives import EXACT, Primitive, vocabulary

_COPIES = ("alias", "clone", "detach", "to_copy")
MOVES = (*_COPIES, "copy", "lift_fresh", "lift_fresh_copy", "unsafe_split", "unsafe_view")

_shared = vocabulary(
    synonyms={
        "clip": "clamp clamp_max clamp_min hardtanh",
        "equal": "eq isin",
        "floordiv": "floor_divide",
        "greater": "gt",
        "greaterequal": "ge",
        "identity": " ".join(_COPIES),
        "leakyrelu": "leaky_relu_backward",
        "less": "lt",
        "lessequal": "le",
        "logsigmoid": "log_sigmoid_forward",
        "matmul": "addmm bmm mm mv",
        "mod": "fmod frac remainder",
        "notequal": "ne",
        "prelu": "prelu_kernel",
        "shrink": "hardshrink",
        "sign": "heaviside sgn",
        "softmax": "safe_softmax",
        "sub": "rsub",
        "where": "masked_fill",
    },
    own={
        EXACT: """adaptive_max_pool2d adaptive_max_pool3d amax amin cat constant_pad_nd copy
            embedding empty empty_like empty_strided fill flip full full_like gather
            hardtanh_backward histc index index_put index_select lift_fresh lift_fresh_copy
            local_scalar_dense masked_select max max_pool2d_with_indices max_pool3d_with_indices min
            new_empty new_empty_strided new_full new_ones new_zeros ones ones_like pixel_shuffle
            pixel_unshuffle reflection_pad1d reflection_pad2d reflection_pad3d repeat
            replication_pad1d replication_pad2d replication_pad3d roll scalar_tensor scatter
            select_backward slice_backward sort stack threshold_backward tril triu unsafe_split
            unsafe_view upsample_nearest1d upsample_nearest2d upsample_nearest3d zero zeros
            zeros_like""",
        Primitive("function", "reduction"): "var",
        # Each multiplies a gradient by a slope.
        Primitive("cancelling gate", "pointwise"): """elu_backward gelu_backward hardswish_backward
            log_sigmoid_backward mish_backward silu_backward softplus_backward""",
    },
)


@cache
def primitive(name: str) -> Primitive:
    return _shared(name) or Primitive("function")


def form_of(operators: set[str], views: set[str]) -> Form:
    """Of a function that dispatches these."""
    if operators.issubset(MOVES):
        return "pointwise" if (operators | views).issubset(_COPIES) else "other"
    forms = {primitive(name).form for name in operators if name not in (*MOVES, "scalar_tensor")}
    if len(forms) == 1:
        return forms.pop()
    return "pointwise" if forms and forms.issubset(POINTWISE) else "other"
