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
from interop.frontends.tensorflow.retype import DOUBLE, SINGLE
from interop.frontends.tensorflow.sums import INT32, INT64
from interop.numerics.noise import EXTREME_BITS, LENGTHENING, TYING, Noise, lower_bits
from interop.numerics.noise import NEAR_ONE as OFFSET
from interop.numerics.precision import FLOAT16, FLOAT32, FLOAT64

_ONE_ROUNDING = 64 - (FLOAT64.fraction_bits - FLOAT32.fraction_bits)
"""Shifting a 64-bit hash right by this leaves at most half a float32 unit in the last place."""

# What a sum of n terms costs, in roundings: the counts at which that doubles.
_ONE_BY_ONE = tuple(8 * 4**power for power in range(12))
"""About √n / 2."""
_IN_BLOCKS = _ONE_BY_ONE[:4]
"""The same, for a library that adds up a thousand terms at most before it starts a new sum."""


class NoiseNodes:
    """Each method adds nodes to the function, and gives the name of their result.

    They use `Select`, since `SelectV2` takes at most eight axes, and an upsampling has ten.
    """

    def __init__(self, function: Function, key_tensor: str, kind: Noise) -> None:
        self._function, self._key, self._kind = function, key_tensor, kind
        self.twins: list[Node] = []
        """Its own nodes that read a tensor of the function, and so must get that one's noise."""
        self._lost_bits = EXTREME_BITS if kind.extreme else 0
        self._shifts: dict[str, str] = {}

    def shift(self, roundings: int) -> str:
        lost = roundings.bit_length() - 1 + self._lost_bits
        return self._function.constant(_ONE_ROUNDING - lost, np.int64)

    def shift_for(self, terms: str) -> str:
        """For a sum whose terms this tensor counts."""
        if terms not in self._shifts:
            add, in_blocks = self._function.add, self._kind.arithmetic.summation == "in blocks"
            doublings = _IN_BLOCKS if in_blocks else _ONE_BY_ONE
            level = add("Bucketize", terms, T=INT64, boundaries=doublings)
            level = add("Cast", level, SrcT=INT32, DstT=INT64)
            self._shifts[terms] = add("Sub", self.shift(1), level, T=INT64)
        return self._shifts[terms]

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
        return add("Select", add("IsFinite", x), add("AddV2", x, slips), x)

    def less_the_largest(self, x: str) -> str:
        """As `Noise.less_the_largest`."""
        add, cast = partial(self._function.add, T=DOUBLE), partial(self._function.add, "Cast")
        held = cast(cast(x, SrcT=DOUBLE, DstT=SINGLE), SrcT=SINGLE, DstT=DOUBLE)
        x = add("Select", add("Greater", x, self._function.constant(TYING, float)), held, x)
        largest = add("Max", x, self._function.constant(-1, np.int32), keep_dims=True)
        return self.rounded(self.lengthened(add("Sub", x, largest)), self.shift(2))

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

    def lengthened_apart(self, x: str) -> str:
        """Inputs such as pixels are short and often equal. Each term of their sum rounds anew."""
        add, constant = partial(self._function.add, T=DOUBLE), self._function.constant
        last = add("Sub", add("Rank", x), constant([1], np.int32), T=INT32)
        length = self._function.add("Gather", add("Shape", x), last, Tparams=INT32, Tindices=INT32)
        ones = add("Fill", length, constant(1.0, float))
        places = add("Cumsum", ones, constant(0, np.int32), Tidx=INT32)
        shares = add("Mul", add("Sin", places), constant(LENGTHENING - 1, float))
        return add("Mul", x, add("AddV2", shares, constant(1.0, float)))

    def cut(self, x: str, bits: int) -> str:
        """After one more rounding, to this many bits of fraction if float32 has more."""
        if bits < FLOAT32.fraction_bits and self._kind.to_nearest:
            x = self._nearest(x, bits)
        elif bits < FLOAT32.fraction_bits:
            shift = 64 - FLOAT64.fraction_bits + bits - self._lost_bits
            x = self.rounded(x, self._function.constant(shift, np.int64), bits)
        return self._in_range(x) if self._kind.has_range else x

    def _nearest(self, x: str, bits: int) -> str:
        """Veltkamp's splitting."""
        add = partial(self._function.add, T=DOUBLE)
        spread = self._function.constant(2.0 ** (FLOAT64.fraction_bits - bits) + 1, float)
        high = add("Mul", x, spread)
        return add("Select", add("IsFinite", high), add("Sub", high, add("Sub", high, x)), x)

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
        error = add("Select", add("IsFinite", error), error, add("ZerosLike", error))
        return add("AddV2", noisy, add("Mul", error, function.constant(2**EXTREME_BITS, float)))

    def _in_range(self, x: str) -> str:
        add, constant = partial(self._function.add, T=DOUBLE), self._function.constant
        size, precision = add("Abs", x), self._kind.precision
        if precision is not FLOAT16:
            underflows = add("Less", size, constant(precision.underflow, float))
            return add("Select", underflows, add("ZerosLike", x), x)
        smallest = constant(FLOAT16.smallest, float)
        normal = constant(FLOAT16.smallest * 2**FLOAT16.fraction_bits, float)
        subnormal = add("Mul", add("Rint", add("RealDiv", x, smallest)), smallest)
        x = add("Select", add("Less", size, normal), subnormal, x)
        if not self._kind.arithmetic.overflows:
            return x
        too_large = add("Greater", size, constant(FLOAT16.largest, float))
        return add("Select", too_large, add("Mul", x, constant(np.inf, float)), x)

    def rounded_from_one(self, x: str, shift: str, *, only: str = "") -> str:
        """`only` is the comparison with zero that picks the elements which are computed so."""
        add = partial(self._function.add, T=DOUBLE)
        offset = self._function.constant(OFFSET, float)
        noisy = add("Sub", self.rounded(add("AddV2", x, offset), shift), offset)
        if not only:
            return noisy
        picked = add(only, x, self._function.constant(0, float))
        return add("Select", picked, noisy, self.rounded(x, shift))
