"""Gives each wrong row to the causes that explain it, and the rest to `unknown`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.verdict import Cause, Mismatch
from interop.pipeline.answers import activations, labels, orders, pooling
from interop.pipeline.answers.batch import Batch
from interop.pipeline.answers.boxes import BOX
from interop.pipeline.answers.comparison import is_exact
from interop.pipeline.answers.detections import Detections
from interop.pipeline.answers.effect import Tally
from interop.pipeline.answers.guesses import Guess, Spot, explain
from interop.pipeline.answers.pairing import Pair
from interop.pipeline.answers.pictures import box_pair
from interop.pipeline.elements import common_start, is_float
from interop.pipeline.findings import Fault
from interop.pipeline.rows import Place
from interop.pipeline.sources import name_of
from interop.runs.answers import is_text
from interop.text.amounts import counted
from interop.text.names import listed, quoted

Wrong = dict[Place, dict[str, Mismatch | None]]
Batches = Callable[[], Iterator[Batch]]

_OF_EMBEDDINGS = ("pooling-differs", "mask-ignored", "unit-length-differs")
_ORDER = (
    *_OF_EMBEDDINGS,
    "activation-differs",
    "suppression-differs",
    "box-format-differs",
    "box-scale-differs",
    "labels-shifted",
    "unknown",
)


@dataclass
class _Shown:
    """The rows that show one cause, with all that the first of them gives to a report."""

    first: Fault
    tally: Tally
    places: dict[Place, None] = field(default_factory=dict)


class Diagnosis:
    def __init__(self, batches: Batches, wrong: Wrong, noun: str) -> None:
        self._batches, self._wrong, self._noun = batches, wrong, noun
        self._shown: dict[str, _Shown] = {}
        self._vocabularies = orders.Vocabularies()

    def faults(self, total: int) -> list[Fault]:
        """`total` is the number of rows in the run."""
        self._of_boxes()
        self._of_parts()
        shown = [self._shown[id] for id in _ORDER if id in self._shown]
        of_items = [one for one in shown if one.tally.counts_items]
        for batch in self._batches() if of_items else ():
            for (place, pair), one in product(batch.by_place(), of_items):
                if place not in one.places:
                    one.tally.add(pair.expected, pair.expected)
        return [
            replace(one.first, places=sorted(one.places), effect=one.tally.effect(total))
            for one in shown
        ]

    def _note(self, cause: Cause, batch: Batch, row: int, name: str, alone: Tensors) -> None:
        place, pair = batch.places[row], batch.pairs[row]
        if cause.id not in self._shown:
            first = Fault(
                cause=cause,
                places=[place],
                tensor=name or None,
                mismatch=self._wrong[place][name],
                exhibit=box_pair(batch, row) if pair.has_boxes else None,
            )
            self._shown[cause.id] = _Shown(first, Tally(self._noun))
        shown = self._shown[cause.id]
        if place not in shown.places:
            shown.places[place] = None
            if cause.id in _OF_EMBEDDINGS and is_float(pair.expected[name]):
                shown.tally.add(*_embeddings(cause, pair.expected[name], alone[name]))
            else:
                shown.tally.add(pair.expected, alone)

    def _of_boxes(self) -> None:
        if not any(BOX in names for names in self._wrong.values()):
            return
        detections = Detections()
        for batch in self._batches():
            list(detections.examine(batch))
        settled, detections = detections.causes(), Detections()
        for batch in self._batches():
            if not any(place in self._wrong for place in batch.places):
                continue
            for row, symptoms in enumerate(detections.examine(batch)):
                pair = batch.pairs[row]
                if not pair.has_boxes or batch.places[row] not in self._wrong:
                    continue
                causes, how = symptoms.causes, symptoms.unexplained
                for id, alone in symptoms.pending.items():
                    if cause := settled[id]:
                        causes[cause] = alone
                    else:
                        how = how or _other_boxes(pair)
                if how or not causes:
                    causes[_unknown(batch, row, how or _other_boxes(pair))] = pair.actual
                for cause, alone in causes.items():
                    self._note(cause, batch, row, BOX, alone)

    def _of_parts(self) -> None:
        left = {(place, name) for place, names in self._wrong.items() for name in names}
        left -= {(place, BOX) for shown in self._shown.values() for place in shown.places}
        if not left:
            return
        explained: dict[Spot, tuple[Cause, ...]] = {}
        for name, cause in self._renamings({name for _, name in left}):
            explained |= {spot: (cause,) for spot in left if spot[1] == name}
        for causes, spots in explain(self._batches, self._guesses, left - explained.keys()).items():
            explained |= dict.fromkeys(spots, causes)
        for batch in self._batches():
            for row, (place, pair) in enumerate(batch.by_place()):
                names = [name for name in pair.expected if (place, name) in left]
                for name in names:
                    causes = explained.get((place, name), ())
                    alike = [one for one in names if explained.get((place, one), ()) == causes]
                    alone = pair.expected | {one: pair.actual[one] for one in alike}
                    how = "" if causes else _other_part(pair, name, self._wrong[place][name])
                    for cause in causes or [_unknown(batch, row, how)]:
                        self._note(cause, batch, row, name, alone)

    def _renamings(self, names: set[str]) -> Iterator[tuple[str, Cause]]:
        counts = {name: labels.Labels(name) for name in sorted(names)}
        samples: dict[str, Batch] = {}
        for batch in self._batches():
            for place, pair in batch.by_place():
                is_vouched = any(
                    not is_exact(values, pair.actual[name])
                    and name not in self._wrong.get(place, ())
                    for name, values in pair.expected.items()
                )
                for name in names & pair.expected.keys():
                    samples.setdefault(name, batch)
                    counts[name].add(
                        pair.expected[name], pair.actual[name], batch, is_vouched=is_vouched
                    )
        for name, own in counts.items():
            if cause := own.cause(partial(self._vocabularies.of, samples[name], name)):
                yield name, cause

    def _guesses(self, batch: Batch) -> Iterator[Guess]:
        if not any(pair.has_boxes for pair in batch.pairs):
            of_activations = list(activations.guesses(batch))
            yield from pooling.guesses(batch)
            yield from of_activations
            yield from orders.guesses(batch, of_activations, self._vocabularies)


def _embeddings(cause: Cause, expected: Array, actual: Array) -> tuple[Tensors, Tensors]:
    if cause.id == "unit-length-differs":  # Another pooling may have turned it as well.
        actual = expected * (np.linalg.norm(actual) / np.linalg.norm(expected))
    return {"embedding": expected}, {"embedding": actual}


def _unknown(batch: Batch, row: int, how: str) -> Cause:
    where = f"in row {row} of prediction {batch.answered.batch}"
    if (source := batch.source_at(row)) is not None:
        where = f"for {quoted(name_of(source))}"
    elif len(batch.pairs) == 1:
        where = f"in prediction {batch.answered.batch}"
    return Cause("unknown", f"{where}, {how}")


def _other_boxes(pair: Pair) -> str:
    own, port = len(pair.expected[BOX]), len(pair.actual[BOX])
    if own != port:
        return f"the port has {counted(port, 'box', 'es')}, and Python has {own:,}"
    return "the port's boxes, scores or labels are not Python's"


def _other_part(pair: Pair, name: str, mismatch: Mismatch | None) -> str:
    expected, actual = pair.expected[name], pair.actual[name]
    subject = f"the port's {quoted(name)}" if name else "the port's answer"
    if expected.shape != actual.shape:
        if all(side.ndim < 2 and (is_text(side) or not side.size) for side in (expected, actual)):
            own, port = (
                listed(map(str, side.ravel()), 4) if side.size else "empty"
                for side in (expected, actual)
            )
            return f"{subject} is {port}, and Python's is {own}"
        return f"{subject} has shape {actual.shape}, and Python's {expected.shape}"
    if mismatch:
        at = f" at {list(mismatch.index)}" if mismatch.index else ""
        return f"{subject} is {mismatch.actual:.8g}{at}, and Python's {mismatch.expected:.8g}"
    index = tuple(map(int, np.argwhere(np.atleast_1d(expected != actual))[0]))
    own, port = (str(np.atleast_1d(side)[index]) for side in (expected, actual))
    at = f" at {list(index)}" if expected.size > 1 else ""
    if is_text(expected) and (start := len(common_start([own, port]))) > 40:
        own, port = (f"...{text[start - 20 :]}" for text in (own, port))
    return f"{subject} is {quoted(port)}{at}, and Python's {quoted(own)}"
