"""Judges the inputs that a port made from sounds."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from interop.base.arrays import Array
from interop.base.exhibits import LONGEST_SIDE, SoundPair
from interop.base.remarks import Doubt
from interop.base.verdict import Cause
from interop.numerics.coverage import LEAST_COVERED
from interop.numerics.precision import Precision
from interop.pipeline import plain
from interop.pipeline.findings import Fault, Findings
from interop.pipeline.rows import Place, Row, Rows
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


@dataclass
class _Tally:
    """Of one pass over the sounds."""

    kinds: Kinds = field(default_factory=Kinds)
    share: float = 0.0
    covered: int = 0
    compared: int = 0
    richness: dict[Place, float] = field(default_factory=dict)
    differing: list[Place] = field(default_factory=list)
    other_decoder: list[Place] = field(default_factory=list)
    other_mask: dict[Place, Cause] = field(default_factory=dict)
    unbounded: str | None = None

    def add(self, pair: Pair) -> None:
        measure, place = pair.measure, pair.row.place
        self.kinds.add(pair.sound, pair.reference.recipe)
        if measure.lacks_bound:
            self.unbounded = self.unbounded or pair.row.name
            return
        self.richness[place] = pair.sound.richness * (1 if pair.is_native else 1e-9)
        if measure.comparison:
            self.share = max(self.share, measure.comparison.share)
        covered, compared = pair.coverage()
        self.covered, self.compared = self.covered + covered, self.compared + compared
        if not measure.agrees:
            self.differing.append(place)
        elif cause := _mask_cause(pair):
            self.other_mask[place] = cause
        elif measure.needs_other_decoder:
            self.other_decoder.append(place)

    @property
    def doubt(self) -> Doubt | None:
        if self.unbounded:
            return Doubt("sound-without-bound", name=self.unbounded)
        if not self.compared:
            return Doubt("sounds-show-nothing")
        if self.covered < LEAST_COVERED * self.compared:
            return Doubt("sounds-too-little-seen", share=self.covered / self.compared)
        return None


def judge(rows: Rows, precision: Precision) -> Findings:
    first = next(iter(rows))
    names = [name for name in first.actual if not layout.is_mask(first.expected[name])]
    if not names:
        return plain.judge(rows, precision)
    name = max(names, key=lambda name: first.expected[name].size)
    with TemporaryDirectory(prefix="tfmirror-") as folder:
        reference = Reference(rows.preprocess, name, Path(folder))
        reference.fit(read_sound(Path(first.source)))

        def pair_of(row: Row) -> Pair:
            return Pair(row, reference, rows.preprocess, precision)

        tally = _Tally()
        for row in rows:
            tally.add(pair_of(row))
        faults = list(_faults(tally, reference, lambda place: pair_of(rows.at(place))))
    if others := [other for other in names if other != name]:
        has_unknown = any(fault.cause.id == "unknown" for fault in faults)
        faults += [] if has_unknown else plain.judge(rows, precision, others).faults
    allowed = [Fault(cause=_OTHER_DECODER, places=tally.other_decoder)]
    return Findings(
        faults=faults,
        allowed=allowed if tally.other_decoder else [],
        share=tally.share,
        coverage=tally.covered / tally.compared if tally.compared else 0.0,
        doubt=tally.doubt,
        unmet=tally.kinds.unmet,
    )


def _faults(
    tally: _Tally, reference: Reference, pair_at: Callable[[Place], Pair]
) -> Iterator[Fault]:
    port = PortRecipe(reference, reference.recipe) if reference.recipe else None
    if port and tally.differing:
        _teach(port, tally, pair_at)
    causes: dict[str, Cause] = {}
    places: dict[str, list[Place]] = {}
    for place in sorted([*tally.differing, *tally.other_mask]):
        if place in tally.other_mask:
            shown = [tally.other_mask[place]]
        else:
            pair = pair_at(place)
            shown = (port and port.causes_in(pair)) or [
                cause_without_recipe(pair) or header_cause(pair) or _unknown(pair)
            ]
        for cause in shown:
            causes.setdefault(cause.id, cause)
            places.setdefault(cause.id, []).append(place)
    for cause in sorted(causes.values(), key=lambda cause: ORDER.index(cause.id)):
        own = places[cause.id]
        yield Fault(
            cause=cause,
            places=own,
            tensor=reference.name or None,
            mismatch=pair_at(own[0]).mismatch() if own[0] in tally.differing else None,
            exhibit=_exhibit(pair_at(max(own, key=tally.richness.__getitem__))),
            alone=port.alone(cause.id) if port else None,
        )


def _teach(port: PortRecipe, tally: _Tally, pair_at: Callable[[Place], Pair]) -> None:
    """The most telling sounds come first, since a poor one fits many recipes."""
    if agreeing := tally.richness.keys() - set(tally.differing):
        ranked = sorted(sorted(agreeing), key=tally.richness.__getitem__)
        for place in dict.fromkeys((ranked[-1], ranked[0])):  # The poorest may show the floor.
            port.keep(pair_at(place))
    richest = max(tally.differing, key=tally.richness.__getitem__)
    for place in dict.fromkeys([richest, *tally.differing]):
        port.learn(pair_at(place))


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
    if mismatch is None:
        how = f"has shape {pair.actual.shape}, and Python's {pair.expected.shape}"
    else:
        how = f"is {mismatch.actual:.7g} at {list(mismatch.index)}, "
        how += f"and Python's {mismatch.expected:.7g}"
    if mismatch and not pair.precision.is_half and _was_float16(pair.actual):
        how += "; if the port is meant to be in float16, state that with --precision float16"
    elif pair.sound.is_lossy:
        how += "; decoders start a lossy file at different samples, so try it as WAV"
    elif not pair.is_native:
        how += "; it is resampled, so also try files at the model's rate"
    return Cause("unknown", f"for {quoted(pair.row.name)}, the port's input {how}")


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
