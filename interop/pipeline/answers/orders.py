"""Guesses at another order of the classes, alone or on top of another guess."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.pipeline.answers.batch import Batch
from interop.pipeline.answers.comparison import is_exact
from interop.pipeline.answers.guesses import Guess
from interop.pipeline.answers.labels import is_ranked, is_sorted, shifted
from interop.pipeline.answers.rounding import are_probabilities
from interop.pipeline.elements import is_whole
from interop.runs.answers import TEXT, is_text

_MOST_CLASSES = 2000
_MOST_VALUES = 10**8
"""In all the outputs that it takes to read the names."""
_NAMES: dict[str, Callable[[list[str]], list[str]]] = {
    "has each class one place later": lambda names: names[1:] + names[:1],
    "has each class one place earlier": lambda names: names[-1:] + names[:-1],
    "has its class names in alphabetical order": sorted,
}


class Vocabularies:
    """The reference's name for each class: what it answers when that one stands out."""

    def __init__(self) -> None:
        self._known: dict[str, list[str]] = {}

    def of(self, batch: Batch, name: str) -> list[str]:
        if name not in self._known:
            self._known[name] = _vocabulary(batch, name)
        return self._known[name]


def _vocabulary(batch: Batch, name: str) -> list[str]:
    outputs = batch.float_outputs()
    if len(outputs) != 1:
        return []
    ((output, values),) = outputs.items()
    if values.shape[-1] > _MOST_CLASSES or values.shape[-1] * values.size > _MOST_VALUES:
        return []
    names = []
    for number in range(values.shape[-1]):
        peaked = np.full(values.shape, -20.0 if values.min() < 0 else 0.0)
        peaked[..., number] = 20.0 if values.min() < 0 else 1.0
        said = (batch.answers_to({output: peaked}) or [{}])[0].get(name, np.empty(0))
        if not said.size:
            return []
        names.append(str(said.ravel()[0]))
    return names


def guesses(batch: Batch, others: Iterable[Guess], vocabularies: Vocabularies) -> Iterator[Guess]:
    def reordered(replay: Callable[[], list[Tensors] | None], way: str | None) -> list[Tensors]:
        rows = replay() or []
        changed: list[Tensors] = [{} for _ in rows]
        for name in {name for parts in rows for name in parts}:
            column = [parts.get(name, np.empty(0)) for parts in rows]
            own = batch.pairs[0].expected.get(name, np.empty(0))
            if own.ndim == 1 and not is_exact(own, own) and is_ranked(own, batch):
                continue
            if way is None:
                column = _in_order_of(batch.pairs[0].actual.get(name), column)
            elif any(map(is_text, column)):
                column = _renamed(column, vocabularies.of(batch, name), way)
            else:
                column = _rolled(column, way)
            for parts, values in zip(changed, column, strict=False):
                parts[name] = values
        return changed

    for other in [Guess((), lambda: [pair.expected for pair in batch.pairs]), *others]:
        replay = cache(other.replay)
        for way in [*_NAMES, None] if other.causes else _NAMES:
            cause = shifted(f"the port {way or 'has its classes in another order'}, unlike Python")
            yield Guess((*other.causes, cause), partial(reordered, replay, way))


def _renamed(column: list[Array], names: list[str], way: str) -> list[Array]:
    renaming = dict(zip(names, _NAMES[way](names), strict=True))
    said = [values.ravel().tolist() for values in column]
    if not all(name in renaming for own in said for name in own):
        return []
    return [np.array([renaming[name] for name in own], TEXT) for own in said]


def _rolled(column: list[Array], way: str) -> list[Array]:
    """For answers with a place for each class, such as flags."""
    step = {"later": 1, "earlier": -1}.get(way.split()[-1])
    if step and all(row.ndim and row.shape[-1] > 2 and are_probabilities(row) for row in column):
        return [np.roll(row, step, axis=-1) for row in column]
    return []


def _in_order_of(port: Array | None, column: list[Array]) -> list[Array]:
    """The first row's scores say where each class has gone, and the other rows must follow."""
    if port is None or port.ndim != 1 or is_text(port) or is_whole(port) or is_sorted(port):
        return []
    if any(row.shape != port.shape or is_text(row) for row in column):
        return []
    order = np.empty(len(port), int)
    order[np.argsort(port)] = np.argsort(column[0])
    return [row[order] for row in column]
