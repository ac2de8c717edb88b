"""The inputs that every target is tried on, and the judgement of what it gives back."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from interop.arrays import Array
from interop.export.network import Network
from interop.export.rounding import limits
from interop.export.source import Source

SEEDED_ROWS = 256
MAX_NUMBERS = 1 << 21
"""Training rows beyond this many numbers in the widest layer are thinned evenly."""

Result = Literal["verified", "simulated", "differs", "failed", "not run", "not written"]


@dataclass(frozen=True)
class Check:
    """One line of the final table."""

    target: str
    result: Result
    detail: str
    """What was run, or else what went wrong."""
    difference: float | None = None
    limit: float | None = None
    weights: Literal["float32", "float16"] = "float32"

    @property
    def bad(self) -> bool:
        return self.result in ("differs", "failed")


@dataclass(frozen=True, eq=False)
class Probe:
    network: Network
    inputs: Array
    """Float32: the training rows, and then the seeded ones."""
    expected: Array
    limits: Array

    @property
    def training_rows(self) -> int:
        return len(self.inputs) - SEEDED_ROWS

    def judge(
        self, target: str, got: Array, how: str, *, simulated: bool = False, half: bool = False
    ) -> Check:
        """Hold each output to its own limit, so that a large output cannot hide a small one."""
        weights: Literal["float32", "float16"] = "float16" if half else "float32"
        if got.shape != self.expected.shape:
            detail = f"it gave shape {got.shape}, and Python {self.expected.shape}"
            return Check(target, "differs", detail, weights=weights)
        limit = limits(self.network, self.inputs, half_weights=True) if half else self.limits
        with np.errstate(invalid="ignore"):
            difference = np.abs(got - self.expected)
        wrong = ~(np.isfinite(difference) & np.isfinite(limit) & (difference <= limit))
        ranked = np.where(wrong, difference, -1) if wrong.any() else difference
        at = np.unravel_index(np.argmax(ranked), ranked.shape)  # A NaN counts as the largest.
        result: Result = "simulated" if simulated else "verified"
        if wrong.any():
            row = f"training row {at[0]}"
            if at[0] >= self.training_rows:
                row = f"seeded row {at[0] - self.training_rows}"
            result, how = (
                "differs",
                f"{wrong.sum():,} of {wrong.size:,} outputs are beyond their limits; the worst is "
                f"{self.network.output_names[at[1]]} on {row}: {got[at]:.9g}, where Python has "
                f"{self.expected[at]:.9g}",
            )
        return Check(target, result, how, float(difference[at]), float(limit[at]), weights)


def make_probe(source: Source) -> Probe:
    network, training = source.network, source.training_inputs
    random = np.random.RandomState(0)
    shape = (SEEDED_ROWS, len(network.input_names))
    if training is None:
        inputs = random.standard_normal(shape)
    else:
        # Half lie in each feature's range. The others go a little beyond it, and around a
        # constant feature, to use every weight.
        low, high = training.min(axis=0).astype(float), training.max(axis=0).astype(float)
        margin = np.where(high > low, (high - low) / 4, 1)
        margin = np.outer(np.arange(SEEDED_ROWS) >= SEEDED_ROWS // 2, margin)
        widest = max(max(layer.kernel.shape) for layer in network.layers)
        stride = -(-len(training) // max(MAX_NUMBERS // widest, SEEDED_ROWS))
        seeded = random.uniform(low - margin, high + margin, shape)
        inputs = np.concatenate([training[::stride], seeded])
    inputs = inputs.astype(np.float32)
    return Probe(network, inputs, source.python(inputs), limits(network, inputs))
