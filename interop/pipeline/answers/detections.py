"""Names the faults in boxes. A box is known by its score, so each fault shows by itself."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.verdict import Cause
from interop.pipeline.answers.activations import origin_of, score_guesses
from interop.pipeline.answers.batch import Batch
from interop.pipeline.answers.boxes import BOX, LABEL, SCORE, taken
from interop.pipeline.answers.comparison import is_exact
from interop.pipeline.answers.geometry import Geometry, at_edge, corners, fit, likely_form
from interop.pipeline.answers.guesses import is_close, tolerance
from interop.pipeline.answers.labels import Labels
from interop.pipeline.answers.pairing import Pair
from interop.pipeline.answers.pictures import size_of_source
from interop.pipeline.answers.suppression import Suppression, Union
from interop.pipeline.elements import is_whole
from interop.text.names import quoted

LABELS, KEPT = "labels-shifted", "suppression-differs"
"""These causes need all rows. Until then, a row only says that its labels or its set differ."""


@dataclass
class Symptoms:
    """Of one row. Each comes with the answer as it would be with that fault alone."""

    causes: dict[Cause, Tensors] = field(default_factory=dict)
    pending: dict[str, Tensors] = field(default_factory=dict)
    unexplained: str | None = None


class Detections:
    def __init__(self) -> None:
        self._labels, self._suppression = Labels(LABEL), Suppression()
        self._forms: tuple[str, str, bool] | None = None
        self._activation: Cause | None = None
        self._are_candidates = True
        """Whether each box that only the port has is one of those in the outputs."""

    def causes(self) -> dict[str, Cause | None]:
        """For what was pending. A set that another activation changes is that one's fault."""
        kept = self._suppression.cause(have_one_activation=self._activation is None)
        return {
            LABELS: self._labels.cause(vocabulary=list),
            KEPT: (kept if self._are_candidates else None) or self._activation,
        }

    def examine(self, batch: Batch) -> Iterator[Symptoms]:
        """For each row. It also takes note of those that agree, which a cause must fit too."""
        activation, scores = _port_scores(batch)
        self._activation = self._activation or activation
        for row, pair in enumerate(batch.pairs):
            symptoms = Symptoms()
            if pair.has_boxes:
                self._examine(batch, row, scores[row], activation, symptoms)
            yield symptoms

    def _examine(
        self, batch: Batch, row: int, scores: Array, activation: Cause | None, symptoms: Symptoms
    ) -> None:
        pair, precision = batch.pairs[row], batch.precision
        expected, actual = pair.expected, pair.actual
        own, port = _partners(pair, scores, tolerance(precision) / 4)
        edges, geometry = _edges(batch, row), None
        if len(own):
            reach = tolerance(precision) / 8
            geometry = fit(expected[BOX][own], actual[BOX][port], edges, reach, self._forms)
            self._examine_geometry(pair, own, port, geometry, symptoms, reach)
        if LABEL in expected and len(own):
            self._labels.add(expected[LABEL][own], actual[LABEL][port], batch, is_vouched=True)
            if (expected[LABEL][own] != actual[LABEL][port]).any():
                symptoms.pending[LABELS] = _replaced(expected, LABEL, own, actual[LABEL][port])
        for name in sorted(expected.keys() - {BOX, LABEL}):
            values = scores if name == SCORE else expected[name]
            if not is_close(values[own], actual[name][port], precision):
                symptoms.unexplained = f"the port's boxes differ in {quoted(name)}"

        new = taken(actual, np.setdiff1d(np.arange(len(actual[BOX])), port))
        both = self._joined(expected | ({SCORE: scores} if activation else {}), new, geometry)
        items = np.arange(len(both[BOX]))
        in_reference = items < len(expected[BOX])
        in_port = np.isin(items, own) | ~in_reference
        is_in_corners = np.array_equal(both[BOX][in_reference], expected[BOX])
        alone = taken(both, in_port) if is_in_corners else actual
        if activation:
            symptoms.causes[activation] = alone
        if (in_reference != in_port).any():
            symptoms.pending[KEPT] = alone
        if SCORE not in both or not (activation or _are_candidates(batch, row, new[SCORE])):
            self._are_candidates = False
            return
        union = Union(
            boxes=both[BOX],
            scores=both[SCORE].astype(float),
            labels=both.get(LABEL, np.zeros(len(items))),
            is_clipped=np.asarray(at_edge(both[BOX], edges).any(axis=1)),
        )
        self._suppression.add(union, in_reference, in_port)

    def _joined(self, expected: Tensors, new: Tensors, geometry: Geometry | None) -> Tensors:
        """The reference's boxes and then the port's new ones, as corners in the former's terms."""
        form = geometry.form if geometry else likely_form(expected[BOX])
        new = new | {BOX: geometry.undone(new[BOX]) if geometry else corners(new[BOX], form)}
        if LABEL in new and len(new[LABEL]):
            new[LABEL] = np.array(self._labels.undone(new[LABEL]), new[LABEL].dtype)
        return {
            name: np.concatenate([part for part in (values, new[name]) if len(part)] or [values])
            for name, values in (expected | {BOX: corners(expected[BOX], form)}).items()
            if name in (BOX, SCORE, LABEL)
        }

    def _examine_geometry(
        self,
        pair: Pair,
        own: Array,
        port: Array,
        geometry: Geometry | None,
        symptoms: Symptoms,
        tolerance: float,
    ) -> None:
        expected, actual = pair.expected[BOX][own], pair.actual[BOX][port]
        if geometry is None:
            symptoms.unexplained = "the port's boxes lie elsewhere"
            return
        causes = list(geometry.causes())
        for cause in causes:
            self._forms = geometry.forms
            symptoms.causes[cause] = _replaced(pair.expected, BOX, own, actual)
        if not geometry.is_clipped_alike:
            symptoms.unexplained = "only one side clips its boxes to the image"
        elif not causes and not np.allclose(expected, actual, atol=tolerance * actual.max()):
            side = "the port" if is_whole(actual) else "Python"
            symptoms.unexplained = f"only {side} rounds its boxes to whole pixels"
            if is_exact(expected, actual):
                symptoms.unexplained = "the two sides round their boxes otherwise"


def _replaced(parts: Tensors, name: str, items: Array, values: Array) -> Tensors:
    changed = parts[name].astype(np.result_type(parts[name], values))
    changed[items] = values
    return parts | {name: changed}


def _edges(batch: Batch, row: int) -> Array:
    """Where a box may be clipped: at 0, and at the size of the source or of the network's input."""
    sizes = list(size_of_source(batch, row) or ())
    for values in batch.answered.inputs.values():
        sizes += [size for size in values.shape[-3:] if size > 4] if values.ndim > 2 else []
    for side in (batch.pairs[row].expected, batch.pairs[row].actual):
        largest = side[BOX][:, 2:].max(axis=0, initial=0)
        sizes += [size for size in largest if size == np.round(size)]
    return np.array([0, *sizes], float)


def _port_scores(batch: Batch) -> tuple[Cause | None, list[Array]]:
    """The scores that the port gives to the reference's boxes, and why, if they are others."""
    rows = [pair.expected.get(SCORE, np.empty(0)) for pair in batch.pairs]
    reach = tolerance(batch.precision) / 4

    def count(scores: list[Array]) -> int:
        return sum(
            int(_equal_scores(own, pair.actual[SCORE], reach).any(axis=1).sum())
            for own, pair in zip(scores, batch.pairs, strict=True)
            if SCORE in pair.actual
        )

    most = sum(
        min(len(own), len(pair.actual.get(SCORE, ())))
        for own, pair in zip(rows, batch.pairs, strict=True)
    )
    best: tuple[Cause | None, list[Array]] = None, rows
    best_count = max(count(rows), most // 2)
    for guess in score_guesses(batch, SCORE) if 2 * count(rows) < most else ():
        scores = [parts[SCORE] for parts in guess.replay() or ()]
        if count(scores) > best_count:
            best, best_count = (guess.causes[0], scores), count(scores)
    return best


def _equal_scores(expected: Array, actual: Array, reach: float) -> Array:
    return np.asarray(np.abs(expected[:, None] - actual) <= reach * np.abs(expected[:, None]))


def _partners(pair: Pair, scores: Array, reach: float) -> tuple[Array, Array]:
    """The items that are one box: by score, or else by place, or else by their order."""
    expected, actual = pair.expected[BOX], pair.actual[BOX]
    has_scores = SCORE in pair.expected
    partners: dict[int, int] = {}
    is_free = np.ones(len(actual), bool)
    for needs_score, needs_place in ((True, True), (True, False), (False, True)):
        for item, box in enumerate(expected if has_scores or not needs_score else ()):
            if item in partners:
                continue
            fits, gaps = is_free.copy(), np.zeros(len(actual))
            if has_scores:
                gaps = np.abs(pair.actual[SCORE] - scores[item])
            if needs_score:
                fits &= gaps <= reach * abs(scores[item])
            if needs_place:
                fits &= (np.abs(actual - box) <= reach * np.abs(box).max()).all(axis=1)
            if fits.any():
                partners[item] = int(np.where(fits, np.nan_to_num(gaps), np.inf).argmin())
                is_free[partners[item]] = False
    if not partners and not has_scores and len(expected) == len(actual):
        partners = {item: item for item in range(len(expected))}
    return np.array(list(partners), int), np.array(list(partners.values()), int)


def _are_candidates(batch: Batch, row: int, scores: Array) -> bool:
    """Whether these scores are in the outputs, as far as the reference's own are."""
    if not scores.size:
        return True
    own = [pair.expected.get(SCORE, np.empty(0)) for pair in batch.pairs]
    both = [np.append(one, scores) if at == row else one for at, one in enumerate(own)]
    return origin_of(batch, both) is not None or origin_of(batch, own) is None
