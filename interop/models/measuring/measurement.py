"""One step's loss, gradient, state and layers in float64, with measured bounds."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import takewhile

import numpy as np

from interop.base.arrays import Array, named
from interop.models.losses import Loss, may_overflow
from interop.models.measuring.passes import Passes, as_one_step
from interop.models.measuring.reruns import MORE_RERUNS, Reruns
from interop.models.measuring.second_look import SecondLook
from interop.models.protocol import Change, Effort, Evaluation, Gap
from interop.numerics.arithmetic import Summation
from interop.numerics.common_factor import narrowed_bound
from interop.numerics.comparison import Comparison
from interop.numerics.extremes import Extremes, count_outside
from interop.numerics.measured import distances
from interop.numerics.noise import Noise
from interop.numerics.packing import Packing
from interop.numerics.precision import FLOAT16, FLOAT32
from interop.numerics.rounding import ROUNDING, Bounded, square
from interop.runs.steps import Steps

_SHORT_SUM = 128


class Measurer:
    """Evaluates one step after another, and keeps what it has learnt of the port's sums."""

    def __init__(
        self,
        measurement: Callable[[Steps, Array, Change, Effort], "Measurement"],
        inspect_first: Callable[[Reruns], None] | None = None,
    ) -> None:
        """`inspect_first` gets the first step that is measured, and may refuse the model."""
        self._measurement, self._inspect_first = measurement, inspect_first
        self._summation: Summation = "in blocks"
        """A port that has once needed the wider bound of a plain loop keeps it."""
        self._last: tuple[Steps, Change, Array, Measurement] | None = None

    def evaluate(
        self, batch: Steps, weights: Array, change: Change, effort: Effort, gap: Gap | None
    ) -> Evaluation:
        # A second look goes on from the first, if that was the last evaluation.
        last, self._last = self._last, None
        goes_on = effort is Effort.SECOND_LOOK and last and last[:2] == (batch, change)
        measurement = last[3] if last and goes_on and last[2] is weights else None
        del last
        measurement = measurement or self._measurement(batch, weights, change, effort)
        if effort is Effort.EXACT_FUNCTIONS:
            measurement.reruns.functions = "exact"
        evaluation = measurement.evaluate(effort, gap, self._summation)
        if effort is Effort.USUAL and self._inspect_first:
            self._inspect_first(measurement.reruns)
            self._inspect_first = None
        if effort in (Effort.USUAL, Effort.EXACT_FUNCTIONS, Effort.SECOND_LOOK):
            self._last = batch, change, weights, measurement
        if gap and (np.abs(gap(evaluation.gradient.value[0])) <= evaluation.gradient.error).all():
            self._summation = measurement.summation
        return evaluation


class Measurement:
    def __init__(
        self, passes: Passes, packing: Packing, batch: Steps, weights: Array, loss: Loss | None
    ) -> None:
        self._passes, self._packing, self._batch, self._loss = passes, packing, batch, loss
        self._trace = trace = passes.trace
        self._weights = packing.unpack(weights[np.newaxis])
        self._layers = {name: trace.layers[name] for name in passes.layers}
        self._written = {
            name: tensor for name, tensor in trace.written.items() if name in packing.shapes
        }
        self._forward = [*filter(None, [trace.loss]), *self._layers.values()]
        measured = [*self._forward, *trace.gradients.values(), *self._written.values()]
        ends = [trace.logits, trace.mask] if loss else []
        self.fetches = [*measured, *trace.ids.values(), *filter(None, ends), *passes.kinks]
        self.reruns = Reruns(passes, packing, measured, self.fetches)

    @property
    def summation(self) -> Summation:
        return self.reruns.summation

    def evaluate(self, effort: Effort, gap: Gap | None, summation: Summation) -> Evaluation:
        """After the usual effort it may be called again, and goes on from there."""
        reruns = self.reruns
        if not reruns.count:
            fetches = self._forward if effort is Effort.FORWARD else self.fetches
            reruns.exact = self._passes.run(fetches) if fetches else {}
            if effort in (Effort.FORWARD, Effort.VALUES):
                return self._evaluation()
            reruns.own_sides = {kink: reruns.exact[kink] for kink in self._passes.kinks}
            reruns.measure(
                reruns.own_sides, self._poorest() if effort is Effort.EITHER_SIDE else summation
            )
        if effort is Effort.EITHER_SIDE:
            reruns.allow_for(reruns.near_units())
        if effort is not Effort.SECOND_LOOK:
            return self._evaluation()
        finite, single = self._passes.run_in_float32()
        settled = True
        if any(count_outside(errors, bound) for _, errors, bound in self._layer_errors()):
            reruns.measure(reruns.sides, "one by one")  # As a layer is allowed in inference.
        elif gap and reruns.summation == "in blocks" and self._loss_is_outside():
            self._try_the_loss_one_by_one()
        if gap and (look := SecondLook(reruns, self._weights, gap)).worst() > 1:
            settled = look.settle(single)
        else:
            reruns.measure(reruns.sides, "one by one" if gap else self._poorest(), MORE_RERUNS)
            if gap is None:
                reruns.allow_for(reruns.near_units())
        self._try_extremes(gap)
        crossed = any(sides is not reruns.own_sides[name] for name, sides in reruns.sides.items())
        out_of_range = not finite or self._overflows_as_the_port_does(gap)
        return replace(self._evaluation(out_of_range), crossed_kinks=crossed, unsettled=not settled)

    def _loss_is_outside(self) -> bool:
        if self._batch.loss is None:
            return False
        loss = self._total_loss()
        return not abs(self._batch.loss[0] - loss.value[0]) <= loss.error[0]

    def _try_the_loss_one_by_one(self) -> None:
        """If that explains it, the port sums so. Its gradients may then be off by a factor, as
        they are after a variance that is off."""
        reruns = self.reruns
        reruns.measure(reruns.sides, "one by one")
        if self._loss_is_outside():
            reruns.measure(reruns.sides, "in blocks")

    @property
    def _may_jump(self) -> bool:
        return self._passes.jumps or self._passes.precision is not FLOAT32

    def _try_extremes(self, gap: Gap | None) -> None:
        """Without a recorded gradient, it cannot be told here whether they have done enough."""

        def outside() -> int:
            count = sum(count_outside(errors, bound) for _, errors, bound in self._layer_errors())
            if not self._may_jump:
                return count
            count += self._loss_is_outside()
            if gap is None:
                return count + 1
            value, error = self.reruns.gradient()[0].at(0)
            return count + count_outside(np.abs(gap(value)), error)

        if not self._may_jump and self._has_hopeless_layer():
            return
        reruns, precision = self.reruns, self._passes.precision
        numbers = sum(values.size for values in reruns.exact.values())
        extremes = Extremes(reruns.arithmetic, outside(), numbers)
        for noise in extremes:
            # In a lower precision, the kinks were not singled out.
            reruns.add_extreme(noise, holds_kinks=precision is FLOAT32)
            extremes.outside = outside()
        # Those that shut the few live units show nothing of the kernels that sum in half precision.
        if gap and precision.is_half and self._passes.kinks:
            for seed in takewhile(lambda _: outside(), range(MORE_RERUNS)):
                reruns.add_extreme(Noise(seed, reruns.arithmetic, extreme=True), holds_kinks=True)

    def _overflows_as_the_port_does(self, gap: Gap | None) -> bool:
        """Whether float16's range moves the step out of bounds, as far as the port is."""
        if self._passes.precision is not FLOAT16:
            return False
        reruns, loss = self.reruns, self._trace.loss
        gradient = reruns.gradient()[0].at(0)
        # A loss scale below 1 keeps such a gradient finite, and makes small ones underflow.
        if np.abs(gradient.value).max() > FLOAT16.largest:
            return True
        within, beyond = (
            self._passes.run(self.fetches, {}, Noise(0, profile, extreme=True))
            for profile in (reruns.arithmetic, replace(reruns.arithmetic, overflows=True))
        )
        moved = {tensor: distances(beyond[tensor], within[tensor]) for tensor in reruns.measured}
        trials = [(errors, bound, moved[tensor]) for tensor, errors, bound in self._layer_errors()]
        if loss and self._batch.loss is not None and reruns.exact[loss].size == 1:
            errors = distances(self._batch.loss.reshape(moved[loss].shape), reruns.exact[loss])
            trials.append((errors, reruns.error(loss), moved[loss]))
        if gap:
            errors = distances(gap(gradient.value), np.zeros(()))  # A NaN is infinitely far off.
            trials.append((errors, gradient.error, reruns.packed(moved)[0]))
        return any(
            ((errors > bound) & (np.isinf(errors) == np.isinf(moves)) & (moves >= errors / 2)).any()
            for errors, bound, moves in trials
        )

    def _layer_errors(self) -> Iterator[tuple[str, Array, Array]]:
        """Each recorded layer's tensor, errors and bound."""
        for name, tensor in self._layers.items():
            errors = distances(self.reruns.exact[tensor], self._passes.layers[name])
            yield tensor, errors, self.reruns.error(tensor)

    def _has_hopeless_layer(self) -> bool:
        spreads = self.reruns.spreads
        return any(spreads[tensor].is_hopeless(*rest) for tensor, *rest in self._layer_errors())

    def _poorest(self) -> Summation:
        """How a port that records no gradients may sum. On short sums, the way hardly matters."""
        channels = 1 if self._passes.channels else -1
        terms = max(
            values.size // values.shape[channels if values.ndim > 3 else -1]
            if values.dtype.kind == "f"
            else values.size
            for values in named(self._batch.inputs).values()
        )
        return "one by one" if terms > _SHORT_SUM else "in blocks"

    def _evaluation(self, out_of_range: bool = False) -> Evaluation:
        trace, exact = self._trace, self.reruns.exact
        risky = self._loss is not None and trace.logits in exact
        if risky and self._loss:
            risky = bool(may_overflow(self._loss, as_one_step(exact[str(trace.logits)]))[0])
        nothing = np.zeros((1, self._packing.size))
        gradient, slices, squares, drift = Bounded(nothing, nothing), None, None, None
        if all(tensor in exact for tensor in self.reruns.measured):
            (gradient, slices), drift = self.reruns.gradient(), self._drift()
        if slices:
            parts = {
                tensor: square(Bounded(exact[tensor], self.reruns.error(tensor)))
                for tensor in trace.gradients.values()
            }
            squares = Bounded(
                *(
                    self.reruns.packed({tensor: both[n] for tensor, both in parts.items()})
                    for n in (0, 1)
                )
            )
        layers = self._layer_comparison()
        may_jump = self._may_jump
        if layers is not None and self.reruns.count and layers.by_step[0] > 1 and not may_jump:
            may_jump = not self._has_hopeless_layer()
        return Evaluation(
            self._total_loss(),
            gradient,
            None,
            np.array([out_of_range]),
            np.array([risky]),
            drift=drift,
            squares=squares,
            slices=[slices] if slices else None,
            layers=layers,
            may_jump=may_jump,
            draws=self._passes.draws,
            measured=True,
            has_loss=trace.loss is not None,
            arithmetic=self.reruns.arithmetic,
        )

    def _total_loss(self) -> Bounded:
        trace, recorded = self._trace, self._batch.loss
        if trace.loss is None:
            return Bounded(np.zeros(1), np.full(1, np.inf))
        terms = self.reruns.exact[trace.loss]
        value, error = terms.sum(), self.reruns.error(trace.loss).sum()
        if self._loss and self.reruns.count and terms.size == 1:
            error += 2 * self._passes.loss_of(self._loss, self.reruns.exact)[0].error[0]
        # Of a loss that is not reduced, the gradient is the sum's, and Keras reports the mean.
        if recorded is None or abs(recorded[0] - terms.mean()) < abs(recorded[0] - value):
            value, error = terms.mean(), error / terms.size
        return Bounded(np.array([value]), np.array([error]))

    def _drift(self) -> Bounded | None:
        drift, errors = {}, {}
        for name, tensor in self._written.items():
            drift[name] = self.reruns.exact[tensor] - self._weights[name][0]
            errors[name] = self.reruns.error(tensor, held_in=FLOAT32)
        for name, ids in self._trace.ids.items():
            # A sparse update is applied, and rounded, once for each time that an id was looked up.
            weights = self._weights[name][0]
            repeats = np.bincount(self.reruns.exact[ids].ravel(), minlength=len(weights))
            errors[name] = ROUNDING * (repeats * np.abs(weights).T).T
        if not errors:
            return None
        return Bounded(self._packing.pack(drift, 1), self._packing.pack(errors, 1))

    def _layer_bound(self, name: str, tensor: str) -> Array:
        def rerun(noise: Noise) -> Array:
            return self._passes.run([tensor], {}, noise)[tensor]

        reruns, recorded = self.reruns, self._passes.layers[name]
        expected = Bounded(reruns.exact[tensor], reruns.error(tensor))
        narrow = (
            narrowed_bound(expected, recorded, reruns.arithmetic, rerun) if reruns.count else None
        )
        return expected.error if narrow is None else narrow

    def _layer_comparison(self) -> Comparison | None:
        if not self._layers:
            return None
        packing = Packing(
            {name: self.reruns.exact[tensor].shape for name, tensor in self._layers.items()}
        )
        values = {name: self.reruns.exact[tensor] for name, tensor in self._layers.items()}
        errors = {name: self._layer_bound(name, tensor) for name, tensor in self._layers.items()}
        expected, recorded = packing.pack(values, 1), packing.pack(self._passes.layers, 1)
        masked = np.isinf(expected) & (expected == recorded)
        expected[masked] = recorded[masked] = 0
        return Comparison(packing, Bounded(expected, packing.pack(errors, 1)), recorded)
