"""Judges the inputs that a port made from sounds."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from interop.base.arrays import Array
from interop.base.exhibits import LONGEST_SIDE, SoundPair
from interop.base.remarks import Doubt
from interop.base.verdict import Cause
from interop.numerics.coverage import LEAST_COVERED, Coverage
from interop.numerics.precision import Precision
from interop.pipeline import plain
from interop.pipeline.findings import Fault, Findings
from interop.pipeline.rows import Place, Rows
from interop.pipeline.sounds import layout
from interop.pipeline.sounds.causes import PortRecipe, cause_without_recipe
from interop.pipeline.sounds.headers import header_cause
from interop.pipeline.sounds.kinds import Kinds
from interop.pipeline.sounds.measure import Pair
from interop.pipeline.sounds.reference import Reference
from interop.pipeline.sounds.sound import read_sound
from interop.pipeline.sounds.wording import ORDER
from interop.text.names import quoted

_OTHER_DECODER = Cause(
    "samples-differ",
    "the port decodes lossy files otherwise than Python, by about one level of 16 bits, "
    "as a right decoder may",
)


def judge(rows: Rows, precision: Precision) -> Findings:
    first = next(iter(rows))
    names = [name for name in first.actual if not layout.is_mask(first.expected[name])]
    if not names:
        return plain.judge(rows, precision)
    name = max(names, key=lambda name: first.expected[name].size)
    with TemporaryDirectory(prefix="tfmirror-") as folder:
        reference = Reference(rows.preprocess, name, Path(folder))
        reference.fit(read_sound(Path(first.source)))
        sounds = _SoundJudge(rows, reference, precision)
        findings = sounds.judge()
    return plain.with_other_inputs(findings, rows, precision, sounds.other_inputs)


class _SoundJudge:
    def __init__(self, rows: Rows, reference: Reference, precision: Precision) -> None:
        self._rows, self._reference, self._precision = rows, reference, precision
        self.other_inputs: set[str] = set()
        """Those that are neither the sound nor, in every row, a mask."""
        self._kinds, self._share, self._coverage = Kinds(), 0.0, Coverage()
        self._richness: dict[Place, float] = {}
        self._differing: list[Place] = []
        self._other_decoder: list[Place] = []
        self._other_mask: dict[Place, Cause] = {}
        self._unbounded: str | None = None

    def judge(self) -> Findings:
        for row in self._rows:
            self._add(Pair(row, self._reference, self._precision))
        allowed = [Fault(cause=_OTHER_DECODER, places=self._other_decoder)]
        return Findings(
            faults=list(self._faults()),
            allowed=allowed if self._other_decoder else [],
            share=self._share,
            coverage=self._coverage.share if self._coverage.compared else 0.0,
            doubt=self._doubt(),
            unmet=self._kinds.unmet,
        )

    def _pair_at(self, place: Place) -> Pair:
        return Pair(self._rows.at(place), self._reference, self._precision)

    def _add(self, pair: Pair) -> None:
        measure, place = pair.measure, pair.row.place
        self.other_inputs |= pair.row.actual.keys() - {self._reference.name, *pair.masks}
        self._kinds.add(pair.sound, self._reference.recipe)
        if measure.lacks_bound:
            self._unbounded = self._unbounded or pair.row.name
            return
        self._richness[place] = pair.sound.richness * (1 if pair.is_native else 1e-9)
        if measure.comparison:
            self._share = max(self._share, measure.comparison.share)
        self._coverage += pair.coverage()
        if not measure.agrees:
            self._differing.append(place)
        elif cause := _mask_cause(pair):
            self._other_mask[place] = cause
        elif measure.needs_other_decoder:
            self._other_decoder.append(place)

    def _doubt(self) -> Doubt | None:
        if self._unbounded:
            return Doubt("sound-without-bound", name=self._unbounded)
        if not self._coverage.compared:
            return Doubt("sounds-show-nothing")
        if self._coverage.share < LEAST_COVERED:
            return Doubt("sounds-too-little-seen", share=self._coverage.share)
        return None

    def _faults(self) -> Iterator[Fault]:
        port = self._port_recipe()
        shown: dict[str, dict[Place, Cause]] = defaultdict(dict)
        for place in sorted([*self._differing, *self._other_mask]):
            for cause in self._causes_at(place, port):
                shown[cause.id][place] = cause
        for id in sorted(shown, key=ORDER.index):
            first, *_ = places = list(shown[id])
            yield Fault(
                cause=shown[id][first],
                places=places,
                tensor=self._reference.name or None,
                mismatch=self._pair_at(first).mismatch() if first in self._differing else None,
                exhibit=_exhibit(self._pair_at(max(places, key=self._richness.__getitem__))),
                alone=port.alone(id) if port else None,
            )

    def _causes_at(self, place: Place, port: PortRecipe | None) -> list[Cause]:
        if place in self._other_mask:
            return [self._other_mask[place]]
        pair = self._pair_at(place)
        causes = port.causes_in(pair) if port else None
        return causes or [cause_without_recipe(pair) or header_cause(pair) or _unknown(pair)]

    def _port_recipe(self) -> PortRecipe | None:
        """The most telling sounds come first, since a poor one fits many recipes."""
        if not (self._reference.recipe and self._differing):
            return None
        port, richness = PortRecipe(self._reference, self._reference.recipe), self._richness
        if agreeing := richness.keys() - set(self._differing):
            ranked = sorted(sorted(agreeing), key=richness.__getitem__)
            for place in dict.fromkeys((ranked[-1], ranked[0])):  # The poorest may show the floor.
                port.keep(self._pair_at(place))
        richest = max(self._differing, key=richness.__getitem__)
        for place in dict.fromkeys([richest, *self._differing]):
            port.learn(self._pair_at(place))
        return port


def _mask_cause(pair: Pair) -> Cause | None:
    for name, mask in pair.masks.items():
        port, python = (np.trim_zeros(one.ravel(), "b") for one in (mask, pair.row.expected[name]))
        if not np.array_equal(port, python):
            return Cause(
                "framing-differs",
                f"for {quoted(pair.row.name)}, the port's {quoted(name)} marks "
                f"{np.count_nonzero(port):,} places as sound, and Python's "
                f"{np.count_nonzero(python):,}; mask the padding as Python does",
            )
    return None


def _unknown(pair: Pair) -> Cause:
    mismatch = pair.mismatch()
    how = plain.how_it_differs(pair.expected, pair.actual, mismatch)
    if mismatch and not pair.precision.is_half and _was_float16(pair.actual):
        how += "; if the port is meant to be in float16, state that with --precision float16"
    elif pair.sound.is_lossy:
        how += "; decoders start a lossy file at different samples, so try it as WAV"
    elif not pair.is_native:
        how += "; it is resampled, so also try files at the model's rate"
    return plain.unknown(pair.row, "", how)


def _was_float16(values: Array) -> bool:
    """A run holds it as float32."""
    has_fractions = not np.array_equal(values, np.rint(values))
    return has_fractions and np.array_equal(values, values.astype(np.float16))


def _exhibit(pair: Pair) -> SoundPair | None:
    expected = pair.reference.by_time(pair.expected)
    if expected.ndim == 1 and pair.actual.ndim == 1:
        return SoundPair(pair.row.name, expected, pair.actual)
    if expected.ndim != 2:
        return None
    views = layout.spectrogram_views(pair.actual, expected.shape[1], pair.reference.is_time_last)
    if not views:
        return None
    actual = views[0][0]
    frames = min(max(layout.heard_length(expected), layout.heard_length(actual)) + 8, LONGEST_SIDE)
    return SoundPair(pair.row.name, expected[:frames].T.copy(), actual[:frames].T.copy())
