"""Checks the float64 reference of a training step against the user's own, plain step."""

from dataclasses import replace

import numpy as np

from interop.base.remarks import Doubt
from interop.models.protocol import Effort, Reference
from interop.numerics.measured import own_rounding
from interop.numerics.precision import FLOAT32
from interop.optimizers.chain import Memory
from interop.training.blocks import Block
from interop.training.prediction import StepVariant, evaluating, predict_with_second_look
from interop.training.replay import locate


def doubt_about_the_step(
    reference: Reference, block: Block, *, with_gradients: bool
) -> Doubt | None:
    """The plain step is judged as a port's is."""
    weights = {name: values[0] for name, values in block.packing.unpack(block.weights).items()}
    plain = reference.plain_step(block.batches, weights, with_gradients)
    if plain is None:
        return None
    loss = np.array([plain.loss])
    batches = replace(block.batches, layers={}, loss=loss)
    if not with_gradients:  # Most losses are near enough to need no bound.
        exact = reference.evaluate(batches, block.weights, effort=Effort.FORWARD).loss.value
        if np.abs(loss - exact) <= own_rounding(exact, FLOAT32):
            return None
    own = replace(
        block,
        batches=batches,
        after=block.after[:0],
        loss=loss,
        gradient=block.packing.pack(plain.gradients, 1) if plain.gradients else None,
        with_gradient=frozenset(plain.gradients),
    )
    variant = StepVariant(reference.optimizer)
    prediction = predict_with_second_look(variant, evaluating(reference), own, Memory())
    if prediction.failure is None or prediction.out_of_range[0]:
        return None
    at = locate(prediction, *prediction.failure)
    return Doubt("copy-differs", mismatch=at.mismatch, at=at)
