"""One step's loss, gradient, state and layers in float64, with measured bounds."""

from dataclasses import replace
from math import prod

import numpy as np

from interop.arrays import Array, Tensors, named
from interop.models.losses import Loss, may_overflow
from interop.models.protocol import Effort, Evaluation, Gap
from interop.models.tensorflow.passes import Passes, as_one_step
from interop.numerics.comparison import Comparison
from interop.numerics.kinks import NearUnits, Search
from interop.numerics.measured import MARGIN, Spread
from interop.numerics.packing import Packing
from interop.numerics.rounding import FLOOR, ROUNDING, Bounded, square
from interop.optimizers.chain import Slices
from interop.runs.steps import Steps

_RERUNS, _MORE_RERUNS = 3, 12
_MOST_ROUNDINGS = 4000
_KINK_MARGIN = 3.0
_HOPELESS = 30.0
"""More reruns cannot widen a bound by more than this."""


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
        self._spread = self._unit_noise = Spread({})
        self._slack: Spread | None = None

    def evaluate(self, effort: Effort, gap: Gap | None) -> Evaluation:
        """After the usual effort it may be called once more, and goes on from there."""
        if not self._spread.count:
            fetches = self._forward if effort is Effort.FORWARD else self.fetches
            self._exact = self._passes.run(fetches) if fetches else {}
            if effort in (Effort.FORWARD, Effort.VALUES):
                return self._evaluation()
            self._measure({it: self._exact[it] for it in self._passes.kinks})
        if effort is Effort.USUAL:
            return self._evaluation()
        units = NearUnits(self._passes.kinks, self._sides, self._unit_noise.even_deviation)
        if effort is Effort.EITHER_SIDE:
            self._allow_for(units)
            return self._evaluation()
        finite, single = self._passes.run_in_float32()
        if gap is None:
            self._rerun(_MORE_RERUNS)
            self._allow_for(units)
            return self._evaluation(out_of_range=not finite)
        crossed, unsettled = self._settle(units, single, gap)
        evaluation = self._evaluation(out_of_range=not finite)
        return replace(evaluation, crossed_kinks=crossed, unsettled=unsettled)

    def _measure(self, sides: Tensors) -> None:
        """Noise is kept from crossing kinks, which would swamp it: `sides` decides them."""
        self._sides = sides
        self._fed_sides = self._trace.program.tensors(sides)
        self._spread = Spread({it: self._exact[it] for it in self._measured})
        self._unit_noise = Spread({})
        self._rerun(_RERUNS)

    def _rerun(self, count: int) -> None:
        for seed in range(self._spread.count, count):
            rerun = self._passes.run(self.fetches, self._fed_sides, seed)
            self._spread.add(rerun)
            if seed == 0:
                self._unit_noise = Spread(self._sides, [rerun])

    def _allow_for(self, units: NearUnits) -> None:
        exact = {it: self._exact[it] for it in self._measured}
        slack = Spread(exact, (self._passes.run(self.fetches, it) for it in units.samples(2)))
        self._slack = slack if slack.count else None

    def _settle(self, units: NearUnits, single: Tensors, gap: Gap) -> tuple[bool, bool]:
        """Take the sides of kinks that the port took. Says if any differ, and if some are unknown."""

        def worst() -> float:
            value, error = self._gradient()[0].at(0)
            return float(np.abs(gap(value) / error).max())

        def gap_with(sides: Tensors) -> Array:
            return gap(self._packed(self._passes.run(self.fetches, sides))[0])

        if not (len(units) or units.tie_sides()) or not worst() > 1:
            self._rerun(_MORE_RERUNS)
            return False, False
        value, bound = self._gradient()[0].at(0)
        search = Search(
            units, self._packing, Bounded(gap(value), bound), gap_with, self._moved_along
        )
        # A port on TensorFlow's own kernels takes the sides that float32 takes here.
        if (likely := units.on_other_side(single)).any():
            search.attempt(likely)
        slack = None
        if not search.done:
            self._allow_for(units)
            if not worst() < _HOPELESS:
                return False, False
            slack, self._slack = self._slack, None
            search.run()
        if crossed := bool(search.chosen.any() or search.tie):
            self._exact = self._passes.run(self.fetches, search.crossed())
            if worst() > 1:  # What a dead unit kept at zero has had no noise so far.
                self._measure(search.crossed())
            else:
                return True, False
        if worst() > 1:
            self._rerun(_MORE_RERUNS)
        if unsettled := worst() > 1 and not search.done and search.looks_like_kinks(value):
            self._slack = slack
        return crossed, unsettled

    def _moved_along(self, direction: Array) -> Tensors:
        """The tensors that decide kinks, after a slight move of the weights."""
        size = np.sqrt(sum((self._weights[it] ** 2).sum() for it in self._packing.trained))
        moves = self._packing.unpack(
            1e-5 * size / np.linalg.norm(direction) * direction[np.newaxis]
        )
        trained = self._trace.gradients.keys() & self._trace.weights.keys()
        feeds = {self._trace.weights[it]: (self._weights[it] + moves[it])[0] for it in trained}
        return self._passes.run(list(self._passes.kinks), feeds)

    def _error(self, tensor: str, summed: Array | None = None, *, even: bool = False) -> Array:
        """`summed` is the part of the value that is a sum over every row and position."""
        value, spread = self._exact[tensor], self._spread
        if not spread.count:
            return np.zeros(value.shape)
        error = MARGIN * (spread.even_deviation(tensor) if even else spread.deviation(tensor))
        # Equal terms, added one by one, all round the same way. The noise does not show that.
        if summed is None:
            error += ROUNDING * (16 + self._batch.rows[0] / 8) * np.abs(value)
        else:
            terms = max(
                prod(it.shape[:-1] or it.shape) for it in named(self._batch.inputs).values()
            )
            error += ROUNDING * min(16 + terms / 8, _MOST_ROUNDINGS) * np.abs(summed)
        if self._slack is not None:
            error += _KINK_MARGIN * self._slack.pooled_deviation(tensor)
        return error + FLOOR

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
        errors = {it: self._error(it, exact[it]) for it in trace.gradients.values()}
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
                it: square(Bounded(exact[it], self._error(it, exact[it])))
                for it in trace.gradients.values()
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
            errors[name] = self._error(tensor, drift[name])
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
