"""Whether a run learnt. Two runs that do not learn agree whatever their code does."""

import numpy as np

from interop.base.arrays import Array
from interop.base.remarks import Caution
from interop.models.protocol import Change, Effort
from interop.training.replay import Replay

_LEAST_FALL = 1e-3
_STEADY = Change(without_randomness=True)


def learning_problem(replay: Replay, first: Array) -> Caution | None:
    """Why the run did not learn, or None if it did.

    Its last batches are evaluated at its first and at its last weights, so that the noise between
    batches has no say.
    """
    reference, packing = replay.reference, replay.reference.packing
    before, after = (
        [reference.evaluate(batch, weights, _STEADY, Effort.FORWARD) for batch in replay.recent]
        for weights in (first, replay.last_weights)
    )
    if not after[0].has_loss:
        return Caution("never-moved") if np.array_equal(first, replay.last_weights) else None
    start, end = (
        float(np.mean([evaluation.loss.value for evaluation in side])) for side in (before, after)
    )
    kernels = packing.mask(name for name in packing.trained if len(packing.shapes[name]) > 1)
    gradients = (
        reference.evaluate(batch, replay.last_weights, _STEADY, Effort.VALUES).gradient.value[0]
        for batch in replay.recent
    )
    # A last bias can still learn the share of each class, so the loss may fall a little.
    suspect = kernels.any() and not replay.last_gradient[kernels].any() and end > start / 100
    if suspect and not any(gradient[kernels].any() for gradient in gradients):
        activations = {activation.name for activation in reference.anatomy.activations.values()}
        return Caution("no-gradient", has_relus="relu" in activations, loss=end)
    if not end < start - _LEAST_FALL * abs(start):
        return Caution("loss-stays", start=start, end=end)
    return None
