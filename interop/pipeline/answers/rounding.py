"""How far rounding may move an answer. The reference is a black box, so its outputs are shaken."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.numerics.precision import FLOAT32, Precision
from interop.pipeline.elements import is_float, is_whole

_SHAKE = 4
"""In roundings: two to four steps between neighbouring floats."""
_OWN_ROUNDINGS = 8
"""Of the last operations before an answer, such as an exp and a quotient, on both sides."""
_SHORT_SUM = 256


@dataclass(frozen=True, eq=False)
class Rounding:
    outputs: Tensors
    precision: Precision

    @cached_property
    def relative(self) -> float:
        """An answer may be divided by a sum along any axis, whose errors are a random walk."""
        terms = max((max(values.shape, default=1) for values in self.outputs.values()), default=1)
        return _OWN_ROUNDINGS * self.precision.rounding + 3 * sqrt(terms) * FLOAT32.rounding

    @cached_property
    def drift(self) -> float:
        """A softmax's sum, taken one by one, loses its small terms. That is no random walk."""
        worst = 0.0
        for values in filter(is_float, self.outputs.values()):
            if values.ndim and values.shape[-1] > _SHORT_SUM:
                terms = np.exp(values - values.max(axis=-1, keepdims=True)).astype(np.float32)
                ratios = terms.cumsum(axis=-1)[..., -1] / terms.sum(axis=-1, dtype=float)
                worst = max(worst, float(np.nan_to_num(np.abs(ratios - 1)).max()))
        return 2 * worst

    def gain(self, answer: Array, rows: int) -> float:
        """A sum of n terms, one by one, errs √n times as much as shaking the terms moves it.

        Terms of one sign do not cancel, so `relative` has all of it for probabilities.
        """
        if self.precision.is_half or (answer.size > 1 and are_probabilities(answer)):
            return 2.0
        terms = max(values.size for values in self.outputs.values()) / (rows * max(answer.size, 1))
        return max(2.0, sqrt(terms))

    def floor(self, answer: Array) -> float:
        """1 − p and log p pass through a number near 1, so their errors do not shrink."""
        if answer.size > 1 and (answer <= 0).all():
            return self.relative + self.drift
        is_softmax = answer.size > 2 and np.allclose(answer.sum(axis=-1), 1, atol=1e-3)
        if are_probabilities(answer) and not is_softmax:
            return 2 * self.precision.rounding
        return 0.0

    def in_float64(self) -> Tensors:
        return {
            name: values.astype(float) if is_float(values) else values
            for name, values in self.outputs.items()
        }

    def shaken(self, still: dict[str, Array]) -> Iterator[Tensors]:
        """Without end, in opposite pairs, so that two of them show both sides of any tie."""
        random = np.random.default_rng(0)
        floats = {name: values for name, values in self.outputs.items() if is_float(values)}
        ranges = {name: self._range(floats[name], still.get(name, np.False_)) for name in floats}
        while True:
            steps = {}
            for name, (_, reach) in ranges.items():
                draws = random.random(reach.shape, dtype=np.float32) - np.float32(0.5)
                steps[name] = reach * (draws + np.copysign(np.float32(0.5), draws))
            for sign in (1, -1):
                moved = {name: ranges[name][0] + sign * step for name, step in steps.items()}
                yield self.outputs | {name: np.asarray(own) for name, own in moved.items()}

    def _range(self, values: Array, is_still: Array | np.bool) -> tuple[Array, Array]:
        """Its centre, and how far it reaches to either side."""
        sizes = np.abs(np.where(np.isfinite(values), values, 0))
        reach = _SHAKE * self.precision.rounding * sizes
        if (values < 0).any():
            # exp(x) is near 1 for a small logit, so it cannot tell x from what is a rounding off.
            reach = reach + self.precision.rounding * min(1.0, float(sizes.max()))
            return values, np.asarray(reach * ~is_still)
        # A ReLU's zeros tie with each other, but no rounding makes one of them positive.
        below = ((values == 0) & ~is_still).astype(values.dtype) * FLOAT32.underflow
        return values - below, np.asarray(reach * ~is_still + below)

    def whole_columns(self) -> dict[str, Array]:
        """Where outputs may be classes or counts, stored as floats. Those have no rounding."""
        found = {}
        for name, values in self.outputs.items():
            if is_float(values) and is_whole(values):
                found[name] = np.asarray(np.True_)
            elif is_float(values) and values.ndim > 1:
                columns = (values == values.round()).reshape(-1, values.shape[-1]).all(axis=0)
                if columns.any():
                    found[name] = columns
        return found

    def nudged(self, where: dict[str, Array]) -> Iterator[Tensors]:
        """With all of those a step up, and then a step down, which keeps their order."""
        for towards in (np.inf, -np.inf):
            outputs = dict(self.outputs)
            for name, is_moved in where.items():
                values = outputs[name]
                outputs[name] = np.where(is_moved, np.nextafter(values, towards), values)
            yield outputs


def are_probabilities(values: Array) -> bool:
    return bool(((values >= 0) & (values <= 1)).all())
