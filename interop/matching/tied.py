"""A tied weight, which PyTorch's `state_dict` holds under each of its names."""

from collections.abc import Collection, Iterator
from functools import partial

import numpy as np

from interop.base.arrays import Shapes, Tensors
from interop.base.errors import InputError
from interop.base.verdict import Cause, Divergence, Finding, Mismatch
from interop.numerics.rounding import FLOOR
from interop.runs.reader import Run

Copies = dict[str, tuple[str, ...]]
"""For each of the port's tensors that the model has no place for, those that it is equal to."""


def find_copies(port: Tensors, model: Shapes) -> Copies:
    unnamed = {shape for name, shape in model.items() if name not in port}
    own = [name for name in port if name in model]
    copies = {
        name: tuple(twin for twin in own if np.array_equal(values, port[twin]))
        for name, values in port.items()
        if name not in model and values.shape not in unnamed
    }
    return {name: twins for name, twins in copies.items() if twins}


def require_ties(copies: Copies, tied: Collection[str]) -> None:
    """Inference has no later step to show a tie, so the model must have it."""
    for name, twins in copies.items():
        if not any(twin in tied for twin in twins):
            raise InputError(
                f"the model has nothing for the port's {name!r}; it is equal to {twins[0]!r}, "
                "but the model does not tie that to another weight"
            )


def untied_finding(run: Run, copies: Copies) -> Finding | None:
    """An equal start may be chance, as of two biases. A tied copy is equal after every update."""
    twins = dict(copies)
    for step, weights in _after_each_update(run) if copies else ():
        for name, before in twins.items():
            equals_copy = partial(np.array_equal, weights[name], equal_nan=True)
            twins[name] = tuple(twin for twin in before if equals_copy(weights[twin]))
            if not twins[name]:
                return _untied(step, name, before, weights)
    return None


def _after_each_update(run: Run) -> Iterator[tuple[int, Tensors]]:
    """With the number of the last recorded step before them. The start comes first."""
    step = 0
    for steps in run.blocks():
        for index in range(len(steps)):
            yield step - 1, {name: values[index] for name, values in steps.weights.items()}
            step += 1
    if final := run.final_weights():
        yield step - 1, final


def _untied(step: int, name: str, twins: tuple[str, ...], weights: Tensors) -> Finding:
    twin = min(twins, key=lambda other: float(np.abs(weights[name] - weights[other]).sum()))
    gaps = np.nan_to_num(np.abs(weights[name] - weights[twin]), nan=np.inf)
    shares = gaps.astype(float) / FLOOR + (gaps > 0)  # Any gap is over the limit of zero.
    mismatch = Mismatch.at_worst(shares, weights[twin], weights[name], np.zeros(gaps.shape))
    summary = (
        f"the model has no weight of its own for the port's {name}, which starts equal to {twin} "
        "and then parts from it; tie the two if the model does, or else remove it"
    )
    return Finding(Divergence(step, "update", name, mismatch), Cause("weights-untied", summary))
