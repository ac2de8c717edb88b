"""Pairs the layers that a training run records with the reference's, once for all its steps."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.errors import InputError
from interop.base.remarks import Doubt
from interop.graph.evaluator import Evaluator
from interop.graph.graph import Graph
from interop.layers.records import Layout, Shape, distance, layouts
from interop.layers.sight import suspect_record
from interop.layers.walk import walk
from interop.numerics.precision import FLOAT32, Precision
from interop.runs.steps import Steps
from interop.text.names import by_name

_SAME = 1e-3
"""Outputs that are this near, as a share of their size, are the same layer's."""


class LayerPair(NamedTuple):
    port_name: str
    layout: Layout
    shape: Shape
    """The reference's, in the first step."""

    def convert(self, recorded: Array) -> Array:
        """Later batches may have other sizes."""
        if recorded.ndim == len(self.shape) and not self.layout.row:
            moved = recorded.transpose(np.argsort(self.layout.order).tolist())
            # An axis of one, such as a lone channel's, may stand anywhere.
            lengths = [size for size in moved.shape[1:] if size > 1]
            if len(lengths) != sum(size > 1 for size in self.shape[1:]):
                return moved
            row = [lengths.pop(0) if size > 1 else 1 for size in self.shape[1:]]
            return moved.reshape(*moved.shape[:1], *row)
        return self.layout.convert(recorded, (-1, *self.shape[1:]))


def match_layers(
    graph: Graph, first: Steps, precision: Precision = FLOAT32
) -> tuple[dict[str, LayerPair], Doubt | None]:
    """By each layer's label, wrong ones too; and why a record that is left casts a doubt."""
    layers = {name: steps[0] for name, steps in first.layers.items()}
    loss = recorded_loss(graph, first)
    walked = walk(graph, layers, loss, precision, with_causes=False, layers_only=True)
    pairs = {
        match.layer.label or match.layer.name: LayerPair(
            match.option.record.name, match.option.layout, match.shape
        )
        for match in walked.layers
        if not match.but_for_padding
    }
    return pairs, suspect_record(walked)


def recorded_loss(graph: Graph, step: Steps) -> Tensors:
    """As the record of the graph's output, if that is the loss and is one number."""
    if step.loss is None or "loss" not in graph.outputs:
        return {}
    one = Evaluator(graph).value(graph.outputs["loss"]).size == 1
    return {"loss": np.asarray(step.loss[0])} if one else {}


def match_random_layer(
    name: str, kept: Array, recorded: Tensors, precision: Precision, images: Sequence[Shape] = ()
) -> LayerPair | None:
    """The record of a random layer, whose output is `kept` when it drops and adds nothing.

    Failing its name, it is the first that is `kept`, scaled, with some values set to zero.
    `images` are the shapes of the model's other layers, one of which `kept` may be a flattening of.
    """
    before = next(
        (
            shape
            for shape in reversed(images)
            if len(shape) > 2 and shape[0] == len(kept) and prod(shape) == kept.size
        ),
        (),
    )
    named = list(by_name(recorded, [name]).values())
    options = [
        (
            _masked_distance(layout.convert(values, kept.shape), kept),
            LayerPair(port, layout, kept.shape),
        )
        for port, values in recorded.items()
        if values.size == kept.size
        for layout in layouts(values.shape, kept.shape, before if kept.ndim == 2 else ())
    ]
    if own := [option for option in options if option[1].port_name in named]:
        return min(own, key=lambda option: option[0])[1]
    same = max(_SAME, 16 * 2.0**-precision.factor_bits)
    for gap, pair in options:
        if gap < same and (kept[pair.convert(recorded[pair.port_name]) == 0] != 0).any():
            return pair
    # After a wrong layer, only the port's own record before it shows which is the dropout.
    earlier = dict(zip(list(recorded)[1:], recorded.values(), strict=False))
    for port in dict.fromkeys(option[1].port_name for option in options):
        x, values = earlier.get(port), recorded[port]
        dropped = x is not None and x.shape == values.shape and (x[values == 0] > 0).any()
        if dropped and _masked_distance(values, earlier[port]) < same:
            return min(
                (option for option in options if option[1].port_name == port),
                key=lambda option: option[0],
            )[1]
    return None


def noise_pair(port_name: str, recorded: Array, shape: Shape) -> LayerPair:
    """Noise resembles nothing, so only its shape can show its layout."""
    if recorded.size != prod(shape):
        raise InputError(
            f"the record of {port_name!r} has shape {recorded.shape}, and the model's noise {shape}"
        )
    return LayerPair(port_name, layouts(recorded.shape, shape)[0], shape)


def _masked_distance(values: Array, own: Array) -> float:
    shown = values != 0
    values, own = values[shown], own[shown]
    return distance(values, own * (values @ own) / (own @ own)) if shown.any() else np.inf
