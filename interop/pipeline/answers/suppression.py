"""Finds each side's rule for which boxes stay, by replaying it on the boxes of both.

Suppression gives the same boxes from any set that holds those which it kept. So the union of both
sides stands in for the candidates, which the reference does not show.
"""

from dataclasses import dataclass, field
from math import inf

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


@dataclass
class _Rule:
    """What one side's rows show of its rule, if that suppresses across classes, or within them."""

    is_across: bool
    least_score: float = inf
    most_overlap: float = 0.0
    """Between two boxes that it keeps."""
    most_boxes: int = 0
    dropped: list[tuple[float, float, int]] = field(default_factory=list)
    """Each box's score, its overlap with a better one that stays, and the row's count if it is
    below all that stay."""

    def add(self, union: Union, is_kept: Array) -> None:
        count, least = int(is_kept.sum()), float(union.scores[is_kept].min(initial=inf))
        self.least_score, self.most_boxes = (
            min(self.least_score, least),
            max(self.most_boxes, count),
        )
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
                self.dropped.append((float(score), overlap, count if score <= least else -1))

    def account(self) -> tuple[int, list[str]] | None:
        """How many boxes it drops for their overlap, and what it does. None if no rule fits."""
        by_score, by_overlap, is_capped = [], [], False
        for score, overlap, count in self.dropped:
            if score < self.least_score:
                by_score.append((score, overlap))
            elif overlap > max(self.most_overlap - _SLACK, _SLACK):
                by_overlap.append(overlap)
            elif count == self.most_boxes:
                is_capped = True
            else:
                return None
        by_overlap += [overlap for _, overlap in by_score if overlap > self.most_overlap + _SLACK]
        low = [score for score, overlap in by_score if overlap <= self.most_overlap + _SLACK]
        phrases = []
        if low:
            phrases.append(
                f"has a score threshold between {max(low):.3g} and {self.least_score:.3g}"
            )
        if by_overlap:
            classes = "across classes" if self.is_across else "within a class"
            between = f"between {self.most_overlap:.2g} and {min(by_overlap):.2g}"
            phrases.append(f"suppresses {classes}, from an overlap {between}")
        if is_capped:
            phrases.append(f"keeps at most {self.most_boxes:,} boxes")
        return len(by_overlap), phrases


class Suppression:
    def __init__(self) -> None:
        self._sides = [[_Rule(is_across=False), _Rule(is_across=True)] for _ in range(2)]

    def add(self, union: Union, in_reference: Array, in_port: Array) -> None:
        for rules, is_kept in zip(self._sides, (in_reference, in_port), strict=True):
            for rule in rules:
                rule.add(union, is_kept)

    def cause(self) -> Cause | None:
        """Only if one rule for each side gives its boxes in every row."""
        told = []
        for rules in self._sides:
            accounts = [(account, rule) for rule in rules if (account := rule.account())]
            if not accounts:
                return None
            (_, phrases), rule = max(accounts, key=lambda own: own[0][0])
            keeps = f"keeps scores down to {rule.least_score:.3g}"
            keeps += f", and overlaps of up to {rules[0].most_overlap:.2g} within a class"
            keeps += f" and {rules[1].most_overlap:.2g} across classes"
            told.append(", and ".join(phrases) or keeps if rule.most_boxes else "keeps no box")
        if not self._sides[1][0].most_boxes:  # Anything may be wrong with a port that finds none.
            return None
        summary = f"the port {told[1]}; Python {told[0]}; use Python's thresholds and suppression"
        return Cause("suppression-differs", summary)
