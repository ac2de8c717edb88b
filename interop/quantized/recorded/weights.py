"""The weights stage: each recorded tensor is the model's, or is quantized from the model's."""

from dataclasses import dataclass, field

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.base.verdict import Cause, Divergence, Finding, Mismatch
from interop.inference.prediction_weights import is_stored_in
from interop.matching.grids.fit import Fit, fit_to_grid
from interop.matching.rounded import half_precision
from interop.matching.tensors import same_start, starting_weights
from interop.numerics.precision import Precision
from interop.text.names import some_of

_GLANCE = 256
_TELLING = 1024
"""A wrong matrix this large is on a grid because it was quantized, and not by chance."""
_MOST_STRAYS = 3
"""After so many matrices on no grid, and none on one, the port is taken not to be quantized."""


@dataclass(eq=False)
class PortWeights:
    """Under the model's names, in its layouts and in its order."""

    model: Tensors
    values: Tensors = field(default_factory=dict)
    """Those that are not the model's, bit for bit."""
    fits: dict[str, Fit] = field(default_factory=dict)
    """Of those that lie on a grid, rightly or not."""
    halved: list[str] = field(default_factory=list)
    """The model's in half precision, where the run does not state that."""
    strays: list[str] = field(default_factory=list)
    """Those that are none of these."""

    @classmethod
    def of(cls, recorded: Tensors, model: Tensors, precision: Precision) -> "PortWeights":
        weights = cls(model)
        for name, values in recorded.items():
            if not np.array_equal(values, model[name]):
                weights._add(name, values, precision)
        return weights

    def _add(self, name: str, values: Array, precision: Precision) -> None:
        self.values[name], own = values, self.model[name]
        parts = (values.flat[:_GLANCE], own.flat[:_GLANCE]), (values, own)
        if all(same_start(*part) or is_stored_in(precision, *part) for part in parts):
            return
        last = next((fit.grouping for fit in reversed(self.fits.values())), None)
        is_hopeless = (
            not self.fits and sum(self.model[one].ndim > 1 for one in self.strays) >= _MOST_STRAYS
        )
        if all(half_precision({name: port}, {name: model}) for port, model in parts):
            self.halved.append(name)
        elif not is_hopeless and (fit := fit_to_grid(values, own, last)):
            self.fits[name] = fit
        else:
            self.strays.append(name)

    @property
    def are_quantized(self) -> bool:
        return any(
            self.model[name].ndim > 1 and (not fit.mismatch or fit.mismatch.size >= _TELLING)
            for name, fit in self.fits.items()
        )

    @property
    def not_nearest(self) -> list[str]:
        return [name for name, fit in self.fits.items() if not (fit.is_nearest or fit.mismatch)]

    def finding(self, batch: int) -> Finding | None:
        """For the first tensor that is wrong."""
        off_their_grid = [name for name, fit in self.fits.items() if fit.mismatch]
        wrong = [name for name in self.values if name in (*off_their_grid, *self.strays)]
        if not wrong:
            return None
        name, *others = wrong
        mismatch, summary = self._fault(name)
        if others:
            summary += f". {some_of(others, 3)} {'are' if others[1:] else 'is'} wrong too"
        cause = Cause("initial-weights-differ", summary)
        return Finding(Divergence(batch, "weights", name, mismatch), cause)

    def as_rounded(self, batch: int) -> Finding:
        """For a port that is not meant to be quantized."""
        first, bits = next(iter(self.fits)), max(fit.bits for fit in self.fits.values())
        summary = (
            f"the port holds {some_of(self.fits)} quantized to {bits} bits; if it is meant to, "
            "check it with --precision quantized"
        )
        at = Divergence(batch, "weights", first, self._differences(first))
        return Finding(at, Cause("weights-rounded", summary))

    def _fault(self, name: str) -> tuple[Mismatch, str]:
        fit = self.fits.get(name)
        mismatch = (fit and fit.mismatch) or self._differences(name)
        count = f"{mismatch.count:,} of its {mismatch.size:,} values"
        if fit:
            summary = (
                f"{name} is quantized to {fit.bits} bits {fit.grouping}, but {count} are off that "
                "grid or over a step from the model's; check the checkpoint, the scales, and the "
                "order in which the levels are unpacked"
            )
        else:
            summary = (
                f"{name} lies on no grid of 2 to 8 bits, and {count} are not the model's; check "
                "the checkpoint, and record the weights as they are dequantized, in float32"
            )
        return mismatch, summary

    def _differences(self, name: str) -> Mismatch:
        values, (own, limits) = self.values[name], starting_weights(self.model[name])
        gaps = np.nan_to_num(np.abs(values - own), nan=np.inf)
        return Mismatch.at_worst(gaps / limits, own, values, limits)
