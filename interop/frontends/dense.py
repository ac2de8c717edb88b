"""An experiment's network in NumPy float64, with a derived bound on every result.

Each value carries the error that float32 could have given it. Errors of different units combine
as a root sum of squares; errors of different rows add up, since equal rows round alike.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from interop.base.arrays import Array, Tensors, named
from interop.base.errors import InputError
from interop.base.remarks import Unchecked
from interop.experiment.spec import Experiment
from interop.frontends.batches import in_order, one_hot, reshape_rows
from interop.models.activations import Activated, activate
from interop.models.losses import EXP_RANGE, Loss, evaluate_loss, may_overflow
from interop.models.protocol import UNCHANGED, About, Anatomy, Change, Effort, Evaluation, Gap
from interop.numerics.packing import Packing
from interop.numerics.precision import FLOAT32
from interop.numerics.rounding import FLOOR, ROUNDING, Bounded, batch_roundings, dot_roundings
from interop.ops.activation import Activation
from interop.optimizers.transforms import ScaleByAdam, adam, sgd
from interop.runs.steps import Steps

SAFETY = 2.0
"""Covers the few errors that line up although they were combined as if at random."""

_ACTIVATIONS_AT_ONCE = 1 << 16
_LOSSES = {
    "sample_cross_entropy": Loss("sigmoid"),
    "sigmoid_cross_entropy": Loss("sigmoid"),
    "softmax_cross_entropy": Loss("softmax"),
    "mean_squared_error": Loss("mean squared error"),
}


class DenseReference:
    """Both the model and its reference: an experiment has no state and no recorded layers."""

    name = "python"
    measured = False
    precision = FLOAT32

    def __init__(self, experiment: Experiment, start: Tensors) -> None:
        self.about = About({"numpy": np.__version__}, experiment=experiment)
        self.packing = Packing(experiment.shapes)
        self.start = start
        self._loss = _LOSSES[experiment.loss]
        self._activations = {
            name: Activation(layer.activation)
            for name, layer in zip(experiment.layer_names, experiment.layers, strict=True)
        }
        self.anatomy = Anatomy(self._activations, self._loss, experiment.layers[-1].units)
        settings = experiment.optimizer
        scaling = ScaleByAdam(settings.beta_1, settings.beta_2, settings.epsilon)
        rate = settings.learning_rate
        self.optimizer = adam(rate, scaling) if settings.kind == "adam" else sgd(rate)
        self._features = experiment.data.inputs.shape[1]
        self._units = sum(layer.units for layer in experiment.layers)
        self._exponentiates = experiment.loss == "sample_cross_entropy"

    def in_model_shapes(self, batches: Steps) -> Steps:
        if named(batches.sample_weights):
            raise InputError("it has sample weights, and an experiment has none")
        (inputs,), (targets,) = (
            in_order(what, arrays, [what])
            for what, arrays in (("inputs", batches.inputs), ("targets", batches.targets))
        )
        shape = (self.anatomy.outputs,)
        inputs = reshape_rows("inputs", inputs, (self._features,))
        if self._loss.kind == "softmax":
            return replace(batches, inputs=inputs, targets=one_hot(targets, shape))
        return replace(batches, inputs=inputs, targets=reshape_rows("targets", targets, shape))

    def packing_for(self, batch: Steps) -> Packing:
        return self.packing

    def reference_for(self, first: Steps) -> "DenseReference":
        if not first.layers:
            return self
        reference, unused = copy(self), Unchecked("layers", names=list(first.layers))
        reference.about = replace(self.about, remarks=(unused,))
        return reference

    def plain_step(self, batch: Steps, weights: Tensors, with_gradients: bool) -> None:
        return None

    def forward_graph(self, batch: Steps, weights: Tensors) -> None:
        return None

    def evaluate(
        self,
        batches: Steps,
        weights: Array,
        change: Change = UNCHANGED,
        effort: Effort = Effort.USUAL,
        gap: Gap | None = None,
    ) -> Evaluation:
        count = len(batches)
        loss = Bounded(np.empty(count), np.empty(count))
        gradient = Bounded(np.empty(weights.shape), np.empty(weights.shape))
        out_of_range, risky = np.zeros(count, bool), np.zeros(count, bool)
        kink_slack = None
        for steps, x, y in self._stacks(batches):
            tensors = self.packing.unpack(weights[steps])
            layers = self._forward(x, tensors, change, effort is Effort.SECOND_LOOK)
            z = layers[-1].output
            total, slope = evaluate_loss(change.loss or self._loss, z, y)
            loss.value[steps], loss.error[steps] = total.value, SAFETY * total.error + FLOOR
            values, errors, jumps = self._backward(x, tensors, layers, slope)
            gradient.value[steps] = self.packing.pack(values, len(steps))
            gradient.error[steps] = SAFETY * self.packing.pack(errors, len(steps)) + FLOOR
            if jumps:
                kink_slack = np.zeros(weights.shape) if kink_slack is None else kink_slack
                kink_slack[steps] = SAFETY * self.packing.pack(jumps, len(steps))
            risky[steps] = may_overflow(self._loss, z.value)
            if self._exponentiates and change.loss is None:
                # Its gradient holds 1 / (count · exp(−z)), which underflows before exp overflows.
                out_of_range[steps] = z.value.min((1, 2)) < np.log(y[0].size) - EXP_RANGE - 2
        if kink_slack is not None:
            gradient = Bounded(gradient.value, gradient.error + kink_slack)
        return Evaluation(loss, gradient, kink_slack, out_of_range, risky)

    def _stacks(self, batches: Steps) -> Iterator[tuple[Array, Array, Array]]:
        """Steps with equally many rows: their numbers, and x and y as [steps, rows, columns]."""
        x, y = named(batches.inputs)[""], named(batches.targets)[""]
        starts = np.cumsum(batches.rows) - batches.rows
        for size in np.unique(batches.rows):
            alike = np.flatnonzero(batches.rows == size)
            stride = max(1, _ACTIVATIONS_AT_ONCE // (int(size) * self._units))
            for first in range(0, len(alike), stride):
                steps = alike[first : first + stride]
                rows = starts[steps, np.newaxis] + np.arange(size)
                yield steps, x[rows].astype(float), y[rows].astype(float)

    def _forward(
        self, x: Array, tensors: Tensors, change: Change, right_at_zero: bool
    ) -> list[Activated]:
        layers: list[Activated] = []
        for name, activation in self._activations.items():
            kernel, bias = tensors[f"{name}/kernel"], tensors[f"{name}/bias"][:, np.newaxis]
            below, inherited = layers[-1].output if layers else (x, None)
            z = _affine(below, inherited, kernel, bias)
            if name in change.layers and change.activation:
                activation = change.activation
            layer = activate(activation, z, right_at_zero=right_at_zero)
            if name in change.layers and change.skips_derivative:
                layer = Activated(layer.output, Bounded(np.ones(()), np.zeros(())))
            layers.append(layer)
        return layers

    def _backward(
        self, x: Array, tensors: Tensors, layers: list[Activated], above: Bounded
    ) -> tuple[Tensors, Tensors, Tensors]:
        """Each tensor's gradient, its rounding error, and what kinks may add to that."""
        values: Tensors = {}
        errors: Tensors = {}
        jumps: Tensors = {}
        summing = ROUNDING * (2 + batch_roundings(x.shape[1]))
        jump: Array | None = None
        for depth, name in reversed(list(enumerate(self._activations))):
            kernel, bias = f"{name}/kernel", f"{name}/bias"
            _, derivative, own_jump = layers[depth]
            size = np.abs(above.value)
            delta = above.value * derivative.value
            error = (above.error + ROUNDING * size) * np.abs(derivative.value)
            error += size * derivative.error
            if jump is not None:
                jump = jump * (np.abs(derivative.value) + (0 if own_jump is None else own_jump))
            if own_jump is not None:
                jump = own_jump * size + (0 if jump is None else jump)
            below = _transposed(layers[depth - 1].output.value if depth else x)
            summed = error + summing * np.abs(delta)
            values[kernel], values[bias] = below @ delta, delta.sum(1)
            errors[kernel], errors[bias] = np.abs(below) @ summed, summed.sum(1)
            if jump is not None:
                jumps[kernel], jumps[bias] = np.abs(below) @ jump, jump.sum(1)
            if depth:
                errors[kernel] += _transposed(layers[depth - 1].output.error) @ np.abs(delta)
                back = _transposed(tensors[kernel])
                above = _affine(delta, error, back, np.zeros(()))
                jump = None if jump is None else jump @ np.abs(back)
        return values, errors, jumps


def _affine(x: Array, inherited: Array | None, kernel: Array, bias: Array) -> Bounded:
    """x @ kernel + bias, summed in any order."""
    roundings = 2 + dot_roundings(kernel.shape[1])
    error = ROUNDING * roundings * (np.abs(x) @ np.abs(kernel) + np.abs(bias))
    if inherited is not None:
        error = np.sqrt(error * error + (inherited * inherited) @ (kernel * kernel))
    return Bounded(x @ kernel + bias, error)


def _transposed(matrices: Array) -> Array:
    return np.swapaxes(matrices, 1, 2)
