"""Whether a port's weights are the model's, stored in fewer bits."""

from collections.abc import Callable, Iterator

import ml_dtypes
import numpy as np

from interop.base.arrays import Array, Tensors

_LEAST_VALUES = 8
"""Fewer can lie on a grid by chance."""
_SLACK = 1e-3
"""In steps of a grid. Float32 puts a level this near its place."""
_HALF_FORMS: list[tuple[str, Callable[[Array], Array]]] = [
    ("float16", lambda values: values.astype(np.float16)),
    ("bfloat16", lambda values: values.astype(ml_dtypes.bfloat16).astype(float)),
    ("bfloat16", lambda values: (values.view(np.uint32) & 0xFFFF0000).view(np.float32)),  # Cut off.
]


def rounded_form(port: Tensors, model: Tensors) -> str | None:
    """How all of these tensors were rounded, as a phrase, or None if any has other values."""
    pairs = [
        (theirs.astype(float), model[name].astype(np.float32)) for name, theirs in port.items()
    ]
    with np.errstate(all="ignore"):
        for name, stored in _HALF_FORMS:
            if all(np.array_equal(theirs, stored(own)) for theirs, own in pairs):
                return f"rounded to {name}"
        on_grid = [
            theirs.size >= _LEAST_VALUES and _is_quantized(theirs, own) for theirs, own in pairs
        ]
        # Beside 8-bit kernels, a bias has a finer grid of its own.
        if any(on_grid) and all(
            found
            or ((theirs.ndim < 2 or theirs.size < _LEAST_VALUES) and _within_a_step(theirs, own))
            for found, (theirs, own) in zip(on_grid, pairs, strict=True)
        ):
            return "quantized to 8 bits"
    return None


def _within_a_step(port: Array, model: Array) -> bool:
    return bool(np.abs(port - model).max() <= np.abs(model).max() / 126)


def _is_quantized(port: Array, model: Array) -> bool:
    """On one grid for the tensor, or one for each channel, and within a step of the model's."""
    if not np.abs(port - model).max() <= np.abs(model).max() / 32:
        return False
    every = range(port.ndim)
    channels = [[other for other in every if other != axis] for axis in every if port.ndim > 1]
    if port.ndim > 2:  # A depthwise kernel's lie along two axes.
        channels.append([*every[:-2]])
    for axes in map(tuple, [every, *channels]):
        for step in _steps(port, model.astype(float), axes):
            step = np.where(step > 0, step, np.inf)
            levels = (port - port.min(axes, keepdims=True)) / step
            reach = np.where(np.isfinite(step), step * (1 + _SLACK), 0)
            if (
                np.abs(levels - levels.round()).max() <= _SLACK
                and 1 < levels.max() < 256
                and (np.abs(port - model) <= reach).all()
            ):
                return True
    return False


def _steps(port: Array, model: Array, axes: tuple[int, ...]) -> Iterator[Array]:
    """The scales that the usual schemes choose, and the one that the port's values show."""
    low, high = model.min(axes, keepdims=True), model.max(axes, keepdims=True)
    yield from (np.maximum(high, -low) / levels for levels in (127, 127.5, 128))
    for span in (high - low, np.maximum(high, 0) - np.minimum(low, 0)):
        yield from (span / levels for levels in (255, 254))
    if len(axes) == port.ndim and _LEAST_VALUES <= len(levels := np.unique(port)) <= 256:
        span = levels[-1] - levels[0]
        yield span / np.round(span / np.diff(levels).min())
