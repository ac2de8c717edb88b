"""Finds numbers that a port draws twice, as it does if it seeds a generator again.

They may come back in the next step, in a later one, in another layer, or further on in their own.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.models.protocol import Draws
from interop.training.draws.scores import ScoreSums, gate_scores

_MISREAD = 0.02
_ENOUGH = 1 << 21
"""Draws of one layer, after which a repeat within a step is no longer sought. It is dear."""


class _Stream(NamedTuple):
    """A layer's draws in one step, in order. Noise counts only by its signs."""

    scores: Array
    """Of mean 0 and variance 1, and 0 where hidden."""
    reach: float
    seed: object
    step: int


class Repeats:
    def __init__(self) -> None:
        self._first: dict[str, _Stream] = {}
        self._last: dict[str, _Stream] = {}
        self._sums: dict[tuple[object, ...], ScoreSums] = {}
        self._searched = Counter[str]()

    def fault(self, step: int, layer: str, draws: Draws) -> str | None:
        stream = _stream(step, draws)
        first, last = self._first.setdefault(layer, stream), self._last.get(layer)
        self._last[layer] = stream
        if last and self._are_alike(last, stream, ("steps", layer)):
            return f"the port draws the same numbers in {layer} at each step; seed it once"
        if first is not stream and self._are_alike(first, stream):
            return (
                f"the port draws the numbers of step {first.step} again in {layer} at step {step}; "
                "seed it once"
            )
        for other, earlier in self._last.items():
            # The reference's own layers draw alike if they were given one seed.
            is_own = other != layer and (stream.seed is None or earlier.seed != stream.seed)
            if is_own and earlier.step == step and self._are_alike(earlier, stream, (other, layer)):
                return (
                    f"the port draws the same numbers in {layer} as in {other}; "
                    "let its layers share one generator"
                )
        if distance := self._distance_of_a_repeat(layer, stream):
            return (
                f"the port's draws in {layer} repeat those {distance:,} "
                f"{'element' if distance == 1 else 'elements'} before; draw each anew, "
                "and give each thread a seed of its own"
            )
        return None

    def _are_alike(self, earlier: _Stream, later: _Stream, key: tuple[str, ...] = ()) -> bool:
        """From their starts on. With a key, the steps so far count too."""
        size = min(len(earlier.scores), len(later.scores))
        one, other = earlier.scores[:size], later.scores[:size]
        sums = ScoreSums(earlier.reach * later.reach, _MISREAD)
        if key:
            sums = self._sums.setdefault(key, sums)
        sums.add(one @ other, (one * one) @ (other != 0))
        return sums.unlikeliest() is not None

    def _distance_of_a_repeat(self, layer: str, stream: _Stream) -> int | None:
        scores = stream.scores
        if len(scores) < 2 or self._searched[layer] > _ENOUGH:
            return None
        self._searched[layer] += len(scores)
        sums = self._sums.setdefault((layer, len(scores)), ScoreSums(stream.reach**2, _MISREAD))
        variances = np.maximum(_by_distance(scores * scores, scores != 0), 0)
        sums.add(_by_distance(scores, scores), variances)
        found = sums.unlikeliest()
        return found[0] + 1 if found else None


def _stream(step: int, draws: Draws) -> _Stream:
    values, keep = np.ravel(draws.values), draws.keep
    scores, reach = (np.sign(values), 1.0) if keep is None else gate_scores(values, keep)
    return _Stream(np.nan_to_num(scores), reach, draws.seed, step)


def _by_distance(earlier: Array, later: Array) -> Array:
    """For each distance from 1 on, the sum of the products of elements that far apart."""
    length = 1 << (2 * len(earlier)).bit_length()
    spectrum = np.fft.rfft(earlier, length).conj() * np.fft.rfft(later, length)
    return np.fft.irfft(spectrum, length)[1 : len(earlier)]
