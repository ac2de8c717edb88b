"""The steps in which two recipes differ, as far as one source shows it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Literal

import numpy as np

from interop.pipeline.images import jpeg
from interop.pipeline.images.levels import Levels
from interop.pipeline.images.recipe import Recipe, render
from interop.pipeline.images.search import CLEARLY_BETTER
from interop.pipeline.images.sides import Fit, Side

Step = Literal["format", "orientation", "crop", "resize", "order", "levels", "flip", "layout"]

_FAR_WORSE = 25
"""In variance."""
_SAME = 1e-3
"""In levels."""

TAKE: dict[Step, Callable[[Recipe, Recipe], Recipe]] = {
    "format": lambda to, other: replace(
        to, reading=to.reading._replace(format=other.reading.format), grey=other.grey
    ),
    "orientation": lambda to, other: replace(
        to, reading=to.reading._replace(upright=other.reading.upright)
    ),
    "crop": lambda to, other: replace(to, placement=other.placement, fill=other.fill),
    "resize": lambda to, other: replace(
        to, resampler=other.resampler, truncations=other.truncations
    ),
    "order": lambda to, other: replace(to, bgr=other.bgr),
    "levels": lambda to, other: replace(to, levels=other.levels),
    "flip": lambda to, other: replace(
        to,
        arrangement=to.arrangement._replace(
            flip=other.arrangement.flip, flips_source=other.arrangement.flips_source
        ),
    ),
    "layout": lambda to, other: replace(
        to,
        arrangement=to.arrangement._replace(
            memory=other.arrangement.memory, transposed=other.arrangement.transposed
        ),
    ),
}
"""A recipe with one step of another's. They are in causal order."""


def narrowed(side: Side, fit: Fit, reference: Recipe) -> Fit:
    """The port's confirmed recipe, with each of the reference's steps that fits as well."""
    for step in TAKE:
        if step == "order" and side.picture.is_grey and _has_own_levels(fit.recipe, reference):
            continue  # They may be Python's, carried along.
        if _differs(step, fit.recipe, reference):
            fits = (
                as_good(side, one, fit.recipe) for one in _mended(step, fit.recipe, reference, side)
            )
            fit = next(filter(None, fits), fit)
    port = fit.recipe
    if port.levels == reference.levels.reversed() and _differs("levels", port, reference):
        # Without colour, that is all that shows of channels that were swapped last.
        fit = as_good(side, replace(port, bgr=not port.bgr), port) or fit
        port = fit.recipe
    if port.channels == reference.channels and _differs("levels", port, reference):
        # Fitted numbers are not exact, so a replay says whether one pair serves all channels.
        fits = (side.check(replace(port, levels=one)) for one in _uniform(port, reference))
        fit = next((one for one in fits if one.is_confirmed), fit)
    return fit


def is_uniform(port: Recipe, reference: Recipe) -> bool:
    """Whether one scale and shift for all channels is all that tells their levels apart."""
    own = port.levels
    limit = _SAME * np.abs(own.scale).max()
    return any(
        np.allclose(255 * np.array(one.scale), 255 * np.array(own.scale), rtol=0, atol=limit)
        and np.allclose(one.shift, own.shift, rtol=0, atol=limit)
        for one in _uniform(port, reference)
    )


def _uniform(port: Recipe, reference: Recipe) -> Iterator[Levels]:
    for other in (reference, _carried(port, reference)):
        yield from port.levels.uniform_changes_of(other.levels)


def as_good(side: Side, recipe: Recipe, than: Recipe) -> Fit | None:
    """The allowance for a decoder is wide, so under it a recipe must also fit as closely."""
    scatter = np.inf
    if than.reading.decoder != jpeg.PILLOW and recipe.levels == than.levels:
        scatter = side.replay(than).scatter(than, side.planes)
    fit = side.check(recipe)
    if not fit.is_confirmed:
        return None
    is_as_close = CLEARLY_BETTER * side.replay(recipe).scatter(recipe, side.planes) <= scatter
    return fit if is_as_close else None


def differing(port: Recipe, reference: Recipe, side: Side) -> list[Step]:
    steps = [step for step in TAKE if _differs(step, port, reference)]
    if port.channels != reference.channels:
        return ["format", *(step for step in steps if step not in ("format", "levels"))]
    if "crop" not in steps and not _fills_alike(port, reference, side):
        steps.append("crop")
    return steps


def certain(side: Side, closest: Recipe, reference: Recipe) -> list[Step]:
    """Where no recipe is confirmed: the steps without which the closest one fits far worse."""
    if not is_close(side, closest) or closest.channels != reference.channels:
        return []
    limit = _FAR_WORSE * _error(side, closest)
    return [
        step
        for step in TAKE
        if step != "resize"
        and _differs(step, closest, reference)
        and all(_error(side, one) > limit for one in _mended(step, closest, reference, side))
    ]


def is_close(side: Side, recipe: Recipe) -> bool:
    """Whether a blank image would fit far worse."""
    spread = np.var(side.planes, axis=(1, 2), dtype=float).mean()
    return bool(_FAR_WORSE * _error(side, recipe) < spread)


def _error(side: Side, recipe: Recipe) -> float:
    if not side.can_be(recipe):
        return np.inf
    return float(np.square(render(recipe, side.picture) - side.planes).mean())


def _differs(step: Step, port: Recipe, reference: Recipe) -> bool:
    if step == "crop":
        return port.placement != reference.placement
    if step == "order" and (port.grey is None) != (reference.grey is None):
        return False
    if step == "levels":  # Each colour may have taken its own along to its new place.
        return port.levels not in (reference.levels, _carried(port, reference).levels)
    return TAKE[step](port, reference) != port


def _mended(step: Step, port: Recipe, reference: Recipe, side: Side) -> Iterator[Recipe]:
    """The port's recipe with that step of the reference's, in each way that this can be read."""
    mended = TAKE[step](port, reference)
    if step == "format" and mended.channels == 1 and mended.grey is None:
        mended = replace(mended, grey=port.grey)
    if step == "order" and port.levels == reference.levels.reversed():
        mended = replace(mended, levels=reference.levels)
    yield mended
    if step == "crop" and port.arrangement.flip != "none":
        yield TAKE[step](port.with_flip_moved(side.picture), reference)
    elif step == "levels":
        yield replace(mended, levels=_carried(port, reference).levels)


def _has_own_levels(port: Recipe, reference: Recipe) -> bool:
    return port.levels not in (reference.levels, port.levels.reversed())


def _carried(port: Recipe, reference: Recipe) -> Recipe:
    """The reference's recipe, with its levels in the port's order of colours."""
    if port.bgr == reference.bgr:
        return reference
    return replace(reference, levels=reference.levels.reversed(), fill=reference.fill[::-1])


def _fills_alike(port: Recipe, reference: Recipe, side: Side) -> bool:
    """As levels, or as values: a fill that is added last is not scaled."""
    if not port.fill or not reference.fill:
        return True
    limit = port.levels.float_error(side.precision)
    if _differs("levels", port, reference):
        limit += 0.25  # The levels were fitted.
    for other in (reference, _carried(port, reference)):
        fill = np.reshape(other.fill, (-1, 1, 1))
        for wanted in (fill, port.levels.to_levels(other.levels.to_values(fill))):
            if np.abs(wanted.ravel() - port.fill).max() <= limit:
                return True
    return False
