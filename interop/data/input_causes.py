"""Explains rows that are not in the data by how the port reads an image, or leaves an input out."""

from math import prod

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause
from interop.data.rows import Rows
from interop.matching.images import Misreading, channel_axis, misreadings

_NUMBERS_AT_ONCE = 1 << 22
_SAME = 1e-4
"""As a share of an input's range."""


def explain_inputs(data: Rows, rows: Array) -> Cause | None:
    """`rows` are a few that the port fed, and that are not in the data."""
    inputs = [part for part in data.parts if part.is_input]
    for part in inputs:
        name, shape, columns = part.name.removeprefix("x/"), part.values.shape[1:], part.columns
        own, theirs = data.inputs[:, columns], rows[:, columns]
        if len(inputs) > 1 and np.ptp(theirs) == 0 and _rest_is_there(data, rows, columns):
            summary = f"the port feeds {theirs.flat[0]:g}s for the input {name!r}; feed the data's"
            return Cause("input-missing", summary)
        unmoved = Misreading("", "", np.arange(prod(shape)))
        for reading in (unmoved, *misreadings(shape)) if len(shape) > 1 else ():
            fitted = _scale_and_shift(own, theirs[:, np.argsort(reading.order)], shape)
            if fitted is not None:
                if cause := _cause(reading, *fitted, float(np.ptp(own))):
                    return cause
                break
    return None


def _rest_is_there(data: Rows, rows: Array, columns: slice) -> bool:
    others = np.ones(rows.shape[1], bool)
    others[columns] = False
    return all(
        any(data.allowance.accepts(chunk, row)[:, others].all(1).any() for chunk in data.chunks())
        for row in rows
    )


def _scale_and_shift(
    data: Array, rows: Array, shape: tuple[int, ...]
) -> tuple[Array, Array] | None:
    """For each channel, if that is all that tells the rows from some of the data's."""
    axis = channel_axis(shape)

    def planes(values: Array) -> Array:
        images = values.reshape(-1, *shape).astype(float)
        images = images[:, np.newaxis] if axis is None else np.moveaxis(images, 1 + axis, 1)
        return images.reshape(*images.shape[:2], -1)

    def standardized(values: Array) -> Array:
        centred = planes(values) - planes(values).mean(2, keepdims=True)
        sizes = np.linalg.norm(centred, axis=2, keepdims=True)
        return np.nan_to_num(centred / sizes).reshape(len(values), -1)

    wanted, stride = standardized(rows), max(1, _NUMBERS_AT_ONCE // data.shape[1])
    likeness = [
        standardized(data[start : start + stride]) @ wanted.T
        for start in range(0, len(data), stride)
    ]
    x, y = planes(data[np.vstack(likeness).argmax(0)]), planes(rows)
    x_mean, y_mean = x.mean((0, 2), keepdims=True), y.mean((0, 2), keepdims=True)
    scale = ((x - x_mean) * (y - y_mean)).sum((0, 2), keepdims=True)
    scale /= ((x - x_mean) ** 2).sum((0, 2), keepdims=True)
    shift = y_mean - scale * x_mean
    # Two numbers can be fitted to any two, so there must be many more.
    fits = x[:, 0].size >= 16 and np.abs(scale * x + shift - y).max() < _SAME * np.ptp(y)
    return (scale.ravel(), shift.ravel()) if fits else None


def _cause(reading: Misreading, scale: Array, shift: Array, size: float) -> Cause | None:
    shift = np.where(np.abs(shift) < _SAME * size * np.abs(scale), 0, shift)
    uniform = np.allclose(scale, scale[0], _SAME) and np.allclose(shift, shift[0], 10 * _SAME)
    plain = uniform and np.allclose(scale, 1, _SAME) and not shift.any()

    def numbers(values: Array) -> str:
        by_channel = ", ".join(f"{number + 0:.4g}" for number in values)
        return f"{values[0]:.4g}" if uniform else f"({by_channel})"

    if np.abs(scale).mean() >= 1 and shift.mean() > 0:
        scaling = f"leaves out the reference's (x − {numbers(shift)}) / {numbers(scale)}"
    else:
        mean, deviation = numbers(-shift / scale), numbers(1 / scale)
        scaling = f"feeds (x − {mean}) / {deviation} for the reference's x"
    if reading.id:
        return Cause(reading.id, reading.summary + ("" if plain else f". It also {scaling}"))
    # One scale and shift for all is `data-scaled`.
    return None if uniform else Cause("data-normalized", f"the port {scaling}, channel by channel")
