"""What else an attention may round when its keys and values are in half precision."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.graph.graph import Node
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.noise import Noise
from interop.numerics.precision import Precision

Product = Callable[[Node, Precision], Node]
"""From one of the reference's products to the port's."""


class Kernel(NamedTuple):
    scores: Product
    results: Product
    summary: str
    """`{0}` stands for the precision."""


def held_in(precision: Precision, tensor: str) -> Node:
    def compute(inputs: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
        return [_rounding(precision, noise).stored(inputs[0])]

    return Node((tensor,), (tensor,), compute)


def _rounding(precision: Precision, noise: Noise | None) -> Noise:
    """A port's own errors send some numbers the other way, so a rerun does not round alike."""
    arithmetic = Arithmetic(precision)
    return replace(noise, arithmetic=arithmetic) if noise else Noise(0, arithmetic, to_nearest=True)


def _in_float32(product: Node, precision: Precision) -> Node:
    return product


def _with_both_factors_rounded(product: Node, precision: Precision) -> Node:
    """As in llama.cpp, where a product converts one factor to the type of the other."""

    def compute(inputs: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
        *added, first, cached = inputs
        return product.compute([*added, _rounding(precision, noise).stored(first), cached], noise)

    return replace(product, compute=compute)


def _with_a_running_sum(product: Node, precision: Precision) -> Node:
    """As in llama.cpp's flash attention on a CPU, whose sum is rounded after each key.

    It weights a value by its probability over the largest so far, and rescales at each new largest.
    """

    def compute(inputs: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
        probabilities, values = inputs
        if values.shape[:-1] != (*probabilities.shape[:-2], probabilities.shape[-1]):
            return product.compute(inputs, noise)  # It is no plain product of matrices.
        stored = _rounding(precision, noise).stored
        total = np.zeros((*probabilities.shape[:-1], values.shape[-1]))
        largest = np.full((*probabilities.shape[:-1], 1), np.finfo(float).tiny)
        for key in range(values.shape[-2]):
            probability, value = probabilities[..., [key]], values[..., [key], :]
            before, largest = largest, np.maximum(largest, probability)
            total = np.where(largest > before, stored(total * (before / largest)), total)
            total = np.where(probability > 0, stored(total + probability / largest * value), total)
        return [noise.stored(total * largest) if noise else total * largest]

    return replace(product, compute=compute)


def _from_position(start: int, later: Product) -> Product:
    """The queries before `start` are multiplied in float32."""

    def of(product: Node, precision: Precision) -> Node:
        def compute(inputs: Sequence[Array], noise: Noise | None) -> Sequence[Array]:
            (result,) = later(product, precision).compute(inputs, noise)
            is_early = np.arange(result.shape[-2])[:, np.newaxis] < start
            return [np.where(is_early, product.compute(inputs, noise)[0], result)]

        return replace(product, compute=compute)

    return of


_CACHE = "the port holds its keys and values in {0}, and the reference in float32"
_ADVICE = "use a float32 cache for the check"


def kernels(prompt: int | None) -> Iterator[Kernel]:
    """`prompt` counts the tokens of the first call, if others continue it."""
    yield Kernel(_in_float32, _in_float32, f"{_CACHE}; {_ADVICE}")
    summary = f"{_CACHE}. It rounds the queries and probabilities to match; {_ADVICE}"
    yield Kernel(_with_both_factors_rounded, _with_both_factors_rounded, summary)
    flash = _with_both_factors_rounded, _with_a_running_sum
    summary = (
        f"{_CACHE}. It rounds the queries and its running sums to match; {_ADVICE}, and turn "
        "flash attention off"
    )
    yield Kernel(*flash, summary)
    if prompt:  # llama.cpp takes a long one in tiles, which it widens to float32.
        scores, results = (_from_position(prompt, product) for product in flash)
        yield Kernel(scores, results, summary)
