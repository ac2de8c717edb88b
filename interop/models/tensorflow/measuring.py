"""One step's loss, gradient, state and layers in float64, with measured bounds."""

from dataclasses import replace

import numpy as np

from interop.arrays import Array, Tensors, named
from interop.models.losses import Loss, may_overflow
from interop.models.protocol import Effort, Evaluation, Gap
from interop.models.tensorflow.passes import Passes, as_one_step
from interop.numerics.comparison import Comparison
from interop.numerics.kinks import NearUnits, Search
from interop.numerics.measured import MARGIN, Spread, Summation, is_isolated, is_proportional
from interop.numerics.packing import Packing
from interop.numerics.rounding import FLOOR, ROUNDING, Bounded, square
from interop.optimizers.chain import Slices
from interop.runs.steps import Steps

_RERUNS, _MORE_RERUNS = 3, 12
_LEAST_ROUNDINGS = 16
_SHORT_SUM = 128
_KINK_MARGIN = 3.0
_BEYOND_KINKS = 30.0
_HOPELESS = 3000.0
"""No way of summing widens a bound by more than this."""


class Measurement:
    def __init__(
        self, passes: Passes, packing: Packing, batch: Steps, weights: Array, loss: Loss | None
    ) -> None:
        self._passes, self._packing, self._batch, self._loss = passes, packing, batch, loss
        self._trace = trace = passes.trace
        self._weights = packing.unpack(weights[np.newaxis])
        self._layers = {name: trace.layers[name] for name in passes.layers}
        self._written = {name: it for name, it in trace.written.items() if name in packing.shapes}
        self._forward = [*filter(None, [trace.loss]), *self._layers.values()]
        self._measured = [*self._forward, *trace.gradients.values(), *self._written.values()]
        ends = [trace.logits, trace.mask] if loss else []
        self.fetches = [*self._measured, *trace.ids.values(), *filter(None, ends), *passes.kinks]
        self._exact: Tensors = {}
        self._spread = Spread({})
        self.summation: Summation = "in blocks"
        self._own_sides: Tensors = {}
        """The tensors that decide kinks, in float64. `_sides` are those in force."""
        self._sides = self._noisy_sides = self._own_sides
        self._slack: Spread | None = None

    def evaluate(self, effort: Effort, gap: Gap | None, summation: Summation) -> Evaluation:
        """After the usual effort it may be called once more, and goes on from there."""
        if not self._spread.count:
            fetches = self._forward if effort is Effort.FORWARD else self.fetches
            self._exact = self._passes.run(fetches) if fetches else {}
            if effort in (Effort.FORWARD, Effort.VALUES):
                return self._evaluation()
            self._own_sides = {it: self._exact[it] for it in self._passes.kinks}
            self._measure(
                self._own_sides, self._poorest() if effort is Effort.EITHER_SIDE else summation
            )
        if effort is Effort.EITHER_SIDE:
            self._allow_for(self._near_units())
        if effort is not Effort.SECOND_LOOK:
            return self._evaluation()
        finite, single = self._passes.run_in_float32()
        settled = True
        if gap is not None and self._worst(gap) > 1:
            settled = self._settle(single, gap)
        else:
            self._measure(self._sides, "one by one" if gap else self._poorest(), _MORE_RERUNS)
            if gap is None:
                self._allow_for(self._near_units())
        crossed = any(it is not self._own_sides[name] for name, it in self._sides.items())
        return replace(self._evaluation(not finite), crossed_kinks=crossed, unsettled=not settled)

    def _measure(self, sides: Tensors, summation: Summation, reruns: int = _RERUNS) -> None:
        """Noise is kept from crossing kinks, which would swamp it: `sides` decides them."""
        if sides is not self._sides or summation != self.summation or not self._spread.count:
            self._sides, self.summation = sides, summation
            self._spread = Spread({it: self._exact[it] for it in self._measured})
        fed = self._trace.program.tensors(sides)
        for seed in range(self._spread.count, reruns):
            rerun = self._passes.run(self.fetches, fed, seed, summation)
            self._spread.add(rerun)
            if seed == 0:
                self._noisy_sides = {it: rerun[it] for it in sides}

    def _poorest(self) -> Summation:
        """How a port that records no gradients may sum. On short sums, the way hardly matters."""
        inputs = named(self._batch.inputs).values()
        terms = max(it.size // it.shape[-1] if it.dtype.kind == "f" else it.size for it in inputs)
        return "one by one" if terms > _SHORT_SUM else "in blocks"

    def _near_units(self) -> NearUnits:
        def noise(name: str) -> Array:
            return Spread({name: self._own_sides[name]}, [self._noisy_sides]).even_deviation(name)

        return NearUnits(self._passes.kinks, self._own_sides, noise)

    def _allow_for(self, units: NearUnits) -> None:
        exact = {it: self._exact[it] for it in self._measured}
        slack = Spread(exact, (self._passes.run(self.fetches, it) for it in units.samples(2)))
        self._slack = slack if slack.count else None

    def _worst(self, gap: Gap) -> float:
        value, error = self._gradient()[0].at(0)
        return float(np.nan_to_num(np.abs(gap(value) / error), nan=np.inf).max())

    def _looks_like_rounding(self, gap: Gap) -> bool:
        value, error = self._gradient()[0].at(0)
        shares = np.nan_to_num(gap(value) / error)
        failing = (it for it in self._packing.columns.values() if np.abs(shares[it]).max() > 1)
        return not is_isolated(np.abs(shares)) and not any(
            is_proportional(shares[it], value[it] / error[it]) for it in failing
        )

    def _settle(self, single: Tensors, gap: Gap) -> bool:
        """Find out how the port rounded: which sides of kinks it took, and how it sums.

        False if it seems to have crossed kinks that cannot be singled out.
        """
        exact, search = self._exact, None
        for summation in dict.fromkeys([self.summation, "one by one"]):
            if summation != self.summation:
                if not self._looks_like_rounding(gap):
                    return True
                self._exact = exact
                self._measure(self._own_sides, summation)
            search = self._search(single, gap, search)
            if self._slack is None and self._worst(gap) > 1:
                self._measure(self._sides, summation, _MORE_RERUNS)
            if not 1 < self._worst(gap) < _HOPELESS:
                return True
            self._slack = None
        if search and not search.done and search.looks_like_kinks(self._packed(self._exact)[0]):
            self._allow_for(search.units)
            return False
        return True

    def _search(self, single: Tensors, gap: Gap, earlier: Search | None) -> Search | None:
        """Cross the units that the port did. Leaves a slack if none could explain its gradient."""
        units = self._near_units()
        if self._worst(gap) <= 1 or not (len(units) or units.tie_sides()):
            return None

        def gap_with(sides: Tensors) -> Array:
            return gap(self._packed(self._passes.run(self.fetches, sides))[0])

        value, bound = self._gradient()[0].at(0)
        search = Search(
            units, self._packing, Bounded(gap(value), bound), gap_with, self._moved_along
        )
        # A port on TensorFlow's own kernels takes the sides that float32 takes here.
        if (likely := units.on_other_side(earlier.crossed() if earlier else single)).any():
            search.attempt(likely)
        if not search.done:
            self._allow_for(units)
            if self._worst(gap) > _BEYOND_KINKS:
                return None
            self._slack = None
            search.run()
        if search.chosen.any() or search.tie:
            sides = search.crossed()
            self._exact = self._passes.run(self.fetches, sides)
            if self._worst(gap) > 1:  # What a dead unit kept at zero has had no noise so far.
                self._measure(sides, self.summation)
            self._sides = sides
        return search

    def _moved_along(self, direction: Array) -> Tensors:
        """The tensors that decide kinks, after a slight move of the weights."""
        size = np.sqrt(sum((self._weights[it] ** 2).sum() for it in self._packing.trained))
        moves = self._packing.unpack(
            1e-5 * size / np.linalg.norm(direction) * direction[np.newaxis]
        )
        trained = self._trace.gradients.keys() & self._trace.weights.keys()
        feeds = {self._trace.weights[it]: (self._weights[it] + moves[it])[0] for it in trained}
        return self._passes.run(list(self._passes.kinks), feeds)

    def _error(self, tensor: str, *, even: bool = False) -> Array:
        value, spread = self._exact[tensor], self._spread
        if not spread.count:
            return np.zeros(value.shape)
        # A running sum's error depends on where it has been, which no one element shows.
        deviation = spread.deviation if self.summation == "in blocks" else spread.pooled_deviation
        error = MARGIN * (spread.even_deviation if even else deviation)(tensor)
        error += _LEAST_ROUNDINGS * ROUNDING * np.abs(value) + FLOOR
        if self._slack is not None:
            error += _KINK_MARGIN * self._slack.pooled_deviation(tensor)
        return error

    def _packed(self, parts: Tensors) -> Array:
        """[1, columns] from an array for each gradient's tensor. Rows of one id add up."""
        packed = np.zeros((1, self._packing.size))
        views = self._packing.unpack(packed)
        for name, tensor in self._trace.gradients.items():
            if name in self._trace.ids:
                np.add.at(views[name][0], self._exact[self._trace.ids[name]], parts[tensor])
            else:
                views[name][0] = parts[tensor]
        return packed

    def _gradient(self) -> tuple[Bounded, dict[str, Slices]]:
        trace, exact = self._trace, self._exact
        errors = {it: self._error(it) for it in trace.gradients.values()}
        slices = {
            name: Slices(exact[ids], Bounded(exact[tensor], errors[tensor]))
            for name, ids in trace.ids.items()
            for tensor in [trace.gradients[name]]
        }
        error = self._packed(errors)
        return Bounded(self._packed(exact), error + FLOOR), slices

    def _evaluation(self, out_of_range: bool = False) -> Evaluation:
        trace, exact = self._trace, self._exact
        risky = self._loss is not None and trace.logits in exact
        if risky and self._loss:
            risky = bool(may_overflow(self._loss, as_one_step(exact[str(trace.logits)]))[0])
        nothing = np.zeros((1, self._packing.size))
        gradient, slices, squares, drift = Bounded(nothing, nothing), None, None, None
        if all(it in exact for it in self._measured):
            (gradient, slices), drift = self._gradient(), self._drift()
        if slices:
            parts = {
                it: square(Bounded(exact[it], self._error(it))) for it in trace.gradients.values()
            }
            squares = Bounded(
                *(self._packed({it: both[n] for it, both in parts.items()}) for n in (0, 1))
            )
        return Evaluation(
            self._total_loss(),
            gradient,
            None,
            np.array([out_of_range]),
            np.array([risky]),
            drift=drift,
            squares=squares,
            slices=[slices] if slices else None,
            layers=self._layer_comparison(),
            draws=self._passes.draws,
            measured=True,
            has_loss=trace.loss is not None,
        )

    def _total_loss(self) -> Bounded:
        trace, recorded = self._trace, self._batch.loss
        if trace.loss is None:
            return Bounded(np.zeros(1), np.full(1, np.inf))
        terms = self._exact[trace.loss]
        value, error = terms.sum(), self._error(trace.loss).sum()
        if self._loss and self._spread.count and terms.size == 1:
            error += 2 * self._passes.loss_of(self._loss, self._exact)[0].error[0]
        # Of a loss that is not reduced, the gradient is the sum's, and Keras reports the mean.
        if recorded is None or abs(recorded[0] - terms.mean()) < abs(recorded[0] - value):
            value, error = terms.mean(), error / terms.size
        return Bounded(np.array([value]), np.array([error]))

    def _drift(self) -> Bounded | None:
        drift, errors = {}, {}
        for name, tensor in self._written.items():
            drift[name] = self._exact[tensor] - self._weights[name][0]
            errors[name] = self._error(tensor)
        for name, ids in self._trace.ids.items():
            # A sparse update is applied, and rounded, once for each time that an id was looked up.
            weights = self._weights[name][0]
            repeats = np.bincount(self._exact[ids].ravel(), minlength=len(weights))
            errors[name] = ROUNDING * (repeats * np.abs(weights).T).T
        if not errors:
            return None
        return Bounded(self._packing.pack(drift, 1), self._packing.pack(errors, 1))

    def _layer_comparison(self) -> Comparison | None:
        if not self._layers:
            return None
        packing = Packing({name: self._exact[it].shape for name, it in self._layers.items()})
        values = {name: self._exact[it] for name, it in self._layers.items()}
        errors = {name: self._error(it, even=True) for name, it in self._layers.items()}
        expected = Bounded(packing.pack(values, 1), packing.pack(errors, 1))
        return Comparison(packing, expected, packing.pack(self._passes.layers, 1))
