"""Patterns in two curves that suggest where to look. They never decide the verdict."""

import numpy as np

from interop.base.remarks import Note
from interop.logs.pairing import CONVINCING, Pairing, Side, first_true

_NEAR = 1e-4


def hint(pairing: Pairing) -> Note | None:
    """For curves that differ."""
    finite = slice(first_true(np.isinf(pairing.errors)))
    ours, theirs = (side.at(finite) for side in pairing.shared)
    if len(ours.values) < 2:
        return None
    patterns = (_flat, _shift, _factor, _offset, _first_factor)
    return next(filter(None, (pattern(ours, theirs) for pattern in patterns)), None)


def is_flat(side: Side) -> bool:
    return bool(np.ptp(side.values) <= 1.5 * side.units.max() + 1e-6 * np.abs(side.values).max())


def _flat(ours: Side, theirs: Side) -> Note | None:
    if is_flat(ours) == is_flat(theirs):
        return None
    name, side = ("reference", ours) if is_flat(ours) else ("port", theirs)
    return Note("flat", side=name, loss=side.values[0])


def _fits(ours: Side, theirs: Side, factor: float = 1, offset: float = 0) -> bool:
    limit = abs(factor) * ours.units + theirs.units + _NEAR * np.abs(theirs.values)
    return bool((np.abs(factor * ours.values + offset - theirs.values) <= limit).all())


def _shift(ours: Side, theirs: Side) -> Note | None:
    if len(np.unique(ours.values)) <= CONVINCING or _fits(ours, theirs):
        return None
    later, earlier = slice(1, None), slice(-1)
    for name, ahead, behind in (("port", theirs, ours), ("reference", ours, theirs)):
        if _fits(behind.at(later), ahead.at(earlier)):
            return Note("shifted", side=name, every_step=ours.stride == theirs.stride == 1)
    return None


def _factor(ours: Side, theirs: Side) -> Note | None:
    factor = np.abs(theirs.values).sum() / np.abs(ours.values).sum()
    factor *= np.sign(ours.values[0] * theirs.values[0])
    if is_flat(ours) or _fits(ours, theirs) or not _fits(ours, theirs, factor):
        return None
    return Note("scaled", factor=factor)


def _offset(ours: Side, theirs: Side) -> Note | None:
    offset = float(np.mean(theirs.values - ours.values))
    if is_flat(ours) or _fits(ours, theirs) or not _fits(ours, theirs, offset=offset):
        return None
    return Note("offset", offset=offset)


def _first_factor(ours: Side, theirs: Side) -> Note | None:
    """A scaled loss scales the gradients too, so later values need not keep the factor."""
    for name, small, large in (("port", ours, theirs), ("reference", theirs, ours)):
        factor = float(np.rint(large.values[0] / small.values[0]))
        telling = 2 <= factor < abs(small.values[0]) / small.units[0] / 20
        if telling and factor < 1000 and _fits(small.at(slice(1)), large.at(slice(1)), factor):
            return Note("first-scaled", side=name, factor=factor)
    return None
