"""Finds the units that a port put on the other side of a kink.

A ReLU's input within rounding of zero, or a near tie for a maximum, may fall either way, and one
such unit can move a gradient by a percent. A bound wide enough for that would hide real faults.
So the units are singled out, and the reference takes the same sides.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.numerics.packing import Packing
from interop.numerics.rounding import Bounded

_REACH = 5.0
"""A unit is near a kink within this many standard deviations of its noise."""
_BESIDE = 1e-300
_MOST_TRIALS = 80
_MOST_MISSES = 10
SLIGHT = 3.0
"""In bounds. More reruns of the noise may cover an excess up to this."""
_BY_CHANCE = 2e-5
"""The share of a gradient that a few reruns leave slightly out of bounds."""


@dataclass(frozen=True)
class Kink:
    """A tensor on which a derivative switches: at thresholds, or by which rival is largest."""

    thresholds: tuple[float, ...] = ()
    rivals: Callable[[Array], Array] | None = None
    """Regroups a tensor of indices so that rivals lie along the last axis. Padding is −1."""
    jumps: bool = False
    """Whether the forward pass's values switch there too, and not only their derivative."""


def along(axes: Sequence[int], index: Array) -> Array:
    """The rivals for a maximum over these axes."""
    moved = np.moveaxis(index, list(axes), range(-len(axes), 0))
    return moved.reshape(*moved.shape[: -len(axes)], -1)


class NearUnits:
    """The units near a kink, numbered through all tensors."""

    def __init__(self, kinks: dict[str, Kink], values: Tensors, noise: Callable[[str], Array]):
        self._values = values
        self._ties: dict[str, Array] = {}
        self._sites: dict[str, tuple[slice, Array, Array | None, Array]] = {}
        distances, count = [np.empty(0)], 0
        for name, kink in kinks.items():
            z, deviation = values[name].ravel(), noise(name).ravel()
            rival: Array | None = None
            if kink.rivals is None:
                levels = np.array(kink.thresholds)
                level = levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, z)]
                index = np.flatnonzero(np.abs(z - level) <= _REACH * deviation)
                level = level[index]
                if (tied := (z[index] == 0) & (level == 0)).any():
                    self._ties[name] = index[tied]
            else:
                groups = kink.rivals(np.arange(z.size).reshape(values[name].shape))
                index, rival = _runners_up(z, groups.reshape(-1, groups.shape[-1]), deviation)
                level = z[rival]
            apart = z[index] != level
            index, level = index[apart], level[apart]
            if len(index):
                numbers = slice(count, count := count + len(index))
                rival = None if rival is None else rival[apart]
                self._sites[name] = numbers, index, rival, 2 * level - z[index]
                distances.append(np.abs(z[index] - level) / deviation[index])
        self.distance = np.concatenate(distances)
        """From each unit to its kink, in standard deviations."""
        self._maxima_after = {
            name: _maxima_of_relu(values[name], kinks, values)
            for name in self._sites
            if 0 in kinks[name].thresholds
        }

    def __len__(self) -> int:
        return len(self.distance)

    def crossed(self, chosen: Array, tie: int = 0) -> Tensors:
        """The tensors, with the chosen units mirrored, and exact zeros moved to the `tie` side."""
        values = dict(self._values)
        for name, (numbers, index, _, mirrored) in self._sites.items():
            if (mine := chosen[numbers]).any():
                values[name] = values[name].copy()
                values[name].flat[index[mine]] = mirrored[mine]
                # A unit that wakes among dead rivals wins their maximum too.
                for maximum in self._maxima_after.get(name, ()):
                    woken = mine & (self._values[maximum].flat[index] == 0)
                    values[maximum] = values[maximum].copy()
                    values[maximum].flat[index[woken]] = mirrored[woken]
        for name, index in self._ties.items() if tie else ():
            values[name] = values[name].copy()
            values[name].flat[index] = tie * _BESIDE
        return values

    def tie_sides(self) -> tuple[int, ...]:
        return (1, -1) if self._ties else ()

    def samples(self, pairs: int) -> Iterator[Tensors]:
        """Crossings that together show what any could do: random halves, and either tie side."""
        random = np.random.default_rng(0)
        for _ in range(pairs if len(self) else 0):
            half = random.random(len(self)) < 0.5
            yield from (self.crossed(units) for units in (half, ~half))
        yield from (self.crossed(np.zeros(len(self), bool), side) for side in self.tie_sides())

    def on_other_side(self, values: Tensors) -> Array:
        """Which units these other values put across their kink."""
        found = np.zeros(len(self), bool)
        for name, (numbers, index, rival, mirrored) in self._sites.items():
            own, other = self._values[name].ravel()[index], values[name].ravel()
            level = (own + mirrored) / 2 if rival is None else other[rival]
            found[numbers] = (other[index] > level) != (own > mirrored)
        return found

    def standing_out(self, moved: Tensors) -> Array:
        """How far each unit has moved in `moved`, against the others of its tensor."""
        scores = np.zeros(len(self))
        for name, (numbers, index, rival, _) in self._sites.items():
            move = (moved[name] - self._values[name]).ravel()
            own = move[index] - (0 if rival is None else move[rival])
            scores[numbers] = np.abs(own) / (np.sqrt(np.mean(move * move)) or 1.0)
        return scores


def _maxima_of_relu(z: Array, kinks: dict[str, Kink], values: Tensors) -> list[str]:
    """The tensors of rivals that are zero just where `z` is dead, as a pool's after a ReLU is."""
    return [
        name
        for name, kink in kinks.items()
        if kink.rivals and np.array_equal(values[name].ravel() == 0, z.ravel() <= 0)
    ]


def _runners_up(z: Array, groups: Array, deviation: Array) -> tuple[Array, Array]:
    """The members that are just below their group's largest, and that largest one."""
    members = np.where(groups < 0, -np.inf, z[groups])
    winners = groups[np.arange(len(groups)), members.argmax(1)]
    behind = z[winners][:, np.newaxis] - members
    group, place = np.nonzero((behind > 0) & (behind <= 1.5 * _REACH * deviation[winners, None]))
    return groups[group, place], winners[group]


class Search:
    """Crosses units, one trial after another, until the recorded gradient is within bounds.

    A crossed unit adds a multiple of its own input's gradient to the gap. So when the weights move
    along the gap, that input moves further than its neighbours, which says what to try first.
    """

    def __init__(
        self,
        units: NearUnits,
        packing: Packing,
        first_gap: Bounded,
        gap: Callable[[Tensors], Array],
        moved_along: Callable[[Array], Tensors],
    ) -> None:
        self.units, self._packing, self._gap, self._moved_along = units, packing, gap, moved_along
        bound = first_gap.error
        # An element behind a dead unit has no noise, until that unit is crossed.
        typical = packing.spread(packing.norms(bound) / np.sqrt(packing.sizes))
        self.bound = np.maximum(bound, np.maximum(0.1 * typical, 1e-6 * typical.max()))
        self.chosen, self.tie = np.zeros(len(units), bool), 0
        self._left = np.nan_to_num(first_gap.value / self.bound)
        self._trials = 0
        self.exhausted = False
        """Whether every unit has been tried, to no avail."""

    @property
    def done(self) -> bool:
        return bool(np.abs(self._left).max() <= 1)

    def crossed(self) -> Tensors:
        return self.units.crossed(self.chosen, self.tie)

    def attempt(self, toggled: Array, tie: int | None = None) -> bool:
        """Keep a change if the gap holds about one whole of it."""
        chosen, tie = self.chosen ^ toggled, self.tie if tie is None else tie
        left = self._shares(chosen, tie)
        self._trials += 1
        change = (self._left - left) * self._weights()
        whole = change @ (self._left - left)
        if not 0.6 * whole < change @ self._left < 2 * whole:
            return False
        self.chosen, self.tie, self._left = chosen, tie, left
        return True

    def run(self) -> None:
        numbers = np.arange(len(self.units))
        for tie in self.units.tie_sides():
            if not self.done:
                self.attempt(numbers < 0, tie)
        missed = np.zeros(len(numbers), bool)
        while not self._only_chance_is_left() and self._trials < _MOST_TRIALS:
            scores = 1 / (1 + self.units.distance)
            if len(numbers) > 2:
                direction = self._left * self._weights() / self.bound
                scores *= self.units.standing_out(self._moved_along(direction))
            # Those that have missed before come last: another's crossing may have hidden them.
            order = np.lexsort((-scores, missed))
            for unit in order[:_MOST_MISSES]:
                missed[unit] = not self.attempt(numbers == unit)
                if not missed[unit]:
                    break
            else:
                self.exhausted = len(order) <= _MOST_MISSES
                return

    def looks_like_kinks(self, gradient: Array, output_axes: Mapping[str, int]) -> bool:
        """Whether what is left could be crossings. They move whole units, in no set direction."""
        packing, off = self._packing, np.abs(self._left) > 1
        failing = np.flatnonzero(packing.largest(off))
        if self.exhausted or off.sum() < 3:
            return False
        parts = [packing.columns[packing.names[index]] for index in failing]
        if len(parts) == 1:
            name = packing.names[failing[0]]
            shape, axis = packing.shapes[name] or (1,), output_axes.get(name, -1)
            units = np.unique(np.nonzero(off[parts[0]].reshape(shape))[axis])
            return len(units) <= min(2, shape[axis] - 1)
        widest = max(parts, key=lambda part: off[part].sum())
        left, scaled = self._left[widest], gradient[widest] / self.bound[widest]
        return bool(abs(left @ scaled) < 0.7 * np.linalg.norm(left) * np.linalg.norm(scaled))

    def _only_chance_is_left(self) -> bool:
        left = np.abs(self._left)
        return bool(left.max() <= SLIGHT and (left > 1).sum() <= _BY_CHANCE * len(left))

    def _shares(self, chosen: Array, tie: int) -> Array:
        return np.nan_to_num(self._gap(self.units.crossed(chosen, tie)) / self.bound)

    def _weights(self) -> Array:
        """A tensor that is far off counts for no more than one that is nearly right."""
        packing = self._packing
        return packing.spread(1 / (packing.norms(self._left) ** 2 / packing.sizes + 0.01))
