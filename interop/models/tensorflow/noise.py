"""Adds a port's rounding to a float64 function, one operation at a time.

The noise is that of `interop.numerics.noise`, in TensorFlow's operations. Loops have a fixed key,
and their noise changes because their inputs do.
"""

from collections.abc import Collection
from functools import partial

import numpy as np
import tensorflow as tf

from interop.models.tensorflow.function import (
    Function,
    Node,
    data_inputs,
    input_types,
    node_of,
    outputs,
)
from interop.models.tensorflow.retype import DOUBLE, SINGLE
from interop.models.tensorflow.sums import (
    BOOL,
    INT32,
    INT64,
    OVER_CLASSES,
    RowSum,
    count_terms,
    factors,
    rounded_operand,
    row_sum,
)
from interop.numerics.noise import ABSORBING, ALIKE, EXTREME_BITS, LENGTHENING, Noise, lower_bits
from interop.numerics.noise import NEAR_ONE as OFFSET
from interop.numerics.precision import FLOAT16, FLOAT32, FLOAT64

_ONE_ROUNDING = 64 - (FLOAT64.fraction_bits - FLOAT32.fraction_bits)
"""Shifting a 64-bit hash right by this leaves at most half a float32 unit in the last place."""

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
# A port's formula for these may pass through a number near 1, as in log(1 + x) or exp(x) − 1.
ELUS = ("Elu", "Selu")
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
# What a sum of n terms costs, in roundings: the counts at which that doubles.
_UNRELATED = tuple(8 * 4**it for it in range(12))
"""About √n / 2."""
_IN_BLOCKS = _UNRELATED[:4]
"""The same, for a library that adds up a thousand terms at most before it starts a new sum."""
_NEIGHBOURS = (2, 4, *_UNRELATED)
"""About 2√n."""
_EQUAL = tuple(3 * 2**it / 2 for it in range(14))
"""About n, up to 16,384."""
_STRETCHES = 16


def jumps(node: Node) -> bool:
    """Whether a rounding of its input can move its output by a whole step."""
    if node.op == "Cast":
        return node.attr["SrcT"].type == DOUBLE and node.attr["DstT"].type not in (SINGLE, DOUBLE)
    return node.op in _STEPS and DOUBLE in input_types(node)


def absorb(function: Function) -> None:
    """Round a sum with a huge constant as float32 does, or a masked row would keep its scores."""
    nodes = list(function.nodes.values())
    consumers = function.consumers()
    pending = [it for it in nodes if it.op == "Const" and _is_huge(function, it)]
    sums = {}
    while pending:
        for node in consumers.pop(pending.pop().name, ()):
            if node.op in ("AddV2", "Add", "Sub"):
                sums[node.name] = node
            elif node.op == "Mul" or node.op in EXACT:
                pending.append(node)
    add, replacements = function.add, {}
    for x, dtype in (it for node in sums.values() for it in outputs(node).items()):
        if dtype == DOUBLE:
            limit = function.constant(ABSORBING, float)
            huge = add("Greater", add("Abs", x, T=DOUBLE), limit, T=DOUBLE)
            # The sum is made again in float32, in nodes of ours, to which no noise is added.
            node = sums[node_of(x)]
            terms = (add("Cast", term, SrcT=DOUBLE, DstT=SINGLE) for term in node.input[:2])
            rounded = add("Cast", add(node.op, *terms, T=SINGLE), SrcT=SINGLE, DstT=DOUBLE)
            replacements[x] = add("SelectV2", huge, rounded, x, T=DOUBLE)
    if replacements:
        function.reroute(replacements, nodes)


def _is_huge(function: Function, constant: Node) -> bool:
    tensor = constant.attr["value"].tensor
    scalar = tensor.dtype == DOUBLE and not tensor.tensor_shape.dim
    return scalar and abs(function.constant_value(constant.name)) >= ABSORBING


def add_noise(
    function: Function, key_tensor: str, kind: Noise, stored: Collection[str] = ()
) -> None:
    """`stored` are arguments that a port may hold more or less finely than it recorded them."""
    precision, function_error = kind.precision, kind.arithmetic.function_error
    one_by_one = kind.arithmetic.summation == "one by one"
    doublings = _UNRELATED if one_by_one else _IN_BLOCKS
    noise = _Noise(function, key_tensor, kind)
    nodes = list(function.nodes.values())
    consumers = function.consumers() if one_by_one else {}
    before_log1p = {node_of(node.input[0]) for node in nodes if node.op == "Log1p"}
    before_log1p &= {node.name for node in nodes if node.op == "Exp"}
    bits = precision.fraction_bits
    fine = _state_updates(function) if bits < FLOAT32.fraction_bits else set()
    replacements = {name: noise.rounded(name) for name in stored}
    replacements |= {
        name: noise.cut(it, bits) for name, it in replacements.items() if name not in fine
    }
    if precision.is_half:
        replacements |= {name: noise.cut(name, bits) for name in _constants(nodes, fine)}
    summing = []
    for node in nodes:
        if node.op in EXACT or node.name.startswith("tfmirror_"):
            continue
        results = [name for name, dtype in outputs(node).items() if dtype == DOUBLE]
        if not results:
            continue
        shift = noise.shift(4 if node.op in APPROXIMATE else 1)
        if terms := count_terms(function, node):
            shift = noise.shift_for(terms, doublings)
            summing.append((node, terms))
        for index, tensor in enumerate(results):
            entropy = "CrossEntropy" in node.op
            if entropy and index:
                # In p − y, only the true class's p is near 1.
                replacements[tensor] = noise.rounded_from_one(tensor, shift, only="Less")
            elif entropy or node.op == "LogSoftmax":
                replacements[tensor] = noise.rounded_from_one(tensor, shift)
            elif function_error and (node.op in NEAR_ONE or node.name in before_log1p):
                # Through exp(−|z|), both a sigmoid's cross-entropy and its slope p − y get theirs.
                near = noise.shift(function_error)
                only = "LessEqual" if node.op in ELUS else ""
                replacements[tensor] = noise.rounded_from_one(tensor, near, only=only)
            elif node.op in NEAR_ONE or node.op == "Softmax":
                replacements[tensor] = noise.saturating(tensor, noise.rounded(tensor, shift))
            else:
                replacements[tensor] = noise.rounded(tensor, shift)
            if kind.extreme and precision.is_half and node.name not in fine:
                replacements[tensor] = noise.computed_in_half(node, tensor, replacements[tensor])
            if node.name not in fine:
                replacements[tensor] = noise.cut(replacements[tensor], bits)
    function.reroute(replacements, nodes + noise.twins)
    for node, terms in summing:
        if not node.op.startswith(OVER_CLASSES):
            index = rounded_operand(node)
            # A sum's error follows the size of its terms, however they cancel.
            x = node.input[index]
            carrier = noise.lengthened(x) if "Conv" in node.op and index == 1 else x
            rounded = noise.terms if node.op in ("BiasAddGrad", "Mean", "Sum") else noise.rounded
            noisy = rounded(carrier, noise.shift_for(terms, doublings))
            if one_by_one and (long := row_sum(function, node, terms, consumers[node.name])):
                noisy = noise.by_stretch(x, noisy, long)
            node.input[index] = noisy
            for index in factors(node):
                node.input[index] = noise.cut(node.input[index], precision.factor_bits)


def _constants(nodes: list[Node], fine: set[str]) -> list[str]:
    """The model's own floats, except those that the `fine` nodes read."""
    kept = {node_of(name) for node in nodes if node.name in fine for name in node.input}
    return [
        name
        for node in nodes
        if node.op == "Const" and node.name not in kept and not node.name.startswith("tfmirror_")
        for name, dtype in outputs(node).items()
        if dtype == DOUBLE
    ]


def _state_updates(function: Function) -> set[str]:
    """What follows from variables that only feed themselves, as moving averages do.

    Mixed precision keeps those in float32.
    """
    nodes = function.nodes
    writes = [it for it in nodes.values() if it.op.startswith("Assign")]
    starts = {it.input[0]: it for it in writes if it.name.startswith("tfmirror_")}
    found = set[str]()
    for write in writes:
        handle = function.producer(write.input[0])
        if handle is not None and (start := starts.get(handle.input[0] if handle.input else "")):
            after = function.downstream([handle.name])
            if not any(factors(nodes[it]) for it in after if it in nodes):
                found |= {*after, start.input[1]}
    return found


class _Noise:
    def __init__(self, function: Function, key_tensor: str, kind: Noise) -> None:
        self._function, self._key, self._kind = function, key_tensor, kind
        self.twins: list[Node] = []
        """Its own nodes that read a tensor of the function, and so must get that one's noise."""
        self._lost_bits = EXTREME_BITS if kind.extreme else 0
        self._shifts: dict[tuple[str, tuple[int, ...]], str] = {}

    def shift(self, roundings: int) -> str:
        lost = roundings.bit_length() - 1 + self._lost_bits
        return self._function.constant(_ONE_ROUNDING - lost, np.int64)

    def shift_for(self, terms: str, doublings: tuple[int, ...]) -> str:
        """One rounding, doubled at each of these numbers of terms."""
        if (terms, doublings) not in self._shifts:
            add = self._function.add
            level = add("Bucketize", terms, T=INT64, boundaries=doublings)
            level = add("Cast", level, SrcT=INT32, DstT=INT64)
            self._shifts[terms, doublings] = add("Sub", self.shift(1), level, T=INT64)
        return self._shifts[terms, doublings]

    def rounded(self, x: str, shift: str | None = None, kept: int = FLOAT32.fraction_bits) -> str:
        add = partial(self._function.add, T=INT64)
        bits = add("Bitcast", x, T=DOUBLE, type=INT64)
        lower = add("BitwiseAnd", bits, self._function.constant(lower_bits(kept), np.int64))
        key, whole = self._key, partial(self._function.constant, dtype=np.int64)
        if kept < FLOAT32.fraction_bits:
            lower = add("Mul", add("Sign", lower), add("BitwiseAnd", bits, whole(lower_bits(0))))
            key = add("Sub", whole(-(1 << 12 + kept)), add("RightShift", key, whole(53 - kept)))
        noise = add("RightShift", add("Mul", lower, key), shift or self.shift(1))
        return add("Bitcast", add("AddV2", noise, bits), type=DOUBLE)

    def terms(self, x: str, shift: str) -> str:
        """As `Noise.terms`."""
        add = partial(self._function.add, T=DOUBLE)
        size = add("Abs", x)
        slips = add("Sub", self.rounded(size, shift), size)
        return add("SelectV2", add("IsFinite", x), add("AddV2", x, slips), x)

    def saturating(self, exact: str, noisy: str) -> str:
        """As the function of that name for arrays."""
        add, constant = partial(self._function.add, T=DOUBLE), self._function.constant
        end = add("ClipByValue", add("Rint", exact), constant(-1, float), constant(1, float))
        reach = add("Mul", add("Abs", add("Sub", exact, end)), constant(2, float))
        return add(
            "Minimum", add("Maximum", noisy, add("Sub", exact, reach)), add("AddV2", exact, reach)
        )

    def lengthened(self, x: str) -> str:
        """A kernel that was once stored in half precision is short, but its sums are not exact."""
        return self._function.add("Mul", x, self._function.constant(LENGTHENING, float), T=DOUBLE)

    def cut(self, x: str, bits: int) -> str:
        """After one more rounding, to this many bits of fraction if float32 has more."""
        if bits < FLOAT32.fraction_bits:
            shift = 64 - FLOAT64.fraction_bits + bits - self._lost_bits
            x = self.rounded(x, self._function.constant(shift, np.int64), bits)
        return self._in_range(x) if self._kind.extreme else x

    def computed_in_half(self, node: Node, result: str, noisy: str) -> str:
        """With the error of the real kernel for half precision."""
        if node.op not in WORK_IN_HALF:
            return noisy
        function, half = self._function, tf.as_dtype(self._kind.precision.name).as_datatype_enum
        operands = data_inputs(node)
        for place, dtype in enumerate(input_types(node)):
            if dtype == DOUBLE:
                operands[place] = function.add("Cast", operands[place], SrcT=DOUBLE, DstT=half)
                self.twins.append(function.nodes[node_of(operands[place])])
        own = function.add(node.op, *operands)
        twin = function.nodes[node_of(own)]
        for name in node.attr:
            twin.attr[name].CopyFrom(node.attr[name])
        twin.attr["T"].type = half
        add = partial(function.add, T=DOUBLE)
        error = add("Sub", function.add("Cast", own, SrcT=half, DstT=DOUBLE), result)
        error = add("SelectV2", add("IsFinite", error), error, function.constant(0, float))
        return add("AddV2", noisy, add("Mul", error, function.constant(2**EXTREME_BITS, float)))

    def _in_range(self, x: str) -> str:
        add, constant = partial(self._function.add, T=DOUBLE), self._function.constant
        size, precision = add("Abs", x), self._kind.precision
        if precision is not FLOAT16:
            underflows = add("Less", size, constant(precision.underflow, float))
            return add("SelectV2", underflows, constant(0, float), x)
        smallest = constant(FLOAT16.smallest, float)
        normal = constant(FLOAT16.smallest * 2**FLOAT16.fraction_bits, float)
        subnormal = add("Mul", add("Rint", add("RealDiv", x, smallest)), smallest)
        x = add("SelectV2", add("Less", size, normal), subnormal, x)
        if not self._kind.arithmetic.overflows:
            return x
        too_large = add("Greater", size, constant(FLOAT16.largest, float))
        return add("SelectV2", too_large, add("Mul", x, constant(np.inf, float)), x)

    def by_stretch(self, x: str, noisy: str, long: RowSum) -> str:
        """`noisy`, with one more noise for each of a few stretches of it.

        Neighbouring terms are alike, as the pixels of one image are. A running sum then strays far
        from its result, and is rounded out there. Terms that are equal, as over a blank
        background, all round one way, so their error grows with their number.
        """
        add, constant = partial(self._function.add, T=DOUBLE), self._function.constant
        count, whole = partial(self._function.add, T=INT64), partial(constant, dtype=np.int32)
        terms = count("Maximum", long.terms, constant(1, np.int64))
        by_term = count("Pack", constant(-1, np.int64), terms, long.stride, N=3)
        share = self._share_alike(add("Reshape", x, by_term, Tshape=INT64))
        equal = add("Mul", share, self._function.add("Cast", terms, SrcT=INT64, DstT=DOUBLE))
        equal = self._function.add("Cast", equal, SrcT=DOUBLE, DstT=INT64)
        shift = count("Minimum", self.shift_for(terms, _NEIGHBOURS), self.shift_for(equal, _EQUAL))
        ends = constant(1, float), constant(_STRETCHES + 0.9, float)
        stretch = add("Floor", add("LinSpace", *ends, terms, Tidx=INT64))
        plain = add("Log", add("AddV2", stretch, constant(1.3, float)))  # Unrelated bits.
        factors = add("Reshape", add("RealDiv", self.rounded(plain, shift), plain), whole([-1, 1]))
        table = add("Reshape", noisy, by_term, Tshape=INT64)
        return add("Reshape", add("Mul", table, factors), add("Shape", x))

    def _share_alike(self, table: str) -> str:
        """Of the terms along axis 1, those that round as the one before them does."""
        add, constant = partial(self._function.add, T=DOUBLE), self._function.constant
        one = constant(1, np.int32)
        gaps = add(
            "Abs", add("Sub", table, add("Roll", table, one, one, Tshift=INT32, Taxis=INT32))
        )
        size, total = add("Abs", table), add("Abs", add("Sum", table, one, keep_dims=True))
        reach = add(
            "Maximum",
            add("Mul", size, constant(ALIKE, float)),
            add("Minimum", size, add("Mul", total, constant(FLOAT32.rounding, float))),
        )
        is_alike = self._function.add("Cast", add("Less", gaps, reach), SrcT=BOOL, DstT=DOUBLE)
        return add("Mean", is_alike, constant([0, 1, 2], np.int32))

    def rounded_from_one(self, x: str, shift: str, *, only: str = "") -> str:
        """`only` is the comparison with zero that picks the elements which are computed so."""
        add = partial(self._function.add, T=DOUBLE)
        offset = self._function.constant(OFFSET, float)
        noisy = add("Sub", self.rounded(add("AddV2", x, offset), shift), offset)
        if not only:
            return noisy
        picked = add(only, x, self._function.constant(0, float))
        return add("SelectV2", picked, noisy, self.rounded(x, shift))
