"""Whether the runtime's integer kernels compute what the file says, each from its own inputs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array, Arrays, Tensors
from interop.base.verdict import Mismatch
from interop.numerics.measured import distances
from interop.port_files.quantized import Constant, FloatCopy, QuantizedFile, Rounding, Site
from interop.quantized.errors import is_live
from interop.quantized.weights.arrangements import by_channel

STEPS: dict[Rounding, float] = {"once": 0.5, "twice": 1.0, "by table": 2.0}
"""How far a right kernel may land from the exact result, in steps of that.

One that rescales in fixed point rounds after its multiplication, and again after its shift. A
softmax also rounds each power in its table, and their sum.
"""

_FLOAT_ROUNDING = 2.0**-15
"""Of a tensor's largest element. Both sides add up in float32, in orders of their own, and a plain
loop over 10,000 terms stays within this."""
_LEVELS_OF_AN_INPUT = 127
"""Up to its largest magnitude, in the coarsest of the dynamic schemes."""
_DEVIATIONS = 7
_LARGEST_LEVEL = 2.0**31 - 2.0**16
"""With room for a zero point."""


class KernelResult(NamedTuple):
    site: Site | None
    """None for the float operators between the last sites and an output."""
    way: str
    share: float
    """The largest error, as a share of its bound."""
    mismatch: Mismatch | None
    output: str = ""


def judge_kernels(
    file: QuantizedFile, dequantized: FloatCopy, inputs: Arrays, way: str
) -> tuple[list[KernelResult], Tensors]:
    """`dequantized` has the file's own weights. With the outputs of that way to run it."""
    actual, outputs = file.site_values(inputs, way)
    rounded_inputs = (site.rounded_input.record for site in file.sites if site.rounded_input)
    exact, exact_outputs = dequantized.results(inputs, {*actual, *rounded_inputs}, held=actual)
    constants = {constant.name: constant for constant in file.constants}
    results = []
    for site in (own for own in file.sites if own.name in actual):
        expected = exact[site.name]
        bound = _float_rounding(expected)
        if site.grid:
            # A kernel may hold the level in 32 bits before it clips. The range is then at fault.
            overflows = np.abs(expected) >= _LARGEST_LEVEL * site.grid.step
            expected = np.where(overflows, actual[site.name], np.clip(expected, *site.grid.ends))
            bound = _float_rounding(expected) + STEPS[site.rounding] * site.grid.step
        if site.slack:
            bound = bound + site.slack(expected.shape)
        if site.rounded_input:
            record, kernel = site.rounded_input
            x = actual.get(record, exact[record])
            bound = bound + _input_rounding(x, constants[kernel], site.channel_axis, expected.ndim)
        results.append(KernelResult(site, way, *_compared(actual[site.name], expected, bound)))
    results += _after_the_sites(outputs, exact_outputs, way)
    return results, outputs


def _after_the_sites(actual: Tensors, exact: Tensors, way: str) -> Iterator[KernelResult]:
    for name, expected in exact.items():
        if expected.dtype.kind == "f" and expected.shape == actual[name].shape:
            compared = _compared(actual[name], expected, _float_rounding(expected))
            yield KernelResult(None, way, *compared, output=name)


def _float_rounding(values: Array) -> Array:
    largest = max(values.max(initial=0), -values.min(initial=0))
    if largest < 1e3:
        return np.array(_FLOAT_ROUNDING * largest + np.finfo(np.float32).tiny)
    # A mask rounds too, and says nothing of the scores beside it.
    live = np.abs(values[is_live(values)]).max(initial=0)
    return _FLOAT_ROUNDING * np.maximum(np.abs(values), live)


def _input_rounding(x: Array, kernel: Constant, axis: int, rank: int) -> Array:
    """Each input is off by up to half a step. Equal ones, as in a blank image, are off alike."""
    assert kernel.channel_axis is not None
    step = np.abs(x).max(initial=0) / _LEVELS_OF_AN_INPUT
    rows = by_channel(kernel.values, kernel.channel_axis)
    at_random = _DEVIATIONS * np.linalg.norm(rows, axis=1) / np.sqrt(12)
    reach = np.minimum(at_random + np.abs(rows.sum(1)) / 2, np.abs(rows).sum(1) / 2)
    return step * reach.reshape(-1, *[1] * (rank - 1 - axis % rank))


def _compared(actual: Array, expected: Array, bound: Array) -> tuple[float, Mismatch | None]:
    shares = np.abs(actual - expected) / bound.astype(np.float32)
    if not shares.max(initial=0) <= 1:
        shares = np.nan_to_num(distances(actual, expected) / bound, posinf=np.inf)
    share = float(shares.max(initial=0))
    if share <= 1:
        return share, None
    return share, Mismatch.at_worst(shares, expected, actual, np.broadcast_to(bound, shares.shape))
