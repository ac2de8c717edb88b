"""Pairs a port's tensors with the model's, and finds the layout that the port keeps them in."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from math import prod

import numpy as np

from interop.arrays import Array, Shapes, Tensors
from interop.errors import InputError
from interop.models.protocol import Reference
from interop.numerics.rounding import FLOOR, ROUNDING, Bounded

# For a kernel of this rank, the order in which a port holds Keras's axes (spatial..., in, out).
_LAYOUTS: dict[str, Callable[[int], tuple[int, ...]]] = {
    "Keras's": lambda rank: tuple(range(rank)),
    "outputs first": lambda rank: (rank - 1, rank - 2, *range(rank - 2)),
    "outputs first, inputs last": lambda rank: (rank - 1, *range(rank - 1)),
}


@dataclass(frozen=True)
class Pair:
    port_name: str
    by_name: bool
    shape: tuple[int, ...]
    axes: tuple[int, ...]

    @property
    def outputs_first(self) -> bool:
        return self.axes != tuple(range(len(self.axes)))

    def convert(self, stacked: Array) -> Array:
        """A port's [steps, ...] values in the model's layout."""
        held = stacked.reshape(len(stacked), *(self.shape[axis] for axis in self.axes))
        return held.transpose(0, *(1 + np.argsort(self.axes)))


@dataclass(frozen=True)
class Matching:
    layout: str
    pairs: dict[str, Pair]
    """By the model's names, in the model's order."""

    def convert(self, tensors: Tensors) -> Tensors:
        return {
            name: pair.convert(tensors[pair.port_name])
            for name, pair in self.pairs.items()
            if pair.port_name in tensors
        }

    def starts_shared(self, first: Tensors, start: Tensors) -> int:
        """How many of the port's first weights are the model's."""
        return sum(same_start(w[0], start[name]) for name, w in self.convert(first).items())

    def doubts(self, first: Tensors, start: Tensors) -> list[str]:
        """Tensors that only their order tells from another of the same shape."""
        guessed = {name: pair for name, pair in self.pairs.items() if not pair.by_name}
        shapes = Counter(pair.shape for pair in guessed.values())
        values = self.convert(first)

        def proven(name: str) -> bool:
            alike = [other for other in guessed if guessed[other].shape == guessed[name].shape]
            return [it for it in alike if same_start(values[name][0], start[it])] == [name]

        return [name for name, it in guessed.items() if shapes[it.shape] > 1 and not proven(name)]


def starting_weights(values: Array) -> Bounded:
    """A start may have been through a text file, or between float32 and float64."""
    return Bounded(values, 2 * ROUNDING * np.abs(values) + FLOOR)


def same_start(port: Array, model: Array) -> bool:
    return bool((np.abs(port - model) <= starting_weights(model.astype(float)).error).all())


def best_matchings(first: Tensors, reference: Reference) -> list[Matching]:
    """The matchings that shapes and starting weights cannot decide between, likeliest first.

    `first` holds the port's weights at step 0, each [1, ...].
    """
    port = {name: values.shape[1:] for name, values in first.items()}
    model = reference.packing.shapes
    spare = _by_name(port, reference.untrained).values()
    port = {name: shape for name, shape in port.items() if name not in spare}
    named = _by_name(port, model)
    found: list[Matching] = []
    # Generated names such as dense_1 shift between programs, so a partial match may mislead.
    for names in (named, {}) if 0 < len(named) < len(model) else (named,):
        for layout in _LAYOUTS:
            pairs = _pair(port, reference, names, layout)
            if pairs and all(_essence(pairs) != _essence(other.pairs) for other in found):
                found.append(Matching(layout, pairs))
    if not found:
        raise InputError(
            "its tensors cannot be matched to the model's by name, nor by order and shape, with "
            f"every kernel in one layout.\n  the run:   {_listed(port)}\n"
            f"  the model: {_listed(model)}"
        )
    scores = [matching.starts_shared(first, reference.start) for matching in found]
    return [matching for matching, score in zip(found, scores, strict=True) if score == max(scores)]


def _pair(
    port: Shapes, reference: Reference, named: dict[str, str], layout: str
) -> dict[str, Pair] | None:
    free = [name for name in port if name not in named.values()]
    pairs = {}
    for name, shape in reference.packing.shapes.items():
        is_kernel = len(shape) > 1 and "kernel" in name.rpartition("/")[2]
        axes = _LAYOUTS[layout](len(shape)) if is_kernel else tuple(range(len(shape)))
        held = tuple(shape[axis] for axis in axes)
        options = [named[name]] if name in named else free
        # A flat array fits any shape of its size, so it is taken only for want of a better one.
        fitting = [it for it in options if port[it] == held] or [
            it for it in options if _reshapes(port[it], held)
        ]
        if not fitting:
            return None
        pairs[name] = Pair(fitting[0], name in named, shape, axes)
        if name not in named:
            free.remove(fitting[0])
    left = Counter(prod(port[name]) for name in free)
    return None if left - Counter(map(prod, reference.untrained.values())) else pairs


def _reshapes(found: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Whether `found` is `wanted` flattened, or with other axes of one. (1, n) is not (n, 1)."""
    if len(found) == 1 or len(found) == len(wanted) == 2:
        return found == (prod(wanted),)
    return [size for size in found if size > 1] == [size for size in wanted if size > 1]


def _essence(pairs: dict[str, Pair]) -> list[tuple[str, list[int]]]:
    """What a matching does to the numbers. Moving an axis of one does nothing."""
    return [(it.port_name, [a for a in it.axes if it.shape[a] > 1]) for it in pairs.values()]


def _by_name(port: Shapes, model: Shapes) -> dict[str, str]:
    """Exact names, then names that differ in case, separators, a prefix or `:0`."""
    named = {name: name for name in model if name in port}
    for name in model:
        parts = _parts(name)
        alike = [it for it in port if _parts(it)[-len(parts) :] == parts]
        if name not in named and len(alike) == 1 and alike[0] not in named.values():
            named[name] = alike[0]
    return named


def _parts(name: str) -> list[str]:
    parts = re.split(r"[/.]", re.sub(r":\d+$", "", name).lower())
    return ["kernel" if part in ("weight", "weights") else part for part in parts]


def _listed(shapes: Shapes) -> str:
    return ", ".join(f"{name!r} {shape}" for name, shape in shapes.items())
