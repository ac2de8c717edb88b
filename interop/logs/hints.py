"""Patterns in two curves that suggest where to look. They never decide the verdict."""

import numpy as np

from interop.logs.pairing import CONVINCING, Pairing, Side, first_true

_NEAR = 1e-4


def hints(pairing: Pairing) -> list[str]:
    """For curves that differ."""
    finite = slice(first_true(np.isinf(pairing.errors)))
    ours, theirs = (side.at(finite) for side in pairing.shared)
    if len(ours.values) < 2:
        return []
    hint = _flat(ours, theirs) or _shift(ours, theirs) or _factor(ours, theirs)
    hint = hint or _offset(ours, theirs) or _first_factor(ours, theirs)
    return [f"hint: {hint}"] if hint else []


def is_flat(side: Side) -> bool:
    return bool(np.ptp(side.values) <= 1.5 * side.units.max() + 1e-6 * np.abs(side.values).max())


def _flat(ours: Side, theirs: Side) -> str | None:
    if is_flat(ours) == is_flat(theirs):
        return None
    name, side = ("reference", ours) if is_flat(ours) else ("port", theirs)
    return (
        f"the {name}'s curve is flat at {side.values[0]:g}: its weights may never be updated, "
        "or its units may have died"
    )


def _fits(ours: Side, theirs: Side, factor: float = 1, offset: float = 0) -> bool:
    limit = abs(factor) * ours.units + theirs.units + _NEAR * np.abs(theirs.values)
    return bool((np.abs(factor * ours.values + offset - theirs.values) <= limit).all())


def _shift(ours: Side, theirs: Side) -> str | None:
    if len(np.unique(ours.values)) <= CONVINCING or _fits(ours, theirs):
        return None
    later, earlier = slice(1, None), slice(-1)
    unit = "step" if ours.stride == theirs.stride == 1 else "print"
    for name, ahead, behind in (("port", theirs, ours), ("reference", ours, theirs)):
        if _fits(behind.at(later), ahead.at(earlier)):
            return (
                f"the curves match after a shift of one {unit}, with the {name} ahead: it may "
                "read its loss after the update, or leave out its first loss"
            )
    return None


def _factor(ours: Side, theirs: Side) -> str | None:
    factor = np.abs(theirs.values).sum() / np.abs(ours.values).sum()
    factor *= np.sign(ours.values[0] * theirs.values[0])
    if is_flat(ours) or _fits(ours, theirs) or not _fits(ours, theirs, factor):
        return None
    return (
        f"the port's loss is the reference's times a constant factor of {factor:.4g}: "
        "one may sum where the other averages"
    )


def _offset(ours: Side, theirs: Side) -> str | None:
    offset = float(np.mean(theirs.values - ours.values))
    if is_flat(ours) or _fits(ours, theirs) or not _fits(ours, theirs, offset=offset):
        return None
    return f"the port's loss is the reference's plus a constant {offset:.4g}"


def _first_factor(ours: Side, theirs: Side) -> str | None:
    """A scaled loss scales the gradients too, so later values need not keep the factor."""
    for name, small, large in (("port", ours, theirs), ("reference", theirs, ours)):
        factor = float(np.rint(large.values[0] / small.values[0]))
        telling = 2 <= factor < abs(small.values[0]) / small.units[0] / 20
        if telling and factor < 1000 and _fits(small.at(slice(1)), large.at(slice(1)), factor):
            return (
                f"the {name}'s first loss is larger by a factor of {factor:g}: "
                "it may sum where the other averages"
            )
    return None
