"""Finds from a port's records whether it rounds the inputs of its products, and how."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, partial
from itertools import islice
from math import ceil
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Evaluator, Load
from interop.graph.graph import Graph
from interop.layers.pins import Match, sites
from interop.layers.records import Records
from interop.layers.walk import Walked
from interop.quantized.errors import is_live
from interop.quantized.recorded.inputs import ROUNDINGS, InputRounding
from interop.quantized.recorded.network import quantized_products, with_rounding
from interop.quantized.recorded.weights import PortWeights

_WITNESSES = 4
_SHORTEST_ROW = 16
_SHOWN, _SETTLED = 0.25, 1e-3
"""Of what a rounding moves in a row, it may leave the first share to be shown, and the second to
end the search. Rows count one by one, since a tie that falls the other way spoils its own."""
_UNROUNDED = 1e-4
"""No rounding to 8 bits leaves a row this near, as a share of its size."""
_AS_LARGE = 3.0
"""Where two right roundings have parted, only their sizes agree, within this factor."""


class Guess(NamedTuple):
    rounding: InputRounding
    is_of_the_size: bool
    """Whether most rows are about as far off as it makes them, and not only the nearest."""


class Witness:
    """A record that follows a quantized product."""

    def __init__(
        self,
        graph: Graph,
        weights: PortWeights,
        pins: Mapping[str, Load],
        tensor: str,
        recorded: Array,
    ) -> None:
        self._graph, self._weights, self._pins = graph.unrounded(), weights, dict(pins)
        self._tensor, self._recorded = tensor, recorded
        self._plain = self._replay(self._graph)
        self._errors = self._row_sizes(recorded - self._plain)

    @property
    def agrees_unrounded(self) -> bool:
        return bool(np.median(self._errors - _UNROUNDED * self._row_sizes(self._plain)) <= 0)

    def best(self) -> tuple[float, InputRounding] | None:
        """Of the roundings that it shows, the nearest, and the share that it leaves in some row."""
        shown = []
        for rounding, move in self._moves.items():
            left = self._row_sizes(self._recorded - self._plain - move)
            if (share := float(np.nanmin(left / self._row_sizes(move)))) < _SHOWN:
                shown.append((left.sum(), share, rounding))
        return min(shown, key=lambda one: one[0])[1:] if shown else None

    def guess(self, *, by_tensor: bool) -> Guess | None:
        """By the size of its errors alone."""
        ratios = {
            rounding: self._errors / self._row_sizes(move)
            for rounding, move in self._moves.items()
            if by_tensor or rounding.group != "tensor"
        }
        for typical in (np.nanmedian, np.nanmin):
            misses = {own: abs(np.log(typical(ratio))) for own, ratio in ratios.items()}
            if misses and min(misses.values()) < np.log(_AS_LARGE):
                return Guess(min(misses, key=misses.__getitem__), typical is np.nanmedian)
        return None

    @cached_property
    def _moves(self) -> dict[InputRounding, Array]:
        """Of the roundings that change it."""
        graphs = {own: with_rounding(self._graph, self._weights, own) for own in ROUNDINGS}
        moves = {own: self._replay(graph) - self._plain for own, graph in graphs.items()}
        return {own: move for own, move in moves.items() if (self._row_sizes(move) > 0).any()}

    def _replay(self, graph: Graph) -> Array:
        values = Evaluator(graph).fork(pins=self._pins).computed(self._tensor)
        if values.shape != self._recorded.shape:  # It keeps what passes a threshold.
            return np.full(self._recorded.shape, np.nan)
        return values.astype(np.float64, copy=False)

    def _row_sizes(self, values: Array) -> Array:
        """Without masked scores. Short rows are joined."""
        values = np.atleast_1d(np.where(is_live(self._plain), values, 0))
        width = min(values.shape[-1] * ceil(_SHORTEST_ROW / values.shape[-1]), values.size)
        rows = values.ravel()[: values.size // width * width].reshape(-1, width)
        return np.linalg.norm(rows, axis=1)


def shown_by(witnesses: Iterable[Witness]) -> InputRounding | None:
    found = []
    for witness in witnesses:
        if witness.agrees_unrounded:
            break
        if best := witness.best():
            found.append(best)
            if best[0] < _SETTLED:
                break
    return min(found, key=lambda one: one[0])[1] if found else None


def first_witnesses(
    graph: Graph, layers: Mapping[str, Array], weights: PortWeights
) -> Iterator[Witness]:
    """With no walk. A layer's record is taken to be the nearest, which may be another layer's.

    So each is replayed from the inputs, and then from the records before it.
    """
    evaluator, records, pins = Evaluator(graph), Records(layers), dict[str, Load]()
    products, count = quantized_products(graph, weights).keys(), 0
    for layer in sites(graph) if products else ():
        values = evaluator.value(layer.tensor)
        for option in records.alike(values)[:1] if values.dtype.kind == "f" else ():
            witness = partial(Witness, graph, weights, tensor=layer.tensor)
            recorded, pinned = option.values(values.shape), evaluator.fork(pins=pins)
            if not products.isdisjoint(evaluator.span(layer.tensor).nodes):
                yield witness({}, recorded=recorded)
                count += 1
            if pins and not products.isdisjoint(pinned.span(layer.tensor).nodes):
                yield witness(pins, recorded=recorded)
            pins[layer.tensor] = partial(option.values, values.shape)
            records.take(option.record)
        if count == _WITNESSES or not records.free:
            return


def wrong_witnesses(walked: Walked, weights: PortWeights) -> list[Witness]:
    evaluator = walked.evaluator
    return [
        Witness(evaluator.graph, weights, evaluator.pins, match.layer.tensor, match.values())
        for match in islice(_after_products(walked, walked.wrong, weights), _WITNESSES)
    ]


def mostly_agree(walked: Walked, weights: PortWeights) -> bool:
    """Whether most of the recorded layers that follow a quantized product do."""
    passes = [match.judgement.passes for match in _after_products(walked, walked.layers, weights)]
    return 2 * sum(passes) > len(passes)


def _after_products(walked: Walked, matches: list[Match], weights: PortWeights) -> Iterator[Match]:
    """Those with a quantized product since the records before them."""
    evaluator = walked.evaluator
    products = quantized_products(evaluator.graph, weights).keys()
    for match in matches:
        if not products.isdisjoint(evaluator.span(match.layer.tensor).nodes):
            yield match
