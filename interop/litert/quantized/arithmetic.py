"""How far LiteRT's integer kernels may land from the exact result."""

from collections.abc import Callable, Mapping
from math import exp, log2

from interop.litert.quantized.operators import ON_LEVELS
from interop.litert.signature import Operator, Signature
from interop.numerics.precision import FLOAT32
from interop.port_files.quantized import Grid, Rounding

Slack = Callable[[tuple[int, ...]], float]

COARSE_IN_16_BITS = ("EXP", "LOG", "RSQRT", "GELU")
"""They interpolate between 513 points of their input's range, and can be hundreds of steps off."""

_SUM_ROUNDINGS = 4
_POSITIONS = 1 << 10
"""Within a pixel, for the built-in resize."""
_SMALLEST_POWER = exp(-10)
"""In the table of a 16-bit softmax."""
_TABLE_STEPS, _SERIES_STEPS = 2, 24
"""A 16-bit tanh or sigmoid rescales its input to the grid of a table, and interpolates. If that
input's scale is within 0.07% of a power of two, it takes it as one and sums a series instead."""


def rounding_of(operator: Operator, grids: Mapping[int, Grid]) -> Rounding:
    """Most rescale in fixed point. XNNPACK's changes of scale keep 8 bits of their factor."""
    if operator.kind in ("SOFTMAX", "LOG_SOFTMAX"):
        return "by table"
    if operator.kind == "QUANTIZE":
        return "twice" if operator.inputs[0] in grids else "once"
    return "once" if operator.kind in ON_LEVELS and operator.kind != "RESIZE_BILINEAR" else "twice"


def slack_of(signature: Signature, operator: Operator, grids: Mapping[int, Grid]) -> Slack | None:
    if not (operator.inputs and {operator.inputs[0], operator.outputs[0]} <= grids.keys()):
        return None
    before, after = grids[operator.inputs[0]], grids[operator.outputs[0]]
    span = float(before.step.max()) * (before.highest - before.lowest)
    step = float(after.step)
    if operator.kind == "MEAN":
        # One kernel rounds its input's zero point apart. Another adds in floats, which shows when
        # the mean is of centred values, and so has a range of next to nothing.
        return lambda _: step / 2 + _SUM_ROUNDINGS * FLOAT32.rounding * span
    if operator.kind == "RESIZE_BILINEAR":
        return lambda shape: span * _drift(signature, operator, shape)
    if signature.type_of(operator.inputs[0]) != "INT16":
        return None
    if operator.kind == "SOFTMAX":  # Each power adds its error to the sum.
        return lambda shape: shape[-1] * (_SMALLEST_POWER + step)
    if operator.kind in ("TANH", "LOGISTIC"):
        exponent = log2(before.step.max())
        is_power_of_two = abs(exponent - round(exponent)) < 1e-3
        return lambda _: step * (_SERIES_STEPS if is_power_of_two else _TABLE_STEPS)
    return None


def _drift(signature: Signature, operator: Operator, shape: tuple[int, ...]) -> float:
    """In pixels, over both axes. The stride between samples is rounded, and added up."""
    source, drift = signature.tensors[operator.inputs[0]], 0.0
    sizes = source.shape if source.shapeSignature is None else source.shapeSignature
    corners = int(getattr(operator.table.builtinOptions, "alignCorners", False))
    for size, samples in zip(sizes[1:3], shape[1:3], strict=True):
        stride = _POSITIONS * (size - corners) / max(samples - corners, 1)
        slip = abs(stride - round(stride)) if size > 0 else 0.5
        drift += (slip * samples + 0.5) / _POSITIONS  # The first lies at half a stride.
    return drift
