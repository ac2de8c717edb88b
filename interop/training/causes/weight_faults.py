"""Candidates in which the port holds the right weights, but misreads or ignores some."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from interop.matching.layouts import FLATTENED, GATES, Layouts, Style
from interop.matching.names import layer_and_role
from interop.matching.slots import Reorder, Segment, Way
from interop.models.protocol import Effort, Evaluation, Gap, Reference
from interop.numerics.rounding import FLOOR, Bounded
from interop.text.names import some_of
from interop.training.blocks import Block
from interop.training.causes.candidate import Candidate, each_and_all, fixed
from interop.training.prediction import StepVariant


def candidates(reference: Reference) -> Iterator[Candidate]:
    layouts = Layouts(reference.packing.shapes)
    yield from _misordered(reference, layouts)
    yield from _transposed(reference, layouts.pytorch)
    biases = [name for name in reference.packing.names if layer_and_role(name)[1] == "bias"]
    for names in each_and_all(biases):
        for trained in (False, True):
            yield fixed(
                "bias-missing",
                StepVariant(
                    reference.optimizer, model=partial(_without, reference, names, trained)
                ),
                f"the port leaves {some_of(names)} out of the forward pass; add it",
            )


def _reading(
    reference: Reference, segments: Sequence[Segment], *, undoes: bool = False, back: bool = True
) -> StepVariant:
    return StepVariant(
        reference.optimizer, model=partial(_reordered, reference, segments, undoes, back)
    )


def _misordered(reference: Reference, layouts: Layouts) -> Iterator[Candidate]:
    ways = [way for its in layouts.ways(Style(layouts.own)).values() for way in its if way.likely]

    def segments(*chosen: Way) -> list[Segment]:
        return [segment for way in chosen for slot in way.slots for segment in slot.segments]

    for way in (option for option in ways if option.kind == FLATTENED):
        for undoes in (False, True):
            yield fixed(
                "flatten-order-differs",
                _reading(reference, segments(way), undoes=undoes),
                f"the port flattens in another order than its {way.slots[0].name} is made for; "
                "PyTorch puts channels first and Keras last, so reorder the kernel's inputs or "
                "the features, but not both",
            )
    grus = {way.slots[0].name: way for way in ways if way.kind == GATES}
    for names in each_and_all(grus):
        yield fixed(
            "gate-order-differs",
            _reading(reference, segments(*(grus[gru] for gru in names))),
            f"the port takes the update gate of {some_of(layer_and_role(gru)[0] for gru in names)} "
            "for the reset gate; Keras's order is z, r, h and PyTorch's r, z, n",
        )


def _transposed(reference: Reference, pytorch: bool) -> Iterator[Candidate]:
    segments = {}
    for name, shape in reference.packing.shapes.items():
        at, axes = 0 if pytorch else len(shape) - 2, list(range(len(shape)))
        if len(shape) > 1 and shape[at] == shape[at + 1] > 1:
            axes[at : at + 2] = at + 1, at
            segments[name] = Segment(name, Reorder(shape, tuple(axes)))
    product = "x @ kernel, with the kernel as (inputs, outputs)"
    if pytorch:
        product = "x @ weight.T, with the weight as (outputs, inputs)"
    for names in each_and_all(segments):
        for back in (True, False):
            yield fixed(
                "weights-transposed",
                _reading(reference, [segments[name] for name in names], back=back),
                f"the port uses {some_of(names)} transposed; the reference computes {product}",
            )


def _reordered(
    reference: Reference,
    segments: Sequence[Segment],
    undoes: bool,
    back: bool,
    block: Block,
    effort: Effort,
    gap: Gap | None,
) -> Evaluation:
    """With `back`, the gradient returns through the reordering too, as autodiff has it."""
    order, inverse = np.arange(block.packing.size), np.empty(block.packing.size, int)
    for segment in segments:
        first = block.packing.columns[segment.tensor].start + segment.piece * segment.size
        part = order[first : first + segment.size]
        part[:] = segment.reorder.to_port(part[np.newaxis]).ravel()
    inverse[order] = np.arange(len(order))
    if undoes:
        order, inverse = inverse, order
    weights = block.weights[:, order]
    if not back:
        return reference.evaluate(block.batches, weights, effort=effort, gap=gap)
    own_gap = gap and (lambda gradient: gap(gradient[inverse])[order])
    evaluation = reference.evaluate(block.batches, weights, effort=effort, gap=own_gap)
    return replace(evaluation, gradient=evaluation.gradient.at(np.s_[:, inverse]))


def _without(
    reference: Reference,
    names: list[str],
    trained: bool,
    block: Block,
    effort: Effort,
    gap: Gap | None,
) -> Evaluation:
    """With `trained`, a hand-written backward pass still gives the unused bias a gradient."""
    kept = ~block.packing.mask(names)
    weights = block.weights * kept
    if trained:
        return reference.evaluate(block.batches, weights, effort=effort, gap=gap)
    own_gap = gap and (lambda gradient: gap(gradient * kept))
    evaluation = reference.evaluate(block.batches, weights, effort=effort, gap=own_gap)
    value, error = evaluation.gradient
    return replace(evaluation, gradient=Bounded(value * kept, error * kept + FLOOR))
