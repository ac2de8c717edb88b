"""How far a fault moves the answers, in the terms that people decide by."""

from collections import Counter
from collections.abc import Iterable

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.remarks import Effect
from interop.pipeline.answers.boxes import BOX, LABEL, as_boxes, overlaps
from interop.pipeline.answers.spelling import columns_of, meaning, rows_of
from interop.pipeline.elements import is_float
from interop.runs.answers import is_text

SAME_OBJECT = 0.5
"""Boxes that overlap by this much show one object, as in the usual benchmarks of detection."""
_EMBEDDINGS = ("embed", "hidden", "feature", "vector", "pool")
_SCORES = ("logit", "score", "prob")
_SHORTEST_EMBEDDING = 32
_NONE = np.empty(0)


def effect_on(pairs: Iterable[tuple[Tensors, Tensors]], noun: str) -> Effect | None:
    """Each pair is the right and the faulty answers, or outputs, for one source."""
    tally, total = Tally(noun), 0
    for pair in pairs:
        right, faulty = (rows_of(columns_of(answers, 1), 1)[0] for answers in pair)
        tally.add(right, faulty)
        total += 1
    return tally.effect(total)


class Tally:
    """Takes one row at a time, without its batch axis, and keeps only counts."""

    def __init__(self, noun: str) -> None:
        self._noun = noun
        self._changed: Counter[str] = Counter()
        """How many rows change, for each kind of decision that was met."""
        self._boxes: Counter[str] = Counter()
        self._elements: Counter[str] = Counter()
        self._cosine: float | None = None
        self._length = 1.0
        self._distance: float | None = None

    def add(self, right: Tensors, faulty: Tensors) -> None:
        if "logits" not in right and self._add_boxes(right, faulty):
            return
        names = dict.fromkeys(name for side in (right, faulty) for name in side if side[name].size)
        changes: dict[str, bool] = {}
        has_labels = any(not is_float(right.get(name, faulty.get(name, _NONE))) for name in names)
        for name in names:
            one, other = right.get(name, _NONE), faulty.get(name, _NONE)
            if not is_float(one if one.size else other) or is_text(other):
                kind, is_changed = self._decision(name, one, other, right)
                changes[kind] = changes.get(kind, False) or is_changed
                continue
            one, other = one.astype(float), other.astype(float)
            self._add_values(one, other)
            if has_labels or min(one.size, other.size) < 2:
                continue
            if self._is_embedding(name, one):
                if name != "pooler_output" or len(names) == 1:
                    self._add_embeddings(one, other)
            elif _are_scores(name, one):
                if one.ndim == other.ndim == 3 and one.shape == other.shape:
                    self._add_elements(one.argmax(axis=0), other.argmax(axis=0))
                    continue
                kind = "top class" if one.size == one.shape[-1] else "top class of some position"
                is_changed = not np.array_equal(one.argmax(axis=-1), other.argmax(axis=-1))
                changes[kind] = changes.get(kind, False) or is_changed
        self._changed.update({kind: int(is_changed) for kind, is_changed in changes.items()})

    @property
    def counts_items(self) -> bool:
        """Whether its total is of boxes or positions, and so needs every row."""
        return bool(self._boxes or self._elements)

    def effect(self, total: int) -> Effect | None:
        """`total` also counts the rows that were not added, since they do not change."""
        noun, distance = self._noun, self._distance
        if self._boxes["total"] or self._boxes["new"]:
            return Effect("boxes", **self._boxes)
        if self._elements["total"]:
            return Effect("elements", **self._elements)
        if self._changed:
            what, changed = self._changed.most_common(1)[0]
            return Effect(
                "decisions", what=what, changed=changed, total=total, noun=noun, distance=distance
            )
        if self._cosine is not None:
            return Effect("cosine", cosine=self._cosine, length=self._length)
        return None if distance is None else Effect("values", distance=distance)

    def _decision(self, name: str, one: Array, other: Array, row: Tensors) -> tuple[str, bool]:
        one, other = one.squeeze(), other.squeeze()
        if one.ndim > 1 and one.shape == other.shape and not is_text(one):
            self._add_elements(one, other)
        right, faulty = one.ravel().tolist(), other.ravel().tolist()
        is_ranked = any(
            is_float(part) and part.size == one.size and (np.diff(part.ravel()) <= 0).all()
            for part in row.values()
        )
        if is_ranked:
            return "top class", right[:1] != faulty[:1]
        if one.ndim or other.ndim:
            return "answer", right != faulty
        kind = "top class"
        if is_text(one) and meaning(name) != LABEL and self._noun != "image":
            kind = "text" if self._noun == "sound" else "answer"  # A class, or what a model wrote.
        return "text" if meaning(name) == "text" else kind, right != faulty

    def _is_embedding(self, name: str, values: Array) -> bool:
        if any(word in name.lower() for word in _EMBEDDINGS):
            return True
        if any(word in name.lower() for word in _SCORES) or (values >= 0).all():
            return False
        is_unit = abs(np.linalg.norm(values) - 1) < 1e-3
        return bool(is_unit or (self._noun == "text" and values.shape[-1] >= _SHORTEST_EMBEDDING))

    def _add_embeddings(self, one: Array, other: Array) -> None:
        if one.ndim == other.ndim == 2:  # Of tokens, whose number may differ.
            one, other = one.mean(axis=0), other.mean(axis=0)
        lengths = float(np.linalg.norm(one)), float(np.linalg.norm(other))
        if one.size != other.size or not lengths[0] > 0:
            return
        cosine, ratio = 0.0, 1.0
        if 0 < lengths[1] < np.inf:
            cosine = float(one.ravel() @ other.ravel()) / (lengths[0] * lengths[1])
            ratio = lengths[1] / lengths[0]
        self._cosine = cosine if self._cosine is None else min(self._cosine, cosine)
        self._length = max(self._length, ratio, key=lambda factor: abs(np.log(factor)))

    def _add_values(self, one: Array, other: Array) -> None:
        if one.size == other.size:
            one, other = one.ravel(), other.ravel()
            differs = (one != other) & ~(np.isnan(one) & np.isnan(other))
            gaps = np.nan_to_num(np.abs(one[differs] - other[differs]), nan=np.inf, posinf=np.inf)
            self._distance = max(self._distance or 0.0, float(gaps.max(initial=0)))

    def _add_elements(self, one: Array, other: Array) -> None:
        self._elements.update(total=one.size, changed=int(np.count_nonzero(one != other)))

    def _add_boxes(self, right: Tensors, faulty: Tensors) -> bool:
        one = as_boxes(right)
        other = as_boxes(faulty, is_expected=one is not None)
        if one is None and other and not any(part.size for part in right.values()):
            one = {BOX: np.empty((0, 4))}
        if other is None and one and not any(part.size for part in faulty.values()):
            other = {BOX: np.empty((0, 4))}
        if one is None or other is None:
            return False
        boxes, is_free, moved = other[BOX].astype(float), np.ones(len(other[BOX]), bool), 0
        for item, box in enumerate(one[BOX].astype(float) if len(boxes) else ()):
            is_same = np.isclose(boxes, box, rtol=1e-4).all(axis=1)
            fits = np.where(is_same, 2, overlaps(box, boxes)) * is_free
            if LABEL in one and LABEL in other:
                fits *= other[LABEL] == one[LABEL][item]
            if fits.max() >= SAME_OBJECT:
                is_free[fits.argmax()] = False
                moved += not is_same[fits.argmax()]
        count, new = len(one[BOX]), int(is_free.sum())
        self._boxes.update(total=count, new=new, lost=count - len(boxes) + new, moved=moved)
        return True


def _are_scores(name: str, values: Array) -> bool:
    if any(word in name.lower() for word in _SCORES):
        return True
    return values.squeeze().ndim == 1 or bool(np.allclose(values.sum(axis=-1), 1, atol=1e-3))
