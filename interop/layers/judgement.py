"""What the comparison of one recorded tensor with the reference's has shown."""

from dataclasses import dataclass, replace

import numpy as np

from interop.base.arrays import Array
from interop.base.verdict import ErrorMap, Mismatch
from interop.layers.bounding import LARGE, Trial
from interop.layers.error_map import error_map
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.coverage import MASKED, Coverage, coverage, exact_coverage
from interop.numerics.precision import FLOAT32
from interop.numerics.rounding import Bounded


@dataclass(frozen=True, eq=False)
class Judgement:
    share: float
    """The largest error, as a share of its bound."""
    exact: bool
    """Whether no element has any error at all."""
    coverage: Coverage
    resolution: float
    bound: float
    """The median one, of the elements that are neither zero nor masked."""
    arithmetic: Arithmetic
    """The profile that it passes in, or else the widest."""
    mismatch: Mismatch | None = None
    error_map: ErrorMap | None = None
    limits: Array | None = None
    """Each element's bound, for one of the model's outputs."""
    has_rare_jumps: bool = False
    """Whether such an output crosses edges that rounding can reach, but hardly ever does."""
    levels: Coverage = Coverage()  # noqa: RUF009
    """Of floats that are rounded to whole numbers, in a lower precision: where 1 would show."""
    needs_coarse_loops: bool = False
    """Whether only the loops of a normalization excuse an error that a wrong ε would give too."""

    @property
    def passes(self) -> bool:
        return self.share <= 1

    @property
    def is_sharp(self) -> bool:
        """Whether enough was seen for a pass to count."""
        return self.coverage.is_enough(self.arithmetic.precision) and not self.arithmetic.overflows


def judgement_of(
    trial: Trial, bound: Array, profile: Arithmetic, jointly: Array | None = None
) -> Judgement:
    shares = trial.errors / bound
    if np.isnan(shares.max(initial=0)):
        shares[np.isinf(bound)] = 0
    if trial.is_integer:
        seen, resolution = exact_coverage(Bounded(trial.value, bound)), np.nan
        bound = bound - trial.least
    else:
        expected = Bounded(trial.value, bound)
        seen, resolution = coverage(expected, trial.actual, trial.precision, jointly)
    found = Judgement(
        share=float(shares.max(initial=0)),
        exact=not trial.errors.any(),
        coverage=seen,
        resolution=resolution,
        bound=_typical(bound, trial.value),
        arithmetic=profile,
        limits=bound if trial.is_output else None,
    )
    if trial.precision is not FLOAT32 and not trial.is_integer and trial.is_levels:
        found = replace(found, levels=exact_coverage(Bounded(trial.value, bound)))
    if found.passes:
        return found
    mismatch = Mismatch.at_worst(shares, trial.value, trial.actual, bound)
    return replace(found, mismatch=mismatch, error_map=error_map(shares, trial.axis))


def _typical(bound: Array, values: Array) -> float:
    sample = np.s_[:: 1 + 2 * (bound.size // LARGE)]
    bound, values = bound.ravel()[sample], values.ravel()[sample]
    live = (values != 0) & (values > MASKED)
    return float(np.median(bound[live] if live.any() else bound))
