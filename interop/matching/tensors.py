"""Pairs a port's tensors with the model's, and finds the layout that the port keeps them in."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field, replace
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array, Shapes, Tensors
from interop.base.errors import InputError
from interop.matching.layouts import KERAS, Layouts
from interop.matching.names import alike
from interop.matching.pair import Pair
from interop.matching.pairing import Pairing
from interop.matching.slots import Way
from interop.matching.tied import Copies, find_copies
from interop.numerics.packing import Packing
from interop.numerics.rounding import FLOOR, ROUNDING, Bounded
from interop.runs.prediction import shapes
from interop.text.names import BATCH_COUNTER, some_of

_GLANCE = 1024
"""Tensors that differ mostly do so within their first so many values."""


@dataclass(frozen=True)
class Matching:
    layout: str
    pairs: dict[str, Pair]
    """By the model's names, in the model's order."""
    guesses: tuple[str, ...] = ()
    """What it takes the port to do besides, where the starting weights could not tell."""
    fallback: "Matching | None" = None
    """What order alone gives, if values said otherwise. The port may have loaded them wrongly."""
    earlier_state: Tensors = field(default_factory=dict)
    """The state's start, if the port records its state after each step's forward pass."""
    copies: Copies = field(default_factory=dict)
    """The port's further names for tied weights."""

    def convert(self, tensors: Tensors) -> Tensors:
        """A port's [steps, ...] weights under the model's names, and in its layout."""
        return {
            name: pair.weights(tensors)
            for name, pair in self.pairs.items()
            if tensors.keys() >= pair.port_names
        }

    def convert_gradients(self, tensors: Tensors) -> Tensors:
        converted = ((name, pair.gradient(tensors)) for name, pair in self.pairs.items())
        return {name: gradient for name, gradient in converted if gradient is not None}

    def starts_shared(self, first: Tensors, start: Tensors) -> int:
        """How many of the port's first weights are the model's."""
        return sum(same_start(w[0], start[name]) for name, w in self.convert(first).items())

    def doubts(self, first: Tensors, start: Tensors) -> list[str]:
        """Tensors that only their order tells from another of the same shape."""
        guessed = {name: pair for name, pair in self.pairs.items() if not pair.by_name}
        counts = Counter(pair.shape for pair in guessed.values())
        values = self.convert(first)

        def proven(name: str) -> bool:
            rivals = [other for other in guessed if guessed[other].shape == guessed[name].shape]
            head = values[name][0].flat[:1]
            near = (rival for rival in rivals if same_start(head, start[rival].flat[:1]))
            return [rival for rival in near if same_start(values[name][0], start[rival])] == [name]

        return [
            name for name, pair in guessed.items() if counts[pair.shape] > 1 and not proven(name)
        ]


def starting_weights(values: Array) -> Bounded:
    """A start may have been through a text file, or between float32 and float64."""
    return Bounded(values, 2 * ROUNDING * np.abs(values) + FLOOR)


def same_start(port: Array, model: Array) -> bool:
    is_large = port.size > _GLANCE and port.shape == model.shape
    if is_large and not same_start(port.flat[:_GLANCE], model.flat[:_GLANCE]):
        return False
    return bool((np.abs(port - model) <= starting_weights(model.astype(float)).error).all())


def best_matchings(first: Tensors, model: Packing, start: Tensors) -> list[Matching]:
    """The matchings that shapes and starting weights cannot decide between, likeliest first.

    `first` holds the port's weights at step 0, each [1, ...]. It may leave out the model's state.
    """
    port = {name: weight[0] for name, weight in first.items() if not name.endswith(BATCH_COUNTER)}
    copies = find_copies(port, model.shapes)
    port = {name: values for name, values in port.items() if name not in copies}
    found: dict[Hashable, _Found] = {}
    layouts = Layouts(model.shapes)
    for style in layouts.styles():
        layers = layouts.ways(style)
        transposed = style.layout != KERAS and not layouts.pytorch
        for paired, named, in_order in Pairing(port, layers, model.state, start).options():
            for ways, guesses, near in _choices(layers, paired, port, start):
                pairs = _pairs(ways, paired, named, model, transposed)
                pairs = _with_origins(pairs, first, model, start)
                if all(pair.is_whole for pair in pairs.values()):
                    signature = tuple((name, pair.signature()) for name, pair in pairs.items())
                    matching = Matching(style.layout, pairs, guesses, copies=copies)
                    found.setdefault(signature, _Found(matching, near, in_order))
    if not found:
        raise InputError(_why_unmatched(shapes(port), model))
    best = _highest(list(found.values()), lambda option: option.near)
    best = _highest(best, lambda option: option.matching.starts_shared(first, start))
    ordered = [option for option in found.values() if option.in_order]
    fallback = None
    if ordered and not any(option.in_order for option in best):
        fallback = max(ordered, key=lambda option: option.near).matching
    return [replace(option.matching, fallback=fallback) for option in best]


class _Found(NamedTuple):
    matching: Matching
    near: int
    in_order: bool


def _highest(options: list[_Found], score: Callable[[_Found], int]) -> list[_Found]:
    scores = [score(option) if len(options) > 1 else 0 for option in options]
    return [option for option, own in zip(options, scores, strict=True) if own == max(scores)]


def _choices(
    layers: dict[str, list[Way]], paired: dict[str, str], port: Tensors, start: Tensors
) -> Iterator[tuple[list[Way], tuple[str, ...], int]]:
    """A way for each layer; the kinds that are guesses; and how many slots are near the start."""
    left, near = [], 0
    for ways in layers.values():
        ways, count = _best_ways(ways, paired, port, start)
        if not ways:
            return
        left.append(ways)
        near += count
    kinds = list(dict.fromkeys(way.kind for _, *others in left for way in others))
    for switches in product((False, True), repeat=len(kinds)):
        on = tuple(kind for kind, switch in zip(kinds, switches, strict=True) if switch)
        chosen = [next((way for way in ways[1:] if way.kind in on), ways[0]) for ways in left]
        yield chosen, on, near


def _best_ways(
    ways: list[Way], paired: dict[str, str], port: Tensors, start: Tensors
) -> tuple[list[Way], int]:
    """Of one layer's ways, those that fit the port's shapes best, and then its values."""
    scored: list[tuple[tuple[int, int], Way]] = []
    for way in sorted(ways, key=lambda way: not way.likely):
        if not way.likely and any(near == len(way.slots) for (near, _), _ in scored):
            break
        held = [(slot, port[paired[slot.name]]) for slot in way.slots if slot.name in paired]
        fits = [slot.fit(values.shape) for slot, values in held]
        if None not in fits:
            near = sum(slot.distance(values, start) is not None for slot, values in held)
            scored.append(((near, -sum(filter(None, fits))), way))
    if not scored:
        return [], 0
    best = max(score for score, _ in scored)
    tied = [way for score, way in scored if score == best]
    return [way for way in tied if way.likely] or tied[:1], best[0]


def _pairs(
    ways: list[Way], paired: dict[str, str], named: dict[str, str], model: Packing, transposed: bool
) -> dict[str, Pair]:
    pairs: dict[str, Pair] = {}
    for slot in (slot for way in ways for slot in way.slots if slot.name in paired):
        for segment in slot.segments:
            name, axes = segment.tensor, segment.reorder.axes
            outputs_first = transposed and len(slot.shape) > 1 and axes != tuple(sorted(axes))
            empty = Pair((), slot.name in named, model.shapes[name], outputs_first)
            earlier = pairs.get(name, empty)
            twins = tuple(twin.tensor for twin in slot.segments) if slot.summed else ()
            parts = (*earlier.parts, (paired[slot.name], segment))
            pairs[name] = replace(earlier, parts=parts, twins=twins)
    return {name: pairs[name] for name in model.names if name in pairs}


def _with_origins(
    pairs: dict[str, Pair], first: Tensors, model: Packing, start: Tensors
) -> dict[str, Pair]:
    """Where the port has the sum of two biases, those that are trained share how it has moved."""
    pairs = dict(pairs)
    for name, pair in pairs.items():
        if len(pair.twins) == 2:
            movers = [twin for twin in pair.twins if twin not in model.state] or pair.twins
            share = (name in movers) / len(movers)
            theirs = pair.weights(first)[0]
            total = np.sum([start[twin] for twin in pair.twins], 0, float)
            origin = theirs if same_start(theirs, total) else total
            pairs[name] = replace(pair, share=share, origins=(origin, start[name]))
    return pairs


def _why_unmatched(port: Shapes, model: Packing) -> str:
    """Names what is missing or left over, going by name and then by size."""
    named = alike(port, model.names)
    spare = {name: prod(shape) for name, shape in port.items() if name not in named.values()}
    missing = {}
    for name in sorted(model.names, key=model.state.__contains__):
        if name not in named:
            sized = (other for other, size in spare.items() if size == prod(model.shapes[name]))
            if not spare.pop(next(sized, ""), None) and name not in model.state:
                missing[name] = model.shapes[name]
    resized = {
        port_name: port[port_name]
        for name, port_name in named.items()
        if prod(port[port_name]) != prod(model.shapes[name])
    }
    problems = {
        "the run lacks": missing,
        "the model has nothing for": {name: port[name] for name in spare},
        "the model has another size for": resized,
    }
    reasons = [f"{problem} {_with_shapes(which)}" for problem, which in problems.items() if which]
    return (
        "its tensors cannot be matched to the model's: "
        f"{'; '.join(reasons) or 'no one layout fits every kernel'}.\n"
        f"  the run:   {_with_shapes(port)}\n  the model: {_with_shapes(model.shapes)}"
    )


def _with_shapes(tensors: Shapes) -> str:
    return some_of((f"{name!r} {shape}" for name, shape in tensors.items()), 12)
