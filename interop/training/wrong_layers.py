"""Finds the wrong layers of a training step that failed in its forward pass."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice

from interop.base.arrays import Tensors
from interop.base.verdict import Cause, Divergence, Finding, LayerReport, WrongLayer
from interop.graph.graph import Graph
from interop.layers import findings
from interop.layers.causes.candidates import GENERAL
from interop.layers.pairs import recorded_loss
from interop.layers.walk import walk
from interop.models.protocol import Reference
from interop.numerics.precision import FLOAT32, Precision
from interop.training.blocks import Block

_STEPS = 3
"""A loss is one number, so its cause must explain this many."""


@dataclass(frozen=True)
class StepLayers:
    finding: Finding | None = None
    wrong: tuple[WrongLayer, ...] = ()
    reports: tuple[LayerReport, ...] = ()

    def with_cause(self, cause: Cause) -> "StepLayers":
        """For the first wrong layer, if it has none, or only a general one."""
        if not self.wrong or self.wrong[0].span:
            return self
        if self.wrong[0].cause.id not in ("unknown", *GENERAL):
            return self
        return replace(self, wrong=(replace(self.wrong[0], cause=cause), *self.wrong[1:]))


def examine_step(
    reference: Reference,
    read: Callable[[], Iterator[Block]],
    at: Divergence,
    precision: Precision = FLOAT32,
) -> StepLayers:
    def forward(block: Block) -> tuple[Graph, Tensors, Tensors] | None:
        weights = {name: weight[0] for name, weight in block.packing.unpack(block.weights).items()}
        graph = reference.forward_graph(block.batches, weights)
        layers = {name: output[0] for name, output in block.batches.layers.items()}
        return None if graph is None else (graph, layers, recorded_loss(graph, block.batches))

    step, stage = at.step, at.stage
    if not reference.measured:
        return StepLayers()
    steps = map(forward, islice(read(), step, step + _STEPS))
    if (first := next(steps)) is None:
        return StepLayers()
    other_batches = [
        (walk(*step, precision, with_causes=False, layers_only=True).evaluator, step[2]["loss"])
        for step in (filter(None, steps) if stage == "loss" else ())
        if step[2] and step[0].outputs == first[0].outputs
    ]
    walked = walk(*first, precision, other_batches=other_batches, layers_only=True)
    if stage == "layer":  # What else is wrong with the loss waits until the layers are right.
        walked = replace(walked, outputs={})
    finding, wrong = findings.wrong_layers(walked, step)
    if stage == "loss" and finding and finding.cause.id == "unknown":
        return StepLayers()  # The loss itself may be what is wrong.
    return StepLayers(finding, tuple(wrong), findings.layer_reports(walked) if wrong else ())
