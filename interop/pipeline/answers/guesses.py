"""Guesses at what a port does. One is a cause only where its replay gives the port's answers."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.verdict import Cause
from interop.numerics.measured import distances
from interop.numerics.precision import Precision
from interop.pipeline.answers.batch import Batch
from interop.pipeline.answers.comparison import is_exact
from interop.pipeline.elements import sizes_of
from interop.pipeline.rows import Place

Spot = tuple[Place, str]
"""One part of one row's answer."""
Causes = tuple[Cause, ...]


class Guess(NamedTuple):
    causes: Causes
    replay: Callable[[], list[Tensors] | None]
    """Each row's answer, or some of its parts, as a port with those faults gives it."""


def tolerance(precision: Precision) -> float:
    """Of a replay. It only tells causes apart, and never makes a port pass."""
    return max(1e-4, 16 * precision.rounding)


def is_close(expected: Array, actual: Array, precision: Precision) -> bool:
    if expected.size != actual.size:
        return False
    expected = expected.reshape(actual.shape)
    if not actual.size:
        return True
    if is_exact(expected, actual):
        return bool((expected == actual).all())
    sizes = sizes_of(expected)
    limits = tolerance(precision) * (sizes + sizes.mean())
    return bool((distances(expected, actual) <= limits).all())


def explain(
    batches: Callable[[], Iterable[Batch]],
    guesses: Callable[[Batch], Iterator[Guess]],
    wrong: Collection[Spot],
) -> dict[Causes, set[Spot]]:
    """The fewest guesses that explain the most, and of those the first, which are the simplest."""
    found = _discover(batches(), guesses, set(wrong))
    fits: dict[Causes, set[Spot]] = {causes: set() for causes in found}
    misfits: dict[Causes, set[str]] = defaultdict(set)
    for batch in batches() if found else ():
        for guess in guesses(batch):
            for spot, fit, is_decision in _replayed(batch, guess) if guess.causes in fits else ():
                if fit and spot in wrong:
                    fits[guess.causes].add(spot)
                # A few labels may fit by chance, so all of them must.
                if is_decision and not fit:
                    misfits[guess.causes].add(spot[1])
    for causes, names in misfits.items():
        fits[causes] = {spot for spot in fits[causes] if spot[1] not in names}
    chosen: dict[Causes, set[Spot]] = {}
    while any(fits.values()):
        best = max(fits, key=lambda causes: (len(fits[causes]), -len(causes)))
        explained = fits[best]
        # A row may show only some of them, as one without padding shows no ignored mask.
        for causes in sorted((own for own in fits if set(own) <= set(best)), key=len):
            taken = set().union(*chosen.values())
            chosen[causes] = chosen.get(causes, set()) | ((fits[causes] & explained) - taken)
        fits = {causes: spots - explained for causes, spots in fits.items()}
    return chosen


def _discover(
    batches: Iterable[Batch], guesses: Callable[[Batch], Iterator[Guess]], wrong: set[Spot]
) -> list[Causes]:
    """All guesses are tried only on a batch that those found so far leave unexplained."""
    found: list[Causes] = []
    for batch in batches:
        spots = {(place, name) for place, pair in batch.by_place() for name in pair.expected}
        left = spots & wrong
        own = list(guesses(batch)) if left else []
        for guess in own:
            if guess.causes in found:
                left -= {spot for spot, fit, _ in _replayed(batch, guess) if fit}
        for guess in own if left else ():
            is_new = guess.causes not in found
            if is_new and any(fit and spot in left for spot, fit, _ in _replayed(batch, guess)):
                found.append(guess.causes)
    return found


def _replayed(batch: Batch, guess: Guess) -> Iterator[tuple[Spot, bool, bool]]:
    """For each spot: whether the replay gives the port's answer, and whether that is a decision."""
    precision = batch.precision
    for place, pair, parts in zip(batch.places, batch.pairs, guess.replay() or (), strict=False):
        if not pair.actual:  # Both sides' answers are empty.
            yield from (((place, name), not values.size, True) for name, values in parts.items())
        for name in parts.keys() & pair.actual.keys():
            expected, actual = pair.expected[name], pair.actual[name]
            fits = is_close(np.asarray(parts[name]), actual, precision)
            if is_exact(expected, actual) or expected.size != actual.size:
                yield (place, name), fits, True
            elif not is_close(expected, actual, precision):  # Or a guess of no effect would fit.
                yield (place, name), fits, False
