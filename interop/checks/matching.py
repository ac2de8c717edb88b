"""Pairs a port's tensors with the model's, and finds the layout that the port keeps them in."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from math import prod

import numpy as np

from interop.arrays import Array, Shapes, Tensors
from interop.errors import InputError
from interop.numerics.packing import Packing
from interop.numerics.rounding import FLOOR, ROUNDING, Bounded
from interop.text.names import by_name, some_of

_COUNTER = "num_batches_tracked"
"""PyTorch's batch normalization holds this, and Keras's has nothing like it."""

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
    earlier_state: Tensors = field(default_factory=dict)
    """The state's start, if the port records its state after each step's forward pass."""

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


def best_matchings(first: Tensors, model: Packing, start: Tensors) -> list[Matching]:
    """The matchings that shapes and starting weights cannot decide between, likeliest first.

    `first` holds the port's weights at step 0, each [1, ...]. It may leave out the model's state.
    """
    port = {name: it.shape[1:] for name, it in first.items() if not name.endswith(_COUNTER)}
    named = by_name(port, model.names)
    found: list[Matching] = []
    # Generated names such as dense_1 shift between programs, so a partial match may mislead.
    for names in (named, {}) if named and not named.keys() >= {*model.trained} else (named,):
        for layout in _LAYOUTS:
            pairs = _pair(port, model, names, layout)
            if pairs and all(_essence(pairs) != _essence(other.pairs) for other in found):
                found.append(Matching(layout, pairs))
    if not found:
        raise InputError(_why_unmatched(port, model, named))
    scores = [matching.starts_shared(first, start) for matching in found]
    return [matching for matching, score in zip(found, scores, strict=True) if score == max(scores)]


def _pair(
    port: Shapes, model: Packing, named: dict[str, str], layout: str
) -> dict[str, Pair] | None:
    free = [name for name in port if name not in named.values()]
    # Unless the port has every tensor, the state takes what the trained ones leave.
    order = sorted(model.names, key=lambda it: len(port) < len(model.names) and it in model.state)
    pairs = {}
    for name in order:
        shape = model.shapes[name]
        is_kernel = len(shape) > 1 and "kernel" in name.rpartition("/")[2]
        axes = _LAYOUTS[layout](len(shape)) if is_kernel else tuple(range(len(shape)))
        held = tuple(shape[axis] for axis in axes)
        options = [named[name]] if name in named else free
        # A flat array fits any shape of its size, so it is taken only for want of a better one.
        fitting = [it for it in options if port[it] == held] or [
            it for it in options if _reshapes(port[it], held)
        ]
        if fitting:
            pairs[name] = Pair(fitting[0], name in named, shape, axes)
            if name not in named:
                free.remove(fitting[0])
        elif name in named or name not in model.state:
            return None
    return None if free else {name: pairs[name] for name in model.names if name in pairs}


def _why_unmatched(port: Shapes, model: Packing, named: dict[str, str]) -> str:
    """Names what is missing or left over, going by name and then by size."""
    spare = {name: prod(shape) for name, shape in port.items() if name not in named.values()}
    missing = {}
    for name in sorted(model.names, key=model.state.__contains__):
        if name not in named:
            alike = (it for it, size in spare.items() if size == prod(model.shapes[name]))
            if not spare.pop(next(alike, ""), None) and name not in model.state:
                missing[name] = model.shapes[name]
    resized = {
        it: port[it] for name, it in named.items() if prod(port[it]) != prod(model.shapes[name])
    }
    problems = [
        f"{problem} {_with_shapes(shapes)}"
        for problem, shapes in [
            ("the run lacks", missing),
            ("the model has nothing for", {name: port[name] for name in spare}),
            ("the model has another size for", resized),
        ]
        if shapes
    ]
    return (
        "its tensors cannot be matched to the model's: "
        f"{'; '.join(problems) or 'no one layout fits every kernel'}.\n"
        f"  the run:   {_with_shapes(port)}\n  the model: {_with_shapes(model.shapes)}"
    )


def _reshapes(found: tuple[int, ...], wanted: tuple[int, ...]) -> bool:
    """Whether `found` is `wanted` flattened, or with other axes of one. (1, n) is not (n, 1)."""
    if len(found) == 1 or len(found) == len(wanted) == 2:
        return found == (prod(wanted),)
    return [size for size in found if size > 1] == [size for size in wanted if size > 1]


def _essence(pairs: dict[str, Pair]) -> list[tuple[str, list[int]]]:
    """What a matching does to the numbers. Moving an axis of one does nothing."""
    return [(it.port_name, [a for a in it.axes if it.shape[a] > 1]) for it in pairs.values()]


def _with_shapes(shapes: Shapes) -> str:
    return some_of((f"{name!r} {shape}" for name, shape in shapes.items()), 12)
