"""The steps that may hold a fault, and the value whose record would best halve them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from interop.graph.evaluator import Evaluator
from interop.graph.graph import Layer, Node, needed
from interop.layers.inner.flow import Flow

_TRIED = 48
"""So many of the values nearest the middle are weighed."""


class Steps:
    """What computes a tensor from the records before it: layers, and parts of layers."""

    def __init__(
        self, evaluator: Evaluator, inner: Sequence[Layer], tensor: str, recorded: Collection[str]
    ) -> None:
        """`recorded` has the names of the port's records."""
        graph, self._flow = evaluator.graph, Flow(evaluator)
        self._tensor, self._recorded = tensor, recorded
        self._nodes = evaluator.span(tensor).nodes
        self._places = {name: layers[0] for name, layers in graph.layers_of.items()}
        self._places |= {layer.tensor: layer for layer in inner}
        self._places = {name: own for name, own in self._places.items() if not own.only_if_right}
        computing = {node.layer for node in graph.nodes if not node.only_moves}
        self._moves = {
            node
            for node in self._nodes
            if self._only_moves(node) and (node.layer in computing or not self._rearranges(node))
        }
        # The code that makes a mask is part of the step that applies it.
        carrying = self._flow.signals | (graph.varying & graph.layers_of.keys())
        self._names = {
            node: name
            for node, name in self._named(self._nodes)
            if name and node not in self._moves and not carrying.isdisjoint(node.outputs)
        }
        self.names = self._of(self._nodes)
        self.layers = {node.layer for node in self._names}

    def _only_moves(self, node: Node) -> bool:
        tensor = node.outputs[0]
        return node.only_moves or (
            tensor in self._flow.signals and bool(self._flow.moved_from(tensor))
        )

    def _rearranges(self, node: Node) -> bool:
        """Whether it is a layer such as Flatten, with no record yet. A dropout changes nothing."""
        flow, layer = self._flow, self._places.get(node.outputs[0])
        if layer is None or layer.is_part or record_name(layer) in self._recorded:
            return False
        source = layer.tensor
        while (
            (maker := flow.producer(source)) and maker.layer == node.layer and flow.operands(maker)
        ):
            source = flow.operands(maker)[0]
        return not np.array_equal(flow.value(source), flow.value(layer.tensor))

    def place(self, layer: Layer) -> Layer:
        """With the role that it is known to have."""
        return self._places.get(layer.tensor, layer)

    def halfway(self) -> Layer | None:
        """Whether its record is right or wrong, fewer steps are left. None if there is none."""
        count, best = len(self.names), None
        candidates = [
            candidate
            for candidate in self._candidates()
            if candidate.before < count and record_name(candidate.layer) not in self._recorded
        ]
        candidates.sort(key=lambda candidate: abs(2 * candidate.before - count))
        least = (count, False)
        for layer, before in candidates[:_TRIED]:
            others = [node for node in self._nodes if layer.tensor not in node.outputs]
            left = max(before, len(self._of(needed(others, [self._tensor]))))
            if (score := (left, not layer.role)) < least:
                best, least = layer, score
        return best

    def _candidates(self) -> list["_Candidate"]:
        """Of the tensors that hold the same numbers, only the first that can be recorded."""
        bits = {name: 1 << index for index, name in enumerate(self.names)}
        steps_before: dict[str, int] = {}
        offered, found = set[str](), []
        for node in self._nodes:
            steps = bits.get(self._names.get(node, ""), 0)
            for name in node.inputs:
                steps |= steps_before.get(name, 0)
            for tensor in node.outputs:
                steps_before[tensor] = steps
                if node in self._moves and not offered.isdisjoint(node.inputs):
                    offered.add(tensor)
                elif steps and tensor in self._places and tensor != self._tensor:
                    offered.add(tensor)
                    found.append(_Candidate(self._places[tensor], steps.bit_count()))
        return found

    def _named(self, nodes: Sequence[Node]) -> list[tuple[Node, str]]:
        """Each is named for the next value of its layer that can be recorded."""
        leads_to: dict[tuple[str, str], str] = {}
        found = []
        for node in reversed(nodes):
            own = [self._places[name] for name in node.outputs if name in self._places]
            names = [layer.title for layer in own if layer.name == node.layer]
            if node in self._moves and not any(layer.is_part for layer in own):
                names = []
            later = (leads_to.get((node.layer, name)) for name in node.outputs)
            name = next(filter(None, (*names, *later)), node.layer)
            if node not in self._moves or node.layer != name:
                leads_to |= {(node.layer, tensor): name for tensor in node.inputs}
            found.append((node, name))
        return found

    def _of(self, nodes: Sequence[Node]) -> list[str]:
        return list(dict.fromkeys(self._names[node] for node in nodes if node in self._names))


class _Candidate(NamedTuple):
    layer: Layer
    before: int
    """How many of the steps compute it."""


def record_name(layer: Layer) -> str:
    """A record with this name is taken for it."""
    return layer.title if layer.is_part else layer.label or layer.name


def in_words(layer: Layer, name: str) -> str:
    return f"{name} ({layer.role})" if layer.role and not layer.is_part else name
