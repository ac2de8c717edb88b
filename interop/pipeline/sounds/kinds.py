"""The kinds of hard sound, and which of them a run has met."""

import numpy as np

from interop.pipeline.sounds.recipe import Recipe
from interop.pipeline.sounds.sound import Sound

_SILENCE, _LOUD_ENDS, _ODD_LENGTH = "silence", "a loud start", "a length that no hop divides"
_STEREO, _RATES = "several channels", "another rate"
_SILENT_SAMPLES = 2_048
_USUAL_HOP = 16
"""It divides them all."""


class Kinds:
    def __init__(self) -> None:
        self.unmet = [_SILENCE, _LOUD_ENDS, _ODD_LENGTH, _STEREO, _RATES]
        self._rates: set[int] = set()

    def add(self, sound: Sound, recipe: Recipe | None) -> None:
        self._rates |= {sound.rate, (recipe and recipe.rate) or sound.rate}
        sizes = np.abs(sound.samples).max(axis=1)
        gaps = np.diff(np.flatnonzero(sizes), prepend=-1, append=len(sizes))
        is_met = {
            _SILENCE: gaps.max() > _SILENT_SAMPLES,
            _LOUD_ENDS: sizes[:100].max(initial=0) > 0.01 * sizes.max(initial=0),
            _ODD_LENGTH: len(sizes) % (recipe.hop if recipe else _USUAL_HOP) > 0,
            _STEREO: sound.channels > 1,
            _RATES: len(self._rates) > 1,
        }
        self.unmet = [kind for kind in self.unmet if not is_met[kind]]
