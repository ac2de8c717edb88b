"""Which of the reference's inputs are its token ids and its mask, and how it pads them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.pipeline.elements import is_whole
from interop.pipeline.preprocess import Preprocess

Ids = tuple[int, ...]


class NotTokens(Exception):
    """The ids are missing, or are something other than a row of whole numbers."""


@dataclass(frozen=True)
class Tokens:
    """One row of ids, without its padding."""

    ids: Ids
    before: int = 0
    after: int = 0
    """How much padding there is on each side."""
    exposed: int | None = None
    """The id of that padding, if no mask hides it."""

    @property
    def padding(self) -> int:
        return self.before + self.after

    @property
    def width(self) -> int:
        return len(self.ids) + self.padding

    @property
    def span(self) -> slice:
        return slice(self.before, self.before + len(self.ids))

    def without(self, pad: int, *, left: bool) -> "Tokens":
        count = run_of(pad, self.ids, left=left)
        if not count:
            return self
        if left:
            return Tokens(self.ids[count:], self.before + count, self.after, exposed=pad)
        return Tokens(self.ids[:-count], self.before, self.after + count, exposed=pad)


@dataclass(frozen=True, kw_only=True)
class Layout:
    ids: str
    mask: str | None
    per_token: tuple[str, ...]
    """The other inputs with a value for each token, such as token types. The mask is one."""
    pad: int | None
    """None if the reference never pads."""
    pads_left: bool
    width: int | None
    """If it pads every text to one length, whatever else is in the batch."""
    word: str
    """One that the reference makes tokens of."""

    def tokens(self, inputs: Tensors) -> Tokens:
        ids = ids_of(inputs[self.ids])
        if self.mask is not None:
            return masked(ids, inputs[self.mask])
        if self.pad is None:
            return Tokens(ids)
        return Tokens(ids).without(self.pad, left=self.pads_left)

    def inputs(self, ids: Ids, like: Tensors, padded_as: Tokens | None = None) -> Tensors:
        """The model's inputs for these ids. `like` is one of the reference's rows."""
        own = self.tokens(like)
        padding = max(self.width - len(ids), 0) if self.width else 0
        sides = (padding, 0) if self.pads_left else (0, padding)
        pad = self.pad or 0
        if padded_as:
            sides = padded_as.before, padded_as.after
            pad = pad if padded_as.exposed is None else padded_as.exposed
        inputs = dict(like)
        for name in self.per_token:
            values = like[name][own.span][: len(ids)]
            if not len(values):
                values = np.full(1, name == self.mask, like[name].dtype)[: len(ids)]
            inputs[name] = np.pad(np.pad(values, (0, len(ids) - len(values)), "edge"), sides)
        if self.mask is not None and padded_as and padded_as.exposed is not None:
            inputs[self.mask] = np.ones_like(inputs[self.mask])
        padded = np.pad(np.array(ids, np.int64), sides, constant_values=pad)
        return inputs | {self.ids: padded.astype(like[self.ids].dtype)}


def ids_of(values: Array) -> Ids:
    if np.squeeze(values).ndim > 1 or not is_whole(values):
        raise NotTokens
    return tuple(map(int, values.ravel().tolist()))


def masked(ids: Ids, mask: Array) -> Tokens:
    """From the first token that the mask shows to the last."""
    shown = np.flatnonzero(mask)
    start, end = (int(shown[0]), int(shown[-1]) + 1) if shown.size else (0, 0)
    return Tokens(ids[start:end], before=start, after=len(ids) - end)


def run_of(value: int, ids: Ids, *, left: bool) -> int:
    """How often it is repeated at that end."""
    from_end = ids if left else ids[::-1]
    return next((count for count, one in enumerate(from_end) if one != value), len(ids))


def layout_of(preprocess: Preprocess, words: Iterable[str]) -> Layout | None:
    """None if the reference gives no token ids, which grow in number as a word is repeated."""
    for word in words:
        texts = [word, f"{word} {word}", f"{word} {word} {word}"]
        try:
            alone = [preprocess.alone(text) for text in texts]
        except InputError:
            continue
        try:
            together = preprocess.rows(texts)
        except InputError:  # It cannot stack rows of different lengths.
            together = alone
        if layout := _layout(word, together, alone[0]):
            return layout
    return None


def _layout(word: str, rows: list[Tensors], alone: Tensors) -> Layout | None:
    short, _, long = rows
    names = [name for name, values in long.items() if values.ndim == 1 and is_whole(values)]
    flags = [name for name in names if np.isin(long[name], (0, 1)).all()]
    candidates = [name for name in names if name not in flags]
    if not candidates:
        return None
    ids = min(candidates, key=lambda name: (not name.endswith("input_ids"), -long[name].size))
    per_token = [
        name
        for name in long
        if name != ids and all(row[name].shape == row[ids].shape for row in rows)
    ]
    masks = (name for name in flags if name in per_token and long[name].sum() > short[name].sum())
    mask = next(masks, None)
    is_padded = short[ids].size == long[ids].size
    for left in (False, True):
        edge = 0 if left else -1
        if is_padded and mask is not None and short[mask][edge]:
            continue
        layout = Layout(
            ids=ids,
            mask=mask,
            per_token=tuple(per_token),
            pad=int(short[ids][edge]) if is_padded else None,
            pads_left=left,
            width=short[ids].size if is_padded and alone[ids].size == long[ids].size else None,
            word=word,
        )
        once, twice, thrice = (layout.tokens(row).ids for row in rows)
        is_parsed = word in map(str, once)
        if len(once) < len(twice) < len(thrice) and not is_parsed:
            return layout
    return None
