"""Lays what a port recorded over the reference's array."""

import numpy as np

from interop.base.arrays import Array, Tensors


def is_mask(values: Array) -> bool:
    return (
        values.dtype.kind in "biu"
        and np.squeeze(values).ndim == 1
        and np.isin(values, (0, 1)).all().item()
    )


def heard_length(values: Array) -> int:
    """How many frames or samples come before those that are all like the last."""
    differs = (values != values[-1:]).any(axis=tuple(range(1, values.ndim)))
    return len(np.trim_zeros(differs, "b"))


def true_views(actual: Array, expected: Array) -> list[Array]:
    """The readings that are no fault. Neither array has an axis of 1."""
    if actual.ndim == 1 and actual.size == expected.size:
        return [actual.reshape(expected.shape)]
    views = [actual, actual.T] if actual.ndim == 2 else [actual]
    return [view for view in views if view.shape == expected.shape]


def scrambled_view(actual: Array, expected: Array) -> Array | None:
    """If its elements are in the order of the other layout than its shape says."""
    if expected.ndim != 2 or actual.size != expected.size:
        return None
    if actual.shape == expected.shape[::-1]:
        return actual.reshape(expected.shape)
    return actual.reshape(expected.shape[::-1]).T


def spectrogram_views(actual: Array, bands: int, is_time_last: bool) -> list[tuple[Array, bool]]:
    """Its readings as (frames, bands), whatever its size, each with whether that is scrambled."""
    if actual.ndim == 1 and actual.size % bands == 0:
        actual = actual.reshape((bands, -1) if is_time_last else (-1, bands))
    if actual.ndim != 2:
        return []
    flat, other_shape = actual.ravel(), actual.shape[::-1]
    time_first = actual, flat.reshape(other_shape).T
    time_last = actual.T, flat.reshape(other_shape)
    layouts = [time_last, time_first] if is_time_last else [time_first, time_last]
    layouts = [pair for pair in layouts if pair[0].shape[1] == bands] or layouts
    return [*((view, False) for view, _ in layouts), (layouts[0][1], True)]


def with_reference_padding(actual: Array, expected: Array, masks: Tensors) -> Array:
    """A waveform may be padded to another length, if the masks of both sides hide that."""
    if actual.ndim != 1 or expected.ndim != 1 or actual.shape == expected.shape:
        return actual
    for mask in masks.values():
        if mask.size == actual.size:
            heard = len(np.trim_zeros(mask.ravel(), "b"))
            return np.concatenate([actual[:heard], expected[heard:]])
    return actual
