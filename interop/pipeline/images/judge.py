"""Judges the inputs that a port made from images."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from interop.base.remarks import Doubt
from interop.base.verdict import Cause
from interop.numerics.coverage import CEILING
from interop.numerics.precision import Precision
from interop.pipeline import plain
from interop.pipeline.findings import Findings
from interop.pipeline.images.comparison import Comparison
from interop.pipeline.images.direct import LARGEST_ERROR, float_share
from interop.pipeline.images.kinds import Met
from interop.pipeline.images.outcome import Difference, Outcome
from interop.pipeline.images.pictures import Picture
from interop.pipeline.images.reference import Reference
from interop.pipeline.images.tally import Tally
from interop.pipeline.images.tensors import as_planes, mask_input, pixel_inputs, without_padding
from interop.pipeline.rows import Place, Row, Rows
from interop.text.names import quoted

_CAUSAL_ORDER = (
    "pixel-format-differs",
    "orientation-ignored",
    "crop-differs",
    "resize-differs",
    "data-channels-swapped",
    "data-scaled",
    "data-normalized",
    "data-flipped",
    "data-layout-differs",
    "unknown",
)


def judge(rows: Rows, precision: Precision) -> Findings:
    first = next(iter(rows))
    names = [name for name in pixel_inputs(first.expected) if name in first.actual]
    if not names:
        return plain.judge(rows, precision)
    with TemporaryDirectory(prefix="tfmirror-") as folder:
        pixels = _PixelJudge(rows, precision, Path(folder))
        pixels.judge(names)
        unmet = pixels.met.unmet()
    findings = Findings(
        faults=[pixels.faults[id].fault() for id in _CAUSAL_ORDER if id in pixels.faults],
        allowed=[tally.fault() for tally in pixels.allowed.values()],
        share=pixels.share,
        coverage=pixels.covered / pixels.compared if pixels.compared else 1.0,
        doubt=None if pixels.met.has_contrast else Doubt("images-blank"),
        unmet=unmet,
    )
    return plain.with_other_inputs(findings, rows, precision, pixels.other_inputs)


class _PixelJudge:
    def __init__(self, rows: Rows, precision: Precision, folder: Path) -> None:
        self._rows, self._precision, self._folder = rows, precision, folder
        self._comparisons: dict[str, Comparison] = {}
        self.faults: dict[str, Tally] = {}
        self.allowed: dict[str, Tally] = {}
        self.met = Met()
        self.other_inputs: set[str] = set()
        """Those that are neither pixels nor, in every row, the mask of their padding."""
        self.share, self.compared, self.covered = 0.0, 0, 0

    def judge(self, names: list[str]) -> None:
        """Plain sources are explained first. On the others, two causes may look alike."""
        later: list[tuple[Place, str]] = []
        for row in self._rows:
            masks = (mask_input(row.expected, name) for name in names)
            self.other_inputs |= row.actual.keys() - {*names, *masks}
            picture = Picture(Path(row.source))
            for name in names:
                if self._agrees_at_a_glance(row, name, picture):
                    continue
                if picture.is_plain:
                    self._compare(row, name, picture)
                else:
                    later.append((row.place, name))
        for place, name in later:
            row = self._rows.at(place)
            self._compare(row, name, Picture(Path(row.source)))

    def _agrees_at_a_glance(self, row: Row, name: str, picture: Picture) -> bool:
        expected, actual = without_padding(row.expected, name), without_padding(row.actual, name)
        if name not in self._comparisons:
            reference = Reference(self._rows.preprocess, name, self._folder, picture, expected)
            self._comparisons[name] = Comparison(reference, self._precision)
        comparison = self._comparisons[name]
        reference = comparison.reference
        self.met.add(picture, expected, reference)
        if levels := reference.levels_for(expected):
            brightness = np.rint(levels.to_levels(expected[:, ::5, ::5]))
            self.compared += int(np.count_nonzero(brightness))
            self.covered += int(np.count_nonzero(CEILING * brightness > LARGEST_ERROR))
        self._note(Outcome(0.0, _padding_faults(row, name, self._precision)), row, name)
        share = comparison.at_a_glance(picture, expected, actual)
        if share <= 1:
            self.share = max(self.share, share)
        return share <= 1

    def _compare(self, row: Row, name: str, picture: Picture) -> None:
        expected, actual = without_padding(row.expected, name), without_padding(row.actual, name)
        comparison = self._comparisons[name]
        outcome = comparison.compare(picture, expected, actual)
        if outcome.faults:  # Its own share is of the recipe that explains them.
            share = comparison.at_a_glance(picture, expected, actual)
            outcome = Outcome(share, outcome.faults, outcome.allowed)
        self._note(outcome, row, name)

    def _note(self, outcome: Outcome, row: Row, name: str) -> None:
        self.share = max(self.share, outcome.share)
        for tallies, differences in (
            (self.faults, outcome.faults),
            (self.allowed, outcome.allowed),
        ):
            for difference in differences:
                tally = Tally(name, self._comparisons[name].reference)
                tallies.setdefault(difference.cause.id, tally).add(difference, row)


def _padding_faults(row: Row, name: str, precision: Precision) -> list[Difference]:
    """Padding may have any size that the mask hides. A convolution still reads its values."""
    mask = mask_input(row.expected, name)
    if mask is None or mask not in row.actual:
        return []
    if mask_input(row.actual, name) != mask:
        if np.array_equal(row.actual[mask], row.expected[mask]):
            return []
        summary = (
            f"for {quoted(row.name)}, the port's {quoted(mask)} is not ones over the image and "
            "zeros over the padding to its right and below, as Python's is"
        )
        return [Difference(Cause("unknown", summary))]
    fills = []
    for inputs in (row.actual, row.expected):
        is_padding = np.squeeze(inputs[mask]) == 0
        fills.append(as_planes(inputs[name])[:, is_padding].astype(float))
    actual, expected = fills
    if not actual.size or not expected.size or len(actual) != len(expected):
        return []
    wanted = np.broadcast_to(expected[:, :1], actual.shape)
    limit = 8 * precision.rounding * max(np.abs(wanted[:, 0]).max(), 1)
    if (expected != expected[:, :1]).any() or float_share(wanted, actual, limit) <= 1:
        return []
    worst = actual[:, np.abs(actual - wanted).max(axis=0).argmax()]
    own, theirs = (", ".join(f"{value:.4g}" for value in one) for one in (worst, wanted[:, 0]))
    summary = f"the port pads the batch with ({own}); Python with ({theirs}); use Python's fill"
    return [Difference(Cause("crop-differs", summary))]
