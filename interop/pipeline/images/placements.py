"""Which part of a source lands where in the model's input."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, product
from math import ceil, floor
from typing import NamedTuple

Size = tuple[int, int]
"""Height and width."""

_ROUNDINGS: tuple[Callable[[float], int], ...] = (floor, round, ceil)
_USUAL_MARGINS = (256 / 224, 232 / 224)
"""By how much the resized image exceeds its crop."""


class Span(NamedTuple):
    """Along one axis, `kept` source pixels from `first` are resized to `size` pixels, which
    begin at `offset` in an output of `length`. A negative offset crops, and a positive one pads.
    """

    first: int
    kept: int
    size: float
    offset: float
    length: int

    @property
    def inside(self) -> range:
        """The output pixels that show the source."""
        start, stop = ceil(self.offset - 0.5), ceil(self.offset + self.size - 0.5)
        return range(max(start, 0), min(stop, self.length))

    def position(self, in_source: float) -> float:
        return self.offset + (in_source - self.first) * self.size / self.kept

    def moved(self, start: float, stop: float) -> "Span":
        """With the resized image's two edges moved by so many output pixels."""
        return self._replace(size=self.size + stop - start, offset=self.offset + start)

    def mirrored(self, source_length: int) -> "Span":
        first = source_length - self.first - self.kept
        return self._replace(first=first, offset=self.length - self.offset - self.size)


class Placement(NamedTuple):
    rows: Span
    columns: Span

    @property
    def output(self) -> Size:
        return self.rows.length, self.columns.length

    @property
    def inside(self) -> tuple[slice, slice, slice]:
        """As an index into planes of shape (channels, height, width)."""
        rows, columns = self.rows.inside, self.columns.inside
        return slice(None), slice(rows.start, rows.stop), slice(columns.start, columns.stop)

    @property
    def is_padded(self) -> bool:
        return any(len(span.inside) < span.length for span in self)

    @property
    def is_centred(self) -> bool:
        return all(abs(2 * span.offset + span.size - span.length) <= 1 for span in self)

    @property
    def resizes(self) -> bool:
        return any(span.size != span.kept or span.offset % 1 for span in self)

    @property
    def shrinks(self) -> bool:
        return any(span.size < span.kept for span in self)

    def distance(self, other: "Placement") -> float:
        """How far apart the two put an edge of the source, at most, in output pixels."""
        pairs = zip(self, other, strict=True)
        return max(
            abs(own.position(edge) - theirs.position(edge))
            for own, theirs in pairs
            for edge in (own.first, own.first + own.kept)
        )

    def transposed(self) -> "Placement":
        return Placement(self.columns, self.rows)

    def fits(self, source: Size, output: Size) -> bool:
        return self.output == output and all(
            span.size >= 1 and span.inside and 0 <= span.first <= length - span.kept < length
            for span, length in zip(self, source, strict=True)
        )


def placed(source: Size, output: Size, size: Sequence[float], offset: Sequence[float]) -> Placement:
    """The whole source, resized to `size`."""
    rows, columns = (Span(0, source[i], size[i], offset[i], output[i]) for i in (0, 1))
    return Placement(rows, columns)


def usual_placements(source: Size, output: Size, hints: Sequence[Placement]) -> list[Placement]:
    """By the rules that libraries follow, with the sizes that `hints` had for other sources.

    The likeliest come first.
    """
    found: list[Placement] = []
    stretched = [(hint.rows.size, hint.columns.size) for hint in hints]
    for size in (output, *stretched):
        found += _anchored(source, output, size)
    cover = max(output[0] / source[0], output[1] / source[1])
    contain = min(output[0] / source[0], output[1] / source[1])
    scales = [cover, contain, 1, *(cover * margin for margin in _USUAL_MARGINS)]
    scales += [min(size) / min(source) for size in stretched]
    for scale, whole in product(scales, _ROUNDINGS):
        rounded = [whole(round(length * scale, 6)) for length in source]
        found += _anchored(source, output, rounded)
    found += _cropped_first(source, output, cover)
    found.sort(key=lambda one: _unlikeness(one, hints[0]))
    own = [hint for hint in hints if _keeps_all(hint, source)]
    return [one for one in dict.fromkeys(own + found) if one.fits(source, output)]


def zoomed_placements(source: Size, output: Size) -> Iterator[Placement]:
    """Centre crops of any margin, roughly."""
    cover = max(output[0] / source[0], output[1] / source[1])
    for step in range(1, 14):
        zoom = 1.05**step
        for size in (output, (source[0] * cover, source[1] * cover)):
            yield next(_anchored(source, output, [round(length * zoom) for length in size]))


def centred_near(source: Size, rough: Placement) -> list[Placement]:
    """Centre crops whose margin is within a few pixels of a rough one's."""
    output = rough.output
    scales = [span.size / span.kept for span in rough]
    short = round(min(source) * sum(scales) / 2)
    found: list[Placement] = []
    for change in range(-3, 4):
        stretched = [round(span.size) + change for span in rough]
        scaled = [length * (short + change) / min(source) for length in source]
        for size in (stretched, list(map(floor, scaled)), list(map(ceil, scaled))):
            found += islice(_anchored(source, output, size), 4)
    return [one for one in dict.fromkeys(found) if one.fits(source, output)]


def neighbours(placement: Placement, step: int) -> Iterator[Placement]:
    """With one axis's edges moved by `step`, in the output or, for a crop, in the source."""
    for axis, span in enumerate(placement):
        for start, stop in product((0, -step, step), repeat=2):
            moved = [span.moved(start, stop)]
            if span.first:
                moved += [span._replace(first=span.first + start, kept=span.kept + stop - start)]
            for one in moved:
                yield (
                    Placement(one, placement.columns)
                    if axis == 0
                    else Placement(placement.rows, one)
                )


def _unlikeness(placement: Placement, hint: Placement) -> tuple[bool, bool, float]:
    """A rule pads or does not, centres or does not, and fixes the short side or the long one."""
    own, theirs = (sorted(span.size for span in one) for one in (placement, hint))
    change = min(abs(own[0] - theirs[0]), abs(own[1] - theirs[1]))
    return placement.is_padded != hint.is_padded, placement.is_centred != hint.is_centred, change


def _keeps_all(placement: Placement, source: Size) -> bool:
    """Whether it was made for a source of this size, as far as that shows."""
    return all(
        abs(2 * span.first + span.kept - length) <= 1
        for span, length in zip(placement, source, strict=True)
    )


def _anchored(source: Size, output: Size, size: Sequence[float]) -> Iterator[Placement]:
    """In the centre, with an odd pixel on either side; at the top left; at the bottom right."""
    spare = [output[axis] - size[axis] for axis in (0, 1)]
    for down, across in product((ceil, floor), repeat=2):
        yield placed(source, output, size, (down(spare[0] / 2), across(spare[1] / 2)))
    yield placed(source, output, size, (0, 0))
    yield placed(source, output, size, spare)


def _cropped_first(source: Size, output: Size, cover: float) -> Iterator[Placement]:
    exact = [length * cover for length in source]
    yield placed(source, output, exact, [(output[axis] - exact[axis]) / 2 for axis in (0, 1)])
    for margin, whole, half in product((1, _USUAL_MARGINS[0]), _ROUNDINGS[:2], (floor, ceil)):
        spans = []
        for length, out in zip(source, output, strict=True):
            count = whole(round(out / cover / margin, 6))
            spans.append(Span(half((length - count) / 2), count, out, 0, out))
        yield Placement(*spans)
