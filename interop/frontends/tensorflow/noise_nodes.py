"""The noise of `interop.numerics.noise`, in TensorFlow's operations."""

from functools import partial

import numpy as np
import tensorflow as tf

from interop.frontends.tensorflow.function import (
    Function,
    Node,
    data_inputs,
    input_types,
    node_of,
)
from interop.frontends.tensorflow.operators import WORK_IN_HALF
from interop.frontends.tensorflow.retype import DOUBLE
from interop.frontends.tensorflow.sums import (
    BOOL,
    INT32,
    INT64,
    RowSum,
)
from interop.numerics.noise import ALIKE, EXTREME_BITS, LENGTHENING, Noise, lower_bits
from interop.numerics.noise import NEAR_ONE as OFFSET
from interop.numerics.precision import FLOAT16, FLOAT32, FLOAT64

_ONE_ROUNDING = 64 - (FLOAT64.fraction_bits - FLOAT32.fraction_bits)
"""Shifting a 64-bit hash right by this leaves at most half a float32 unit in the last place."""

# What a sum of n terms costs, in roundings: the counts at which that doubles.
UNRELATED = tuple(8 * 4**power for power in range(12))
"""About √n / 2."""
IN_BLOCKS = UNRELATED[:4]
"""The same, for a library that adds up a thousand terms at most before it starts a new sum."""
_NEIGHBOURS = (2, 4, *UNRELATED)
"""About 2√n."""
_EQUAL = tuple(3 * 2**power / 2 for power in range(14))
"""About n, up to 16,384."""
_STRETCHES = 16


class NoiseNodes:
    """Each method adds nodes to the function, and gives the name of their result."""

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
        """Of the terms along axis 1, those that round alike: s² of neighbours do, for a share s."""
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
        return add("Sqrt", add("Mean", is_alike, constant([0, 1, 2], np.int32)))

    def rounded_from_one(self, x: str, shift: str, *, only: str = "") -> str:
        """`only` is the comparison with zero that picks the elements which are computed so."""
        add = partial(self._function.add, T=DOUBLE)
        offset = self._function.constant(OFFSET, float)
        noisy = add("Sub", self.rounded(add("AddV2", x, offset), shift), offset)
        if not only:
            return noisy
        picked = add(only, x, self._function.constant(0, float))
        return add("SelectV2", picked, noisy, self.rounded(x, shift))
