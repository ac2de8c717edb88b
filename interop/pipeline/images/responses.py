"""How the reference's values move when a source does. It needs no recipe."""

import numpy as np

from interop.base.arrays import Array
from interop.pipeline.images import jpeg
from interop.pipeline.images.levels import per_channel
from interop.pipeline.images.pictures import Picture, Reading
from interop.pipeline.images.reference import Reference

_NUDGE = 2
_NOISE = 8
"""Both in levels."""
_DITHERS = 4
"""Restoring the contrast doubles each rounding, and a mean of so many halves it again."""


def steps(reference: Reference, picture: Picture, planes: Array) -> Array:
    """How far one level of the source moves each of the values that it gave for it."""
    if levels := reference.levels_for(planes):
        return levels.steps
    source = _source(picture)
    # A reference that standardizes each image does not see a change to the whole of it.
    halves = np.where(np.arange(source.shape[2]) < source.shape[2] // 2, _NUDGE, -_NUDGE)
    results = [_call(reference, picture, source + one) for one in (0, 0, _NUDGE, -_NUDGE, halves)]
    known = [one for one in results if one is not None]
    is_known = len(known) == len(results) and len({one.shape for one in known}) == 1
    if not is_known or not np.array_equal(known[0], known[1]):  # Chance must widen no bound.
        return np.full((1, 1, 1), np.ptp(planes.astype(float)) / 255)
    steps = np.abs(np.array(known[2:]) - known[0]).max(axis=0) / _NUDGE
    usual = np.full((1, 1, 1), np.median(steps))
    return np.maximum(steps, usual) if steps.shape == planes.shape else usual


def clipped_overshoot(reference: Reference, picture: Picture, planes: Array) -> Array:
    """What each value lost to a clip at 0 or 255. At half the contrast, nothing is clipped."""
    none = np.zeros((1, 1, 1))
    if not reference.levels:  # It is not linear, so the contrast cannot be restored.
        return none
    source, random = _source(picture), np.random.default_rng(0)
    flat = _call(reference, picture, np.full_like(source, 128))
    total = np.zeros(planes.shape)
    for _ in range(_DITHERS):
        dither = random.random(source.shape, np.float32) - 0.5
        dim = _call(reference, picture, source / 2 + 64 + dither)
        if dim is None or flat is None or not dim.shape == flat.shape == planes.shape:
            return none
        total += 2 * dim - flat
    return total / _DITHERS - planes


def noise_gain(reference: Reference, picture: Picture, planes: Array, steps: Array) -> float:
    """The share of the variance of independent errors in the source that reaches the values."""
    source = _source(picture)
    signs = np.random.default_rng(0).integers(0, 2, source.shape, np.int8) * 2 - 1
    noisy = _call(reference, picture, source + _NOISE * signs)
    if noisy is None or noisy.shape != planes.shape:
        return 1.0
    gain = float(np.square((noisy - planes) / steps).mean()) / _NOISE**2
    return gain if gain < 1 else 1.0


def is_pointwise(reference: Reference, picture: Picture, planes: Array) -> bool:
    """Whether each value comes from the one byte in its place. Then it can be shuffled along."""
    source, random = _source(picture), np.random.default_rng(0)
    if source.shape[1:] != planes.shape[1:] or len(source) not in (1, len(planes)):
        return False
    order = np.array([random.permutation(plane.size) for plane in source])

    def shuffled(values: Array) -> Array:
        return np.take_along_axis(values.reshape(len(values), -1), order, 1).reshape(values.shape)

    result = _call(reference, picture, shuffled(source))
    return result is not None and np.array_equal(result, shuffled(planes))


def decoded_by(
    decoder: jpeg.Decoder, reference: Reference, picture: Picture, nudge: int = 0
) -> Array | None:
    """Its values, if it had that decoder in the place of its own. `nudge` brightens the source."""
    source = _source(picture, decoder) + nudge
    darkening = jpeg.darkening(decoder, is_grey=picture.is_grey)[: len(source)]
    if darkening.any():  # Bytes carry a fraction of a level only on average.
        dither = np.random.default_rng(0).random(source.shape, np.float32) - 0.5
        source += dither - per_channel(darkening).astype(np.float32)
    return _call(reference, picture, source)


def _source(picture: Picture, decoder: jpeg.Decoder = jpeg.PILLOW) -> Array:
    planes = picture.planes(Reading(decoder=decoder))
    return planes[: 1 if picture.is_grey else 3].astype(np.float32)


def _call(reference: Reference, picture: Picture, source: Array) -> Array | None:
    planes = reference.call(np.rint(source).clip(0, 255).astype(np.uint8), picture.orientation)
    return None if planes is None else planes.astype(float)
