"""What the searches in one graph may spend, and what they have learnt from each other."""

from dataclasses import dataclass, field
from itertools import accumulate
from weakref import WeakKeyDictionary

from interop.graph.evaluator import Evaluator, Span
from interop.graph.graph import Graph, Node
from interop.ops.attention import attending

_PASSES, _LEAST_WORK = 40, 2e9
"""A search ends after this many passes over its span, or this many numbers if that is more."""
_READINGS, _LEAST_READ = 8, 6e8
"""All searches together read the model's matrices this often, or this many of their numbers.

A language model's pass costs far more in those than in the numbers that it computes.
"""
_LEAST_TRIALS = 3
"""A search has these even so, since the likeliest is what explained the span before it."""
_WORK_AFTERWARDS, _READ_AFTERWARDS = 2e8, 2e7
"""What goes on other causes that fit, once one has been found."""
_LONG = 200
"""Nodes."""


class SpentError(Exception):
    """The search has to end."""


@dataclass
class History:
    read: float = 0
    """Numbers of matrices."""
    explained: dict[tuple[str, str], tuple[float, ...]] = field(default_factory=dict)
    """By id and variant, the constant of each mistake that has explained a span."""


_HISTORIES = WeakKeyDictionary[Graph, History]()


def history_of(graph: Graph) -> History:
    return _HISTORIES.setdefault(graph, History())


class Effort:
    """Of one search."""

    def __init__(self, evaluator: Evaluator, span: Span) -> None:
        graph = self._graph = evaluator.graph
        self._evaluator, self._history = evaluator, history_of(graph)
        self._start, self._trials, self._longest = evaluator.work, 0, 0
        self._most_read = max(_LEAST_READ, _READINGS * sum(map(self._matrices, graph.nodes)))
        own = set(span.nodes)
        sizes = (self._matrices(node) if node in own else 0 for node in reversed(graph.nodes))
        self._read_from = [*accumulate(sizes, initial=0)][::-1]
        """For each place in the graph, by the span's nodes from there on."""
        has_attention = bool(attending(graph, span.nodes[:-2]))
        self.is_long = has_attention or len(span.nodes) > _LONG
        """Whether there will be no time for all candidates, once one has been found."""
        self._last_work = self._last_read = float("inf")
        self._work_before = evaluator.work

    def _matrices(self, node: Node) -> int:
        arrays = (self._graph.given.get(name) for name in node.inputs)
        return sum(values.size for values in arrays if values is not None and values.ndim == 2)

    def is_spent(self) -> bool:
        most_work = max(_PASSES * self._longest, _LEAST_WORK)
        has_read_all = self._history.read > self._most_read and self._trials >= _LEAST_TRIALS
        return has_read_all or self._evaluator.work - self._start > most_work

    def charge(self, overrides: list[Node]) -> None:
        """For a pass with these. Raises SpentError if it cannot be afforded."""
        graph, work = self._graph, self._evaluator.work
        self._longest, self._work_before = max(self._longest, work - self._work_before), work
        changed = (name for node in overrides for name in node.outputs)
        places = (graph.producers.get(name, graph.first_use.get(name, 0)) for name in changed)
        read = self._read_from[min(places, default=-1)]
        is_over = work > self._last_work or self._history.read + read > self._last_read
        if is_over or self.is_spent():
            raise SpentError
        self._history.read += read
        self._trials += 1

    def wind_down(self, *, afresh: bool) -> None:
        """Leaves only a little: counted from now, or else from the search's start."""
        start = self._evaluator.work if afresh else self._start
        self._last_work = start + _WORK_AFTERWARDS
        self._last_read = self._history.read + _READ_AFTERWARDS
