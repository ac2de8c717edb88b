"""Each text with both sides' tokens, and what is wrong with its padding, mask or token types."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.pipeline.rows import Row, Rows
from interop.pipeline.texts.habits import Habit
from interop.pipeline.texts.layout import Layout, NotTokens, Tokens, ids_of, masked, run_of
from interop.text.names import quoted

PADDING = "token-padding-differs"


class Padding(NamedTuple):
    """What a port pads with, where no mask hides it."""

    id: int
    left: bool
    shift: int = 0
    """How much higher than the reference's its other ids are."""


@dataclass(frozen=True, eq=False)
class Pair:
    row: Row
    text: str
    expected: Tokens
    actual: Tokens
    mask: Array | None
    """The port's."""
    mask_is_wrong: bool
    """If so, it says nothing of where the padding is."""

    @property
    def ids_differ(self) -> bool:
        return self.actual.ids != self.expected.ids

    def without(self, padding: Padding | None) -> "Pair":
        if padding is None or not self.ids_differ:
            return self
        actual = self.actual.without(padding.id, left=padding.left)
        # A port may pad with its end token, and the first of those is then no padding.
        own = run_of(padding.id - padding.shift, self.expected.ids, left=padding.left)
        kept = (padding.id,) * min(own, len(self.actual.ids) - len(actual.ids))
        if padding.left:
            actual = replace(actual, ids=kept + actual.ids, before=actual.before - len(kept))
        else:
            actual = replace(actual, ids=actual.ids + kept, after=actual.after - len(kept))
        return self if actual.ids == self.actual.ids else replace(self, actual=actual)


class Pairs:
    def __init__(self, rows: Rows, layout: Layout, *, trusts_mask: bool = True) -> None:
        """A mask that is wrong in most rows is not trusted in those where that cannot be seen."""
        self.rows, self.layout, self._trusts_mask = rows, layout, trusts_mask

    def __iter__(self) -> Iterator[Pair]:
        return map(self.of, self.rows)

    def of(self, row: Row, shift: int = 0) -> Pair:
        """`shift` is that of the special tokens, which may have moved one onto the padding's id."""
        layout = self.layout
        if layout.ids not in row.actual:
            raise NotTokens
        expected, ids = layout.tokens(row.expected), ids_of(row.actual[layout.ids])
        mask = _own_mask(row) if layout.mask is None else row.actual.get(layout.mask)
        actual, is_wrong = Tokens(ids), False
        if mask is not None:
            mask = mask.ravel()
            is_wrong = _is_wrong(mask, Tokens(ids), expected)
            if not (is_wrong or self._trusts_mask):
                is_wrong = masked(ids, mask).ids != expected.ids
            actual = actual if is_wrong else masked(ids, mask)
        pair = Pair(row, str(row.source), expected, actual, mask, is_wrong)
        if layout.pad is not None and (layout.mask is None or mask is None or is_wrong):
            return pair.without(Padding(layout.pad, layout.pads_left, shift))
        return pair


def _own_mask(row: Row) -> Array | None:
    """One that only the port has."""
    masks = (values for name, values in row.extra.items() if "mask" in name.lower() or name == "1")
    return next(masks, None)


def _is_wrong(mask: Array, whole: Tokens, expected: Tokens) -> bool:
    if mask.size != whole.width or not np.isin(mask, (0, 1)).all():
        return True
    shown, count = masked(whole.ids, mask), len(expected.ids)
    if not count or shown.ids == expected.ids:
        return False
    if whole.ids[:count] == expected.ids:
        return not mask[:count].all()
    if whole.ids[-count:] == expected.ids:
        return not mask[-count:].all()
    hidden = whole.ids[: shown.before] + whole.ids[shown.span.stop :]
    hides_text = len(set(hidden)) > 1 or (expected.ids[0] in hidden and len(set(whole.ids)) > 1)
    return hides_text and len(set(shown.ids)) < 2 and expected.ids[0] not in shown.ids


def unmasked_padding(sample: Sequence[Pair], layout: Layout, unknown: int | None) -> Padding | None:
    """An id that the port repeats at one end of its rows."""
    if any(pair.actual.padding and pair.actual.exposed is None for pair in sample):
        return _shown_in_part(sample, layout)
    for left in (layout.pads_left, not layout.pads_left):
        ends = Counter(pair.actual.ids[0 if left else -1] for pair in sample if pair.actual.ids)
        for pad, _ in ends.most_common(3):
            is_usual = pad in (0, layout.pad)
            if (is_usual or pad != unknown) and _is_padding(Padding(pad, left), is_usual, sample):
                return Padding(pad, left)
    return None


def _shown_in_part(sample: Sequence[Pair], layout: Layout) -> Padding | None:
    """Of a port whose mask hides padding, but may show some of it after the end token."""
    if len({pair.expected.ids[-1:] for pair in sample}) > 1:
        return None
    for pair in sample:
        ids, count = ids_of(pair.row.actual[layout.ids]), len(pair.expected.ids)
        shows_more = pair.actual.after and len(pair.actual.ids) > count
        is_padded = ids[:count] == pair.expected.ids and len(set(ids[count:])) == 1
        if shows_more and is_padded and ids[-1] not in pair.expected.ids:
            return Padding(ids[-1], left=False)
    return None


def _is_padding(padding: Padding, is_usual: bool, sample: Sequence[Pair]) -> bool:
    counts = [len(pair.actual.ids) - len(pair.without(padding).actual.ids) for pair in sample]
    runs = [count for count in counts if count]
    if not runs:
        return False
    # One more in every row is a special token, and a few in a few rows may be a word's pieces.
    if is_usual:
        is_in_some = len(runs) < len(counts) and padding.id == 0 and not padding.left
        return median(runs) > 1 or max(runs) > 3 or is_in_some
    if len(set(runs)) == 1 and runs[0] <= 3:
        return False
    is_a_token = any(padding.id in pair.expected.ids[1:-1] for pair in sample)
    return median(runs) > 1 and 3 * len(runs) >= len(counts) and (max(runs) > 7 or not is_a_token)


def padding_fault(pair: Pair, layout: Layout) -> Habit | None:
    expected, actual = pair.expected, pair.actual
    own_side, other_side = ("left", "right") if layout.pads_left else ("right", "left")
    is_other_side = actual.after if layout.pads_left else actual.before
    if actual.ids and is_other_side and not _counts_positions(pair):
        python = "does not pad" if layout.pad is None else f"on the {own_side}"
        says = f"the port pads on the {other_side}, and Python {python}, which moves the positions"
        return Habit(PADDING, says, fix=f"pad on the {own_side}")
    if pair.mask_is_wrong or (actual.padding and actual.exposed is None):
        return None
    if actual.padding and (layout.pad is None or (layout.mask and pair.mask is not None)):
        python = "does not pad" if layout.pad is None else "hides its own"
        says = f"no mask hides the port's padding, and Python {python}"
        return Habit(PADDING, says, fix="give a mask that is 0 at the padding")
    if actual.padding and actual.exposed != layout.pad:
        says = f"the port pads with {actual.exposed} and no mask, and Python with {layout.pad}"
        return Habit(PADDING, says, fix=f"pad with {layout.pad}")
    if layout.width and not layout.mask:
        if actual.width < layout.width or (actual.padding and actual.width > layout.width):
            says = f"Python pads to {layout.width:,} tokens with no mask, and the port does not"
            return Habit(PADDING, says, fix=f"pad to {layout.width:,}")
    elif actual.padding and actual.width != expected.width:
        says = "the port pads to another length than Python, and records no mask"
        # Any fault in the longest text of a batch changes the length of all.
        return Habit(PADDING, says, fix="mask the padding", may_follow=layout.width is None)
    return None


def _counts_positions(pair: Pair) -> bool:
    """Whether the port masks its padding, and tells the model that its text starts at 0."""
    actual = pair.actual
    return actual.exposed is None and any(
        values.ravel()[actual.span].tolist() == list(range(len(actual.ids)))
        for name, values in pair.row.extra.items()
        if "position" in name.lower()
    )


def input_faults(pair: Pair, layout: Layout) -> Iterator[Habit]:
    """In the mask and the token types."""
    if pair.mask_is_wrong:
        assert pair.mask is not None
        yield _input_fault(layout.mask or "mask", pair.mask, np.ones(1))
        return
    agrees = not pair.ids_differ
    if layout.mask is None and pair.mask is not None and not pair.mask[pair.actual.span].all():
        yield _input_fault("mask", pair.mask, np.ones(1))
    for name in filter(pair.row.actual.__contains__, layout.per_token):
        expected, actual = pair.row.expected[name], pair.row.actual[name].ravel()
        is_padding_seen = layout.mask is None and actual.size == expected.size and agrees
        if actual.size == pair.actual.width and not (is_padding_seen and pair.mask is None):
            expected, actual = expected[pair.expected.span], actual[pair.actual.span]
        if agrees:
            is_right = np.array_equal(expected, actual)
        else:
            is_right = np.unique(expected).size != 1 or bool((actual == expected[0]).all())
        if not is_right:
            yield _input_fault(name, actual, expected)


def _input_fault(name: str, actual: Array, expected: Array) -> Habit:
    if np.unique(actual).size == 1 and (expected != actual[0]).any():
        says = f"the port's {quoted(name)} is {float(actual[0]):g} for every token, unlike Python's"
        return Habit("input-missing", says, fix="fill it as Python does", input=name)
    return other_values(name)


def other_values(name: str) -> Habit:
    return Habit("unknown", f"the port's {quoted(name)} is not Python's", input=name)
