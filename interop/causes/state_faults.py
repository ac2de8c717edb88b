"""Candidates in which the port moves its state, such as moving averages, in another way."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from interop.causes.candidate import Candidate, Unknown, fixed, number
from interop.causes.evidence import Evidence
from interop.checks.blocks import Block
from interop.checks.distortion import Distortion
from interop.checks.theory import Theory
from interop.models.protocol import MovingAverage
from interop.numerics.rounding import ROUNDING, Bounded
from interop.text.names import some_of

_MOMENTA = Unknown([0.01, 0.1, 0.5, 0.9, 0.99, 0.999], below_one=True)
_UNBIASED = (
    "divides the batch's variance by n − 1, as PyTorch does, where the reference divides by n"
)


def candidates(evidence: Evidence) -> Iterator[Candidate]:
    reference, symptoms = evidence.reference, evidence.symptoms
    averages = reference.anatomy.averages
    if evidence.stage != "update":
        return

    def theory(names: list[str], unbiased: bool, momentum: float | None = None) -> Theory:
        drift = partial(_averaged, {it: averages[it] for it in names}, unbiased, momentum)
        return Theory(reference.optimizer, Distortion(drift=drift))

    layers = {name.rpartition("/")[0] for name in symptoms.failing}
    failing = [name for name in averages if name.rpartition("/")[0] in layers]
    if not failing:
        return
    where = some_of(dict.fromkeys(name.rpartition("/")[0] for name in failing), 4)
    if set(failing) <= set(symptoms.unmoved):
        summary = f"the port never moves the averages of {where}; run it in training mode"
        yield fixed("weights-not-updated", theory(failing, False, 1.0), summary)
        return
    yield fixed("norm-variance-differs", theory(failing, True), f"in {where}, the port {_UNBIASED}")
    own = some_of(dict.fromkeys(number(averages[it].momentum) for it in failing))
    for unbiased in (False, True):
        yield Candidate(
            "norm-momentum-differs",
            partial(theory, failing, unbiased),
            f"the port's moving averages in {where} keep {{0}} of their old value, the "
            f"reference's {own}; PyTorch's momentum is 1 minus Keras's"
            + f". The port also {_UNBIASED}"
            * unbiased,
            (_MOMENTA,),
        )


def _averaged(
    averages: dict[str, MovingAverage],
    unbiased: bool,
    momentum: float | None,
    block: Block,
    drift: Bounded,
) -> Bounded:
    value, error = (it.copy() for it in drift)
    for name, own in averages.items():
        index = np.s_[:, block.packing.columns[name]]
        old, gain = block.weights[index], 1 - (own.momentum if momentum is None else momentum)
        batch = old + value[index] / (1 - own.momentum)
        if unbiased and own.samples_per_row:
            batch *= 1 + 1 / (block.batches.rows[:, np.newaxis] * own.samples_per_row - 1)
        value[index] = gain * (batch - old)
        error[index] *= gain / (1 - own.momentum)
        error[index] += 4 * ROUNDING * (np.abs(old) + gain * np.abs(batch))
    return Bounded(value, error)
