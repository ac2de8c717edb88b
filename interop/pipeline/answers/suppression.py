"""Finds each side's rule for which boxes stay, by replaying it on the boxes of both.

Suppression gives the same boxes from any set that holds those which it kept. So the union of both
sides stands in for the candidates, which the reference does not show.
"""

from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause
from interop.pipeline.answers.boxes import overlaps

_SLACK = 1e-4


@dataclass(frozen=True, eq=False)
class Union:
    """The boxes of one row that either side keeps, as corners in one frame."""

    boxes: Array
    scores: Array
    labels: Array
    is_clipped: Array
    """Such a box overlapped otherwise before it was clipped."""


class _Dropped(NamedTuple):
    score: float
    overlap: float
    """With a better box that stays."""
    after: int | None
    """How many boxes its row keeps, if it is below all of those."""


@dataclass
class _Rule:
    """What one side's rows show of its rule, if that suppresses across classes, or within them."""

    is_across: bool
    least_score: float = inf
    most_overlap: float = 0.0
    most_boxes: int = 0
    """These three are of the boxes that it keeps."""
    dropped: list[_Dropped] = field(default_factory=list)

    def add(self, union: Union, is_kept: Array) -> None:
        count, least = int(is_kept.sum()), float(union.scores[is_kept].min(initial=inf))
        self.least_score = min(self.least_score, least)
        self.most_boxes = max(self.most_boxes, count)
        for item, (box, score) in enumerate(zip(union.boxes, union.scores, strict=True)):
            rivals = is_kept & (union.scores >= score)
            rivals[item] = False
            if not self.is_across:
                rivals &= union.labels == union.labels[item]
            shared = overlaps(box, union.boxes[rivals])
            is_unsure = union.is_clipped[rivals] | union.is_clipped[item]
            if is_kept[item]:
                self.most_overlap = max(self.most_overlap, shared[~is_unsure].max(initial=0))
            else:
                overlap = float(np.where(is_unsure & (shared > 0), 1, shared).max(initial=0))
                self.dropped.append(_Dropped(score, overlap, count if score <= least else None))

    def suppresses(self, box: _Dropped) -> bool:
        return box.overlap > max(self.most_overlap - _SLACK, _SLACK)

    @property
    def suppressed(self) -> list[float]:
        """The overlaps of the boxes that it drops although their scores suffice."""
        boxes = filter(self.suppresses, self.dropped)
        return [box.overlap for box in boxes if box.score >= self.least_score]

    @property
    def surplus(self) -> list[_Dropped]:
        """Those that only a limit on their number can drop."""
        boxes = (box for box in self.dropped if box.score >= self.least_score)
        return [box for box in boxes if not self.suppresses(box)]

    @property
    def drops_for_score(self) -> bool:
        low = (box for box in self.dropped if box.score < self.least_score)
        return not all(map(self.suppresses, low))

    @property
    def fits(self) -> bool:
        return all(box.after == self.most_boxes for box in self.surplus)

    def told(self, *, with_scores: bool, with_overlaps: bool) -> str:
        if not self.most_boxes:
            return "keeps no box"
        phrases = [f"keeps scores down to {self.least_score:.3g}"] if with_scores else []
        low = [box.score for box in self.dropped if box.score < self.least_score]
        if low and with_scores:
            phrases = [f"has a score threshold between {max(low):.3g} and {self.least_score:.3g}"]
        classes = "across classes" if self.is_across else "within a class"
        if self.suppressed:
            between = f"between {self.most_overlap:.2g} and {min(self.suppressed):.2g}"
            phrases.append(f"suppresses {classes} from an overlap {between}")
        elif with_overlaps or not phrases:
            phrases.append(f"keeps overlaps of up to {self.most_overlap:.2g} {classes}")
        if self.surplus:
            phrases.append(f"stops at {self.most_boxes:,}")
        return ", and ".join(phrases)


class Suppression:
    def __init__(self) -> None:
        self._sides = [[_Rule(is_across=False), _Rule(is_across=True)] for _ in range(2)]

    def add(self, union: Union, in_reference: Array, in_port: Array) -> None:
        for rules, is_kept in zip(self._sides, (in_reference, in_port), strict=True):
            for rule in rules:
                rule.add(union, is_kept)

    def cause(self, *, have_one_activation: bool) -> Cause | None:
        """Only if one rule for each side gives its boxes in every row.

        Scores from another activation pass the same threshold otherwise, which is not this fault.
        """
        own, port = (
            min(
                (rule for rule in rules if rule.fits),
                key=lambda rule: len(rule.surplus),
                default=None,
            )
            for rules in self._sides
        )
        if own is None or port is None:
            return None
        if not port.most_boxes:  # Anything may be wrong with a port that finds nothing.
            return None
        # Where only one side suppresses across classes, the other's overlaps across them tell it.
        if own.is_across != port.is_across and not (port if own.is_across else own).dropped:
            own, port = (rules[1] for rules in self._sides)
        is_stricter = any(
            min(one.suppressed, default=1) < others[one.is_across].most_overlap - _SLACK
            for one, others in ((own, self._sides[1]), (port, self._sides[0]))
        )
        if not (have_one_activation or is_stricter or port.surplus):
            return None
        with_overlaps = bool(own.suppressed or port.suppressed)
        drops_for_score = own.drops_for_score or port.drops_for_score
        with_scores = have_one_activation and (drops_for_score or not with_overlaps)
        told = [
            rule.told(with_scores=with_scores, with_overlaps=with_overlaps) for rule in (port, own)
        ]
        summary = f"the port {told[0]}; Python {told[1]}; use Python's thresholds and suppression"
        return Cause("suppression-differs", summary)
