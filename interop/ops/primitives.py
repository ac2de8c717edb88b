"""The operators that frameworks share, and how a port rounds each. A frontend only renames them."""

from collections.abc import Callable, Sequence
from functools import partial
from math import sqrt
from typing import Literal, NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.graph.graph import Form
from interop.numerics.long_sums import (
    loop_roundings,
    loop_slips,
    product_roundings,
    running_sum_slips,
    with_partial_sums,
)
from interop.numerics.noise import LENGTHENING, Compute, Noise

Function = Callable[..., Sequence[Array]]
"""From an operator's inputs to its outputs, exactly."""
Window = Callable[..., int]
"""From the inputs of a convolution or a pool to the number of terms in each of its sums."""

Rounding = Literal[
    "exact",
    "arithmetic",
    "function",
    "near one",
    "elu",
    "gate",
    "cancelling gate",
    "sum",
    "mean",
    "running sum",
    "product",
    "convolution",
    "compound",
]
"""How an operator rounds.

`exact` moves or chooses numbers. A `function` such as exp is good to a few roundings. One that is
`near one`, such as tanh, may pass through a number near 1. An `elu` does so only below zero.
A `gate` multiplies its input by such a function, as ax + b|x| does for a leaky ReLU, and a
`cancelling gate` by one that always passes through 1, as 1 + erf does.
A `sum` adds up its first input. A `mean` may be a running one, which
rounds even whole numbers. The first two inputs of a `product` or `convolution` are its factors.
A `compound` one, such as a normalization, is a few steps and a sum, whose terms may cancel.
"""

FUNCTION_ROUNDINGS = 4


class Primitive(NamedTuple):
    rounding: Rounding
    form: Form = "other"
    jumps: bool = False
    """Whether a rounding of its input can move its output by a whole step."""


EXACT = Primitive("exact")

_ROWS = {
    "abs clip identity maximum minimum neg relu relu6": Primitive("exact", "pointwise"),
    "ceil floor round sign threshold trunc": Primitive("exact", "pointwise", jumps=True),
    "equal notequal greater greaterequal less lessequal": Primitive("exact", "pointwise", True),
    "argmax argmin topk": Primitive("exact", jumps=True),
    "where": Primitive("exact", "select"),
    "add sub": Primitive("arithmetic", "add"),
    "mul div": Primitive("arithmetic", "multiply"),
    "reciprocal sqrt square": Primitive("arithmetic", "pointwise"),
    "floordiv mod shrink": Primitive("arithmetic", "pointwise", jumps=True),
    "exp log pow rsqrt softsign": Primitive("function", "pointwise"),
    "cos sin tan cosh sinh acos asin atan acosh asinh atanh": Primitive("function", "pointwise"),
    "erf erfc expm1 log1p tanh": Primitive("near one", "pointwise"),
    "hardsigmoid logsigmoid sigmoid softplus": Primitive("near one", "pointwise"),
    "celu elu selu": Primitive("elu", "pointwise"),
    "leakyrelu mish prelu silu": Primitive("gate", "pointwise"),
    "gelu hardswish": Primitive("cancelling gate", "pointwise"),
    "sum": Primitive("sum", "reduction"),
    "mean": Primitive("mean", "reduction"),
    "softmax": Primitive("function", "softmax"),
    "cumsum": Primitive("running sum"),
    "matmul": Primitive("product", "product"),
    "conv": Primitive("convolution"),
}
_TABLE = {name: row for names, row in _ROWS.items() for name in names.split()}


def vocabulary(
    synonyms: dict[str, str], own: dict[Primitive, str]
) -> Callable[[str], Primitive | None]:
    """Looks up a framework's operators. Case and underscores do not count in a shared name.

    `synonyms` has the framework's other names for shared ones, and `own` those that only it has.
    """
    table = {name: _TABLE[shared] for shared, names in synonyms.items() for name in names.split()}
    table |= {name: row for row, names in own.items() for name in names.split()}
    return lambda name: table.get(name) or _TABLE.get(name.lower().replace("_", ""))


def rounding_as(rounding: Rounding, function: Function, window: Window | None = None) -> Compute:
    return partial(_compute, rounding, function, window)


def _compute(
    rounding: Rounding,
    function: Function,
    window: Window | None,
    inputs: Sequence[Array],
    noise: Noise | None,
) -> Sequence[Array]:
    if noise is None or rounding == "exact":
        return function(*inputs)
    terms = window(*inputs) if window else None
    match rounding:
        case "sum":
            return _sum(function, inputs, noise, terms)
        case "mean":
            return [noise.in_float32.worked_on(y, 2) for y in _sum(function, inputs, noise)]
        case "running sum":
            return _running_sum(function, inputs, noise)
        case "product" | "convolution":
            return _product(function, inputs, noise, terms)
        case "compound":
            return _compound(function, inputs, noise)
    return [pointwise_result(rounding, y, inputs[0], noise) for y in function(*inputs)]


def pointwise_result(rounding: Rounding, y: Array, x: Array, noise: Noise) -> Array:
    """`y` as a port may compute it from `x`."""
    match rounding:
        case "near one":
            return noise.near_one(y)
        case "elu":
            return noise.after_elu(y)
        case "gate" | "cancelling gate":
            return noise.stored(noise.gated(y, x, cancels=rounding != "gate"), 2)
    return noise.stored(y, 1 if rounding == "arithmetic" else FUNCTION_ROUNDINGS)


def _sum(
    function: Function, inputs: Sequence[Array], noise: Noise, window: int | None = None
) -> list[Array]:
    x, *settings = inputs
    results = function(noise.terms(x, FUNCTION_ROUNDINGS), *settings)
    terms = window or x.size / max(results[0].size, 1)
    if noise.arithmetic.has_inner_loops and x.dtype == np.float64 and results[0].ndim == x.ndim:
        # One that keeps its axes is part of a normalization or a softmax that is spelled out.
        axes = [axis for axis, size in enumerate(results[0].shape) if size == 1]
        if (slips := loop_slips(noise, x, axes)).any():
            shares = np.nan_to_num(slips / np.abs(x).sum(tuple(axes), keepdims=True))
            results = function(noise.terms(x, FUNCTION_ROUNDINGS) + np.abs(x) * shares, *settings)
    return [noise.stored(y, max(FUNCTION_ROUNDINGS, loop_roundings(terms))) for y in results]


def _running_sum(function: Function, inputs: Sequence[Array], noise: Noise) -> list[Array]:
    (x, *settings), [sums] = inputs, _sum(function, inputs, noise)
    if x.dtype != np.float64:
        return [sums]
    return [sums + function(running_sum_slips(noise, x, sums), *settings)[0]]


def _product(
    function: Function, inputs: Sequence[Array], noise: Noise, window: int | None
) -> list[Array]:
    first, second, *others = inputs
    # Of two matrices, any axis that they share may be the one summed.
    terms = window or max(set(first.shape[-3:]) & set(second.shape[-3:]), default=first.size)
    axes = (axis for axis, size in enumerate(second.shape) if window or size == terms)
    roundings = product_roundings(noise, terms, second, axes)
    # A sum's error follows the size of its terms, however they cancel. A bias is one of them.
    biases = (noise.stored(bias, 2) for bias in others)
    second = with_partial_sums(noise, second, terms)
    results = function(*noise.factors(first, second, roundings), *biases)
    return [noise.stored(y, roundings) for y in results]


def _compound(function: Function, inputs: Sequence[Array], noise: Noise) -> list[Array]:
    x, *others = inputs
    if x.dtype == np.float64:  # Equal numbers must not round alike: their mean may differ.
        x = x * (1 + (LENGTHENING - 1) * np.arange(1, x.size + 1).reshape(x.shape) / x.size)
    results = function(*(noise.stored(operand, 4) for operand in (x, *others)))
    return [noise.stored(y, 4 + sqrt(max(x.shape, default=1)) / 4) for y in results]
