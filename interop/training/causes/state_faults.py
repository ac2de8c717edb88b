"""Candidates in which the port moves its state, such as moving averages, in another way."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from interop.models.protocol import MovingAverage
from interop.numerics.fitting import Unknown
from interop.numerics.rounding import ROUNDING, Bounded
from interop.text.amounts import number
from interop.text.names import owner, some_of
from interop.training.blocks import Block
from interop.training.causes.candidate import Candidate, fixed
from interop.training.causes.evidence import Evidence
from interop.training.postprocessing import Postprocessing
from interop.training.prediction import StepVariant

_MOMENTA = Unknown([0.01, 0.1, 0.5, 0.9, 0.99, 0.999], below_one=True)
_OTHER_DIVISOR = {
    False: "divides the batch's variance by n − 1, as PyTorch does, "
    "where the reference divides by n",
    True: "divides the batch's variance by n, as Keras does, where the reference divides by n − 1",
}


def candidates(evidence: Evidence) -> Iterator[Candidate]:
    reference, symptoms = evidence.reference, evidence.symptoms
    averages = reference.anatomy.averages
    if evidence.stage != "update":
        return

    def variant(
        names: list[str], other_divisor: bool, momentum: float | None = None
    ) -> StepVariant:
        drift = partial(
            _averaged, {name: averages[name] for name in names}, other_divisor, momentum
        )
        return StepVariant(reference.optimizer, Postprocessing(drift=drift))

    layers = {owner(name) for name in symptoms.failing}
    failing = [name for name in averages if owner(name) in layers]
    if not failing:
        return
    where = some_of(dict.fromkeys(owner(name) for name in failing), 4)
    if set(failing) <= set(symptoms.unmoved):
        summary = f"the port never moves the averages of {where}; run it in training mode"
        yield fixed("weights-not-updated", variant(failing, False, 1.0), summary)
        return
    divides = _OTHER_DIVISOR[any(averages[name].unbiased for name in failing)]
    yield fixed("norm-variance-differs", variant(failing, True), f"in {where}, the port {divides}")
    own = some_of(dict.fromkeys(number(averages[name].momentum) for name in failing))
    for other_divisor, besides in ((False, ""), (True, f". The port also {divides}")):
        yield Candidate(
            "norm-momentum-differs",
            partial(variant, failing, other_divisor),
            f"the port's moving averages in {where} keep {{0}} of their old value, the "
            f"reference's {own}; PyTorch's momentum is 1 minus Keras's{besides}",
            (_MOMENTA,),
        )


def _averaged(
    averages: dict[str, MovingAverage],
    other_divisor: bool,
    momentum: float | None,
    block: Block,
    drift: Bounded,
) -> Bounded:
    value, error = (array.copy() for array in drift)
    for name, own in averages.items():
        index = np.s_[:, block.packing.columns[name]]
        old, gain = block.weights[index], 1 - (own.momentum if momentum is None else momentum)
        batch = old + value[index] / (1 - own.momentum)
        if other_divisor and own.samples_per_row:
            factor = 1 + 1 / (block.batches.rows[:, np.newaxis] * own.samples_per_row - 1)
            batch *= 1 / factor if own.unbiased else factor
        value[index] = gain * (batch - old)
        error[index] *= gain / (1 - own.momentum)
        error[index] += 4 * ROUNDING * (np.abs(old) + gain * np.abs(batch))
    return Bounded(value, error)
