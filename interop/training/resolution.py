"""Keeps score of how finely each tensor was seen. A bound that is too wide is no check."""

from collections.abc import Iterator

import numpy as np

from interop.base.arrays import Array
from interop.base.remarks import Doubt, Unchecked
from interop.base.verdict import Stage
from interop.numerics.comparison import Comparison, resolution
from interop.numerics.coverage import CEILING, MOST_ASTRAY, Coverage, coverage
from interop.numerics.packing import Packing
from interop.numerics.precision import FLOAT32
from interop.numerics.rounding import Bounded
from interop.training.prediction import Prediction

_ONLY_NOISE = 1e5
"""A value this far below its bound is float64's rounding of zero, as a bias before a
normalization has for its gradient."""

_ENOUGH_UPDATES = 16
"""One rule moves every weight, so this many covered steps of weights show it. So does one for each
step of a shorter run."""


class Resolutions:
    def __init__(self, packing: Packing) -> None:
        self._packing = packing
        self._finest: dict[Stage, dict[str, float]] = {}
        self._coarsest: dict[Stage, float] = {}
        self.coverage: dict[Stage, Coverage] = {}
        self._steps = 0
        self._unsettled: list[int] = []
        self._precision = FLOAT32
        self._negligible = np.ones(len(packing.names), bool)
        """Tensors whose gradient is never more than noise beside the model's others."""

    def add(self, prediction: Prediction, count: int) -> None:
        """Score the first `count` steps."""
        block, evaluation, packing = prediction.block, prediction.evaluation, self._packing
        if not count:
            return
        self._precision = evaluation.precision
        self._steps += count
        gradient = resolution(packing, evaluation.gradient.at(np.s_[:count]))
        sizes = np.nan_to_num(gradient.bound / gradient.share)
        trained = ~np.isin(packing.names, list(packing.state))
        # In a dead network there is no other gradient to go by, only the loss.
        typical = np.median(sizes[:, trained], axis=1)
        typical = np.maximum(typical, 1e-3 * np.abs(evaluation.loss.value[:count]))[:, np.newaxis]
        is_slight = gradient.bound < CEILING * typical
        if block.gradient is not None:  # However wide its bound, it may be slight on both sides.
            larger = np.maximum(np.abs(block.gradient), np.abs(evaluation.gradient.value))[:count]
            is_recorded = np.isin(packing.names, list(block.with_gradient))
            is_slight |= is_recorded & (packing.largest(larger) < CEILING * typical)
        cancels = (gradient.share > CEILING) & is_slight
        # What approximated functions may excuse in such a tensor must hold with exact ones too.
        # A derived bound has only the one profile.
        may_be_stricter = evaluation.measured and evaluation.arithmetic.functions != "exact"
        if may_be_stricter and "gradient" in prediction.stages:
            cancels &= ~_is_astray(prediction.stages["gradient"], count, least=CEILING * typical)
        if not evaluation.unsettled:
            self._negligible &= (cancels | np.isnan(gradient.share)).all(0)
        elif "gradient" in prediction.stages:
            self._unsettled.append(block.first)
            self._negligible &= gradient.share[0] > _ONLY_NOISE
        for stage, comparison in prediction.stages.items():
            expected = comparison.expected.at(np.s_[:count])
            if stage == "gradient":
                recorded = np.isin(packing.names, list(block.with_gradient))
                shares = np.where(recorded, gradient.share, np.nan)
                shares = (
                    np.where(shares < CEILING, np.inf, shares) if evaluation.unsettled else shares
                )
            elif stage == "layer":
                shares = self._layer_resolutions(comparison)
            else:
                origin = block.weights[: len(expected.value)] if stage == "update" else None
                shares = resolution(comparison.packing, expected, origin).share
            if stage in ("gradient", "update"):
                zero = np.where(trained, gradient.share[: len(shares)], shares) > _ONLY_NOISE
                shares = np.where(zero & (cancels[: len(shares)] | ~trained), np.nan, shares)
            self._note(stage, comparison.packing.names, shares)
            self._count_coverage(stage, comparison, count, block.weights)

    def _layer_resolutions(self, comparison: Comparison) -> Array:
        """[1, layers], since a run with layers is replayed one step at a time."""
        shares = []
        for columns in comparison.packing.columns.values():
            expected, actual = comparison.expected.at((0, columns)), comparison.actual[0, columns]
            seen, share = coverage(expected, actual, self._precision)
            shares.append(share if seen.is_enough(self._precision) else max(share, 2 * CEILING))
        return np.array([shares])

    def _count_coverage(
        self, stage: Stage, comparison: Comparison, count: int, weights: Array
    ) -> None:
        """An update is measured from the weights before it."""
        (value, error), actual = comparison.expected.at(np.s_[:count]), comparison.actual[:count]
        if stage == "update":
            value, actual = value - weights[: len(value)], actual - weights[: len(value)]
        compared = value != 0 if stage == "update" else np.ones(value.shape, bool)
        if comparison.checked is not None:
            compared &= comparison.checked
        expected = Bounded(value[compared], error[compared])
        seen, _ = coverage(expected, actual[compared], self._precision)
        self.coverage[stage] = self.coverage.get(stage, Coverage()) + seen

    def _note(self, stage: Stage, names: list[str], shares: Array) -> None:
        finest = self._finest.setdefault(stage, {})
        for name, share in zip(names, np.fmin.reduce(shares).tolist(), strict=True):
            if not np.isnan(share):
                finest[name] = min(share, finest.get(name, np.inf))
        if (counted := shares[shares <= CEILING]).size:
            self._coarsest[stage] = max(float(counted.max()), self._coarsest.get(stage, 0.0))

    def by_stage(self) -> dict[Stage, float]:
        """The coarsest that counted. Where none did, the finest of those that did not."""
        return {
            stage: self._coarsest.get(stage, min(finest.values()))
            for stage, finest in self._finest.items()
            if finest
        }

    def not_checked(self) -> Iterator[Unchecked]:
        for stage in self._finest:
            if names := self._unresolved(stage):
                yield Unchecked("unresolved", stage=stage, names=names)
        if self._unsettled:
            yield Unchecked("kinks", steps=self._unsettled)

    def blind_spot(self) -> Doubt | None:
        """Why too little was seen to call the run right."""
        needless = {
            name for name, no in zip(self._packing.names, self._negligible, strict=True) if no
        }
        needless |= self._packing.state
        for stage, finest in self._finest.items():
            names = self._unresolved(stage)
            if stage in ("gradient", "update"):
                finest = {
                    name: resolution for name, resolution in finest.items() if name not in needless
                }
                names = [name for name in names if name not in needless]
            # An update too small to see matters little, unless it is all that shows a gradient.
            unrecorded = [name for name in names if name not in self._finest.get("gradient", {})]
            if stage == "update" and unrecorded:
                return Doubt("gradients-unseen", names=unrecorded)
            if names and not self._is_seen_elsewhere(stage, len(finest) - len(names)):
                return Doubt("step-unresolved", stage=stage, names=names, precision=self._precision)
        return None

    def _is_seen_elsewhere(self, stage: Stage, resolved_tensors: int) -> bool:
        if stage == "update" and self.coverage[stage].covered >= min(_ENOUGH_UPDATES, self._steps):
            return True
        return stage in ("loss", "update") and resolved_tensors > 0

    def _unresolved(self, stage: Stage) -> list[str]:
        return [name for name, share in self._finest[stage].items() if share > CEILING]


def _is_astray(gradient: Comparison, count: int, least: Array) -> Array:
    """[steps, tensors]: whether a tensor has elements that matter, and the port is off in many.

    An element that is far below its bound is a rounding of zero, in which any port is off.
    """
    (value, bound), packing = gradient.expected.at(np.s_[:count]), gradient.packing
    size = np.abs(value)
    telling = bound < _ONLY_NOISE * size
    astray = telling & (np.abs(gradient.gap[:count]) > CEILING / 2 * size)
    are_many = packing.norms(1.0 * astray) ** 2 > MOST_ASTRAY * packing.norms(1.0 * telling) ** 2
    return are_many & (packing.largest(size) > least)
