"""Finds classes that are off by one, or in another order, from what each side calls them."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import Cause
from interop.pipeline.answers.batch import Batch
from interop.pipeline.answers.comparison import is_exact
from interop.pipeline.answers.guesses import is_close, tolerance
from interop.pipeline.answers.rounding import are_probabilities
from interop.pipeline.answers.spelling import meaning
from interop.pipeline.elements import is_whole
from interop.runs.answers import is_text
from interop.text.names import fold, quoted

Label = int | str

_FIX = "number and name the classes as Python does"
_WORDS = ("label", "class", "name", "id", "token", "entit", "tag", "mask", "segment", "pred", "top")
_STRAYS = 0.01
"""Ties may give this share of a class's elements to another."""
_REPEATS = 3


def shifted(what: str) -> Cause:
    return Cause("labels-shifted", f"{what}; {_FIX}")


class Labels:
    """Counts, for one part of the answers, what the port says where Python says each label."""

    def __init__(self, name: str) -> None:
        name = meaning(name)
        self._are_classes = not name or name.isdigit() or any(word in name for word in _WORDS)
        """By its name. An offset that is one too high is no label, and nor is a transcript."""
        self._said: Counter[tuple[Label, Label]] = Counter()
        self._letters: Counter[tuple[Label, Label]] = Counter()
        self._is_vouched = True
        """Whether scores have shown, wherever the labels differ, that both mean one class."""
        self._is_only_order = True
        self._is_uneven = False

    def add(self, expected: Array, actual: Array, batch: Batch, *, is_vouched: bool) -> None:
        if expected.shape != actual.shape:
            self._is_uneven = True
        elif not is_exact(expected, actual):
            self._add_scores(expected, actual, batch)
        elif is_text(expected):
            self._add_labels(expected.ravel(), actual.ravel(), is_vouched and self._are_classes)
        elif self._are_classes and expected.dtype != bool and is_whole(actual):
            self._add_labels(expected.ravel(), actual.ravel(), is_vouched)

    def _add_labels(self, expected: Array, actual: Array, is_vouched: bool) -> None:
        if not is_text(expected):
            expected, actual = expected.astype(np.int64), actual.astype(np.int64)
        self._said.update(zip(expected.tolist(), actual.tolist(), strict=True))
        if is_text(expected) and expected.size == 1:
            own, port = str(expected[0]), str(actual[0])
            self._letters.update(
                zip(own, port, strict=True) if len(own) == len(port) else [("", "")]
            )
        if (expected != actual).any():
            self._is_vouched &= is_vouched
            self._is_only_order &= not is_vouched and (np.sort(expected) == np.sort(actual)).all()

    def _add_scores(self, expected: Array, actual: Array, batch: Batch) -> None:
        """The same scores in other places say where each class has gone."""
        precision = batch.precision
        is_pooled = any(values.ndim > 2 for values in batch.answered.outputs.values())
        is_embedding = is_pooled or abs(np.linalg.norm(expected) - 1) < 1e-3
        if expected.ndim != 1 or (is_embedding and not are_probabilities(expected)):
            return
        own, port = np.argsort(expected), np.argsort(actual)
        if (
            is_sorted(actual)
            or is_ranked(expected, batch)
            or not is_close(expected[own], actual[port], precision)
        ):
            self._is_uneven = True
            return
        is_apart = np.diff(expected[own]) > tolerance(precision) * np.abs(expected[own][1:])
        is_alone = np.append(is_apart, True) & np.append(True, is_apart)
        self._add_labels(own[is_alone], port[is_alone], is_vouched=True)

    def undone(self, labels: Array) -> list[Label]:
        """The reference's labels for the port's, as far as the rows so far show them."""
        known = {port: own for own, port in self._said}
        steps = {
            port - own for own, port in self._said if isinstance(own, int) and isinstance(port, int)
        }
        if len(steps) == 1:
            return list(labels.astype(int) - steps.pop())
        return [known.get(label, label) for label in labels.tolist()]

    def cause(self, vocabulary: Callable[[], list[str]]) -> Cause | None:
        """Only if one renaming gives the port's labels in every row."""
        if self._is_uneven:
            return None
        if (renaming := _renaming(self._said)) and (what := self._told(renaming, vocabulary)):
            return shifted(what)
        letters = _renaming(self._letters) if ("", "") not in self._letters else {}
        if letters and _repeats(self._letters) >= 2 * _REPEATS:
            return shifted(f"the port's symbols are in another order: {_examples(letters)}")
        return None

    def _told(
        self, renaming: dict[Label, Label], vocabulary: Callable[[], list[str]]
    ) -> str | None:
        names = vocabulary() if isinstance(next(iter(renaming)), str) else []
        numbers = {name: number for number, name in enumerate(names)}
        steps = set()
        for own, port in renaming.items():
            if isinstance(own, int) and isinstance(port, int):
                steps.add(port - own)
            elif own in numbers and port in numbers:
                steps.add(numbers[str(port)] - numbers[str(own)])
            elif own not in names[:1] + names[-1:]:  # Past the end, a port may say anything.
                steps.add(0)
        examples = _examples(renaming)
        step = steps.pop() if len(steps) == 1 else 0
        if abs(step) == 1 or (step and len(renaming) > 2):
            way = "higher" if step > 0 else "lower"
            return f"the port's class numbers are {abs(step)} {way} than Python's: {examples}"
        for order, others in (("alphabetical", sorted(names)), ("reverse", names[::-1])):
            if all(
                own in numbers and others[numbers[str(own)]] == renaming[own] for own in renaming
            ):
                return f"the port's class names are in {order} order, unlike Python's: {examples}"
        are_known = not names or any(port in numbers for port in renaming.values() if port != "")
        is_shown = self._is_vouched or _repeats(self._said) >= _REPEATS
        if are_known and is_shown and not self._is_only_order:
            return f"the port's classes are in another order: {examples}"
        return None


def is_ranked(scores: Array, batch: Batch) -> bool:
    """Beside their labels, scores are in the order of a ranking, and not of the classes."""
    return bool((np.diff(scores) <= 0).all()) and any(
        is_exact(part, part) and part.shape == scores.shape
        for pair in batch.pairs
        for part in pair.expected.values()
    )


def is_sorted(scores: Array) -> bool:
    """A port that sorts its scores has no order of classes."""
    return len(scores) > 3 and len(set(np.sign(np.diff(scores.astype(float)))) - {0}) < 2


def _renaming(said: Counter[tuple[Label, Label]]) -> dict[Label, Label]:
    """Empty unless each label has one of its own in the port, and that is not just its spelling."""
    renaming: dict[Label, Label] = {}
    strays = 0
    for (own, port), count in said.most_common():
        strays += count * (renaming.setdefault(own, port) != port)
    moved = [(own, port) for own, port in renaming.items() if own != port]
    is_respelled = all(
        isinstance(own, str) and (fold(own) in fold(str(port)) or fold(str(port)) in fold(own))
        for own, port in moved
    )
    if is_respelled or len(set(renaming.values())) < len(renaming):
        return {}
    return renaming if strays <= _STRAYS * sum(said[pair] for pair in moved) else {}


def _repeats(said: Counter[tuple[Label, Label]]) -> int:
    return sum(count - 1 for (own, port), count in said.items() if own != port)


def _examples(renaming: dict[Label, Label]) -> str:
    moved = [(own, port) for own, port in renaming.items() if own != port][:2]
    shown = [[quoted(one) if isinstance(one, str) else one for one in pair] for pair in moved]
    return ", and ".join(f"it says {port} for {own}" for own, port in shown)
