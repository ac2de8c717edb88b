"""How far rounding can move each output of a network, whatever order a runtime sums in.

A unit adds n terms. No partial sum exceeds P, the larger of its positive and its negative total,
so each addition errs by at most u·P, where u = 2^-24. Taken as independent and uniform, those
errors have σ <= u·P·sqrt(n / 3). The limit is SIGMAS times that, and is carried through the later
layers as the larger of two sums: that of independent errors, the root of the sum of squares, and
that of errors which all have one sign, as those of units with equal weights do.

The worst-case bound n·u·P would be multiplied by sum|w| in every layer. It passes float16 weights
as float32 in a network of any width.
"""

import numpy as np

from interop.arrays import Array
from interop.export.activations import Activation
from interop.export.network import Dense, Network
from interop.numerics.precision import FLOAT32
from interop.numerics.rounding import ROUNDING

SIGMAS = 6
POLYNOMIAL_ROUNDINGS = 8
"""The error allowed to a runtime's tanh, exp or log, in roundings of max(1, |result|)."""

HALF_ROUNDING = 2.0**-11
HALF_SMALLEST = 2.0**-14
HALF_MARGIN = 3
"""Times the most that float16 weights can move one unit, since units add up as independent."""


def limits(network: Network, inputs: Array, *, half_weights: bool = False) -> Array:
    """For each row and output, the largest difference from the exact value that is rounding."""
    x = inputs.astype(np.float64)
    limit = np.zeros_like(x)
    with np.errstate(all="ignore"):
        for layer in network.layers:
            x, limit = _through_sum(layer, x, limit, half_weights)
            for activation in layer.activations:
                x, limit = _through_activation(activation, x, limit)
    return limit


def _through_sum(layer: Dense, x: Array, limit: Array, half_weights: bool) -> tuple[Array, Array]:
    kernel = layer.kernel.astype(np.float64)
    z = x @ kernel + layer.bias
    largest_sum = (np.abs(x) @ np.abs(kernel) + np.abs(layer.bias) + np.abs(z)) / 2
    additions = len(kernel) + 2  # One for the bias, and the products together round like two.
    own = SIGMAS * ROUNDING * np.sqrt(additions / 3) * largest_sum + FLOAT32.smallest
    if half_weights:
        spacing = HALF_ROUNDING * np.maximum(np.abs(kernel), HALF_SMALLEST)
        own += HALF_MARGIN * np.abs(x) @ spacing
    carried = np.maximum(np.sqrt(limit**2 @ kernel**2), np.abs(limit @ kernel))
    return z, np.hypot(own, carried)


def _through_activation(activation: Activation, z: Array, limit: Array) -> tuple[Array, Array]:
    y = activation(z)
    if activation.name == "softmax":
        # The log-odds of a class move by at most its own limit and the largest of the others'.
        shift = np.minimum(limit + limit.max(axis=1, keepdims=True), 700)
        rest = 1 - y + 2.0**-52
        moved = np.minimum(y * rest * np.expm1(shift), 1)
        moved += y * SIGMAS * ROUNDING * np.sqrt(z.shape[1] / 3)
    else:
        moved = np.maximum(np.abs(activation(z + limit) - y), np.abs(activation(z - limit) - y))
    if activation.kind.approximated:
        size = np.maximum(np.abs(y), max(1, abs(activation.alpha)))
        return y, moved + POLYNOMIAL_ROUNDINGS * ROUNDING * size
    return y, moved + 2 * ROUNDING * np.abs(y) * activation.takes_alpha
