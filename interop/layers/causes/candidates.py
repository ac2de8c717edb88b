"""The mistakes that a port may have made in a span, and the layers that each may be in."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from interop.base.arrays import Array
from interop.graph.evaluator import Span
from interop.graph.faults import Fault, FaultContext, Faults, edit
from interop.graph.graph import Node
from interop.layers.causes.inputs import input_faults
from interop.ops.activation import ACTIVATIONS
from interop.ops.blocks import block_of
from interop.ops.factor import at_the_end
from interop.ops.spelled_out import all_operations

FaultSet = tuple[Fault, ...]
"""Faults that a port has together, such as one mistake in several layers."""

GENERAL = ("factor-differs", "term-missing", "weights-swapped", "operands-swapped")
"""The causes that say nothing of the kind of layer. Any other that fits too is the better name."""


@dataclass(frozen=True, eq=False)
class Mistake:
    everywhere: FaultSet
    """In each layer that can have it."""

    @cached_property
    def roles(self) -> list[FaultSet]:
        return _grouped(self.everywhere, lambda fault: fault.role)

    @cached_property
    def parts(self) -> list[FaultSet]:
        """In the layers of one role, in one block, and then in each layer alone, last first."""
        faults = self.everywhere
        keys: list[Callable[[Fault], object]] = [
            lambda fault: fault.role,
            lambda fault: block_of(fault.layer) or fault.layer,
            lambda fault: fault.layer,
            lambda fault: fault,
        ]
        groups = (group for key in keys for group in reversed(_grouped(faults, key)))
        return [group for group in dict.fromkeys(groups) if group != faults]


def _grouped(faults: Iterable[Fault], key: Callable[[Fault], object]) -> list[FaultSet]:
    groups = defaultdict[object, list[Fault]](list)
    for fault in faults:
        groups[key(fault)].append(fault)
    return [tuple(group) for group in groups.values()]


def of_layers(
    context: FaultContext, span: Span, nodes: Sequence[Node], only: str | None = None
) -> Faults:
    """Those of the span's operations, with the ones that these nodes spell out."""
    for operation in all_operations(context.evaluator, nodes):
        if only in (None, operation.layer) and operation.is_in(span):
            yield from (
                replace(fault, layer=operation.layer) for fault in operation.faults(context)
            )


def mistakes(faults: Iterable[Fault]) -> list[Mistake]:
    groups = _grouped(faults, lambda fault: (fault.id, fault.variant, bool(fault.layer)))
    return [Mistake(group) for group in groups]


def at_the_edges(context: FaultContext, span: Span, computed: Array, fits: bool) -> Iterator[Fault]:
    """The inputs' faults, and what a port may have done to the tensor that is off."""
    graph, recorded = context.evaluator.graph, context.recorded
    for name, tensor in graph.inputs.items():
        if tensor in span.tensors:
            yield from input_faults(name, tensor, graph.given[tensor], len(graph.inputs) > 1)
    if not recorded.ndim or context.evaluator.value(context.tensor).dtype.kind != "f":
        return
    if context.tensor in graph.outputs.values():
        for name in ("softmax", "sigmoid", "log_softmax"):
            summary = f"the port applies {name} to the model's output, and the reference does not"
            is_in_range = not np.any(recorded > 0 if name == "log_softmax" else recorded < 0)
            applied = edit([context.tensor], ACTIVATIONS[name])
            yield Fault(
                "activation-differs", name, summary, applied, rarity=-9 if is_in_range else 30
            )
    if fits and recorded.size > 2:
        computing = (node.layer for node in reversed(span.nodes) if not node.only_moves)
        yield from at_the_end(next(computing, ""), context.tensor, computed, recorded)


def guesses(candidate: FaultSet) -> list[tuple[float, ...]]:
    """The usual values of its constant, or () if it has none."""
    if (unknown := candidate[0].unknown) is None:
        return [()]
    owns = [fault.own or 0.0 for fault in candidate]
    return [(guess,) for guess in unknown.guesses if not np.allclose(owns, guess, 1e-6, 0)]


def with_constants(candidate: FaultSet, values: Sequence[float]) -> FaultSet:
    return tuple(fault.at(*values) for fault in candidate)
