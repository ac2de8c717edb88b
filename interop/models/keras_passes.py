"""One forward and backward pass of a Keras model, on given weights."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from interop.arrays import Array
from interop.models.batches import RowShape
from interop.models.keras_copy import compiled_copy, precision
from interop.models.keras_probes import LOGITS, OFF, Disturbance, Probes
from interop.models.keras_settings import loss_name
from interop.models.losses import Loss, evaluate_loss
from interop.models.protocol import UNCHANGED, Change
from interop.numerics.rounding import Bounded
from interop.quiet_tensorflow import import_tensorflow

_EAGER_PASSES = 8
"""A changed model is traced once it has run this often. Most are dropped after one pass."""

_ANY_LOSS = Change(loss=Loss("any"))


class Pass(NamedTuple):
    loss: float
    gradient: Array
    logits: Array
    """The outputs, or the input of the sigmoid or softmax that made them."""


class Passes:
    """Runs a private copy of the model. The float64 copy carries probes."""

    def __init__(self, model: Any, dtype: str) -> None:
        self._tf = import_tensorflow()
        self._dtype = dtype
        self._model = compiled_copy(model, dtype)
        self._variables = self._model.trainable_weights
        self.probes = Probes(self._model) if dtype == "float64" else None
        self.row_shapes: tuple[RowShape, RowShape] = ((), ())
        """Of the inputs and the targets. Set before the first `run`."""
        name = loss_name(model)
        self._sparse = name.startswith("sparse")
        self.cancels = any(part in name for part in ("entropy", "bce", "kl", "cosh", "cosine"))
        """Whether the loss is a difference of terms near 1, whatever its own size."""
        self._loss = Loss("any")
        self._uses = Counter[Change]()
        self._traced: dict[tuple[Change, Any], Callable[..., Any]] = {}
        self._traced_penalties = self._tf.function(self._penalties, autograph=False)

    def outputs(self, x: Array) -> tuple[tuple[int, ...], bool]:
        """The shape of the model's output for these inputs, and whether it was squashed last."""
        with precision(self._dtype):
            outputs = self._tf.nest.flatten(self._model(x, training=True))[0]
        return tuple(outputs.shape), hasattr(outputs, LOGITS)

    def run(
        self,
        weights: Array,
        x: Array,
        y: Array,
        change: Change = UNCHANGED,
        *,
        seed: int = 0,
        sizes: tuple[float, float, float] = (0.0, 0.0, 0.0),
    ) -> Pass:
        """`sizes` are the noise, gradient noise and shift of a `Disturbance`."""
        tf = self._tf
        if change.loss is not None:
            # Changed losses are computed in NumPy, so one graph serves them all.
            self._loss, change = change.loss, _ANY_LOSS
        x = x.astype(self._dtype) if x.dtype.kind == "f" else x
        floats = (np.asarray(it, self._dtype) for it in (weights, y, sizes))
        arguments = [tf.constant(it) for it in (x, *floats, np.int32(seed))]
        with precision(self._dtype):
            loss, gradient, logits = self._function(change, arguments)(*arguments)
        return Pass(float(loss), gradient.numpy(), logits.numpy())

    def penalties(self, weights: Array) -> tuple[Array, Array]:
        """What each tensor's regularizer adds to the loss, and the gradient of their sum."""
        with precision(self._dtype):
            values, gradient = self._traced_penalties(self._tf.constant(weights))
        return values.numpy(), gradient.numpy()

    def _function(self, change: Change, arguments: list[Any]) -> Callable[..., Any]:
        tf, key = self._tf, (change, arguments[0].dtype)
        self._uses[change] += 1
        if change not in (UNCHANGED, _ANY_LOSS) and self._uses[change] <= _EAGER_PASSES:
            return partial(self._pass, change)
        if key not in self._traced:
            # Tracing takes seconds, so one graph serves batches of every size.
            specs = list(map(tf.TensorSpec.from_tensor, arguments))
            for index, shape in zip((0, 2), self.row_shapes, strict=True):
                specs[index] = tf.TensorSpec((None, *shape), specs[index].dtype)
            function = tf.function(partial(self._pass, change), autograph=False)
            self._traced[key] = function.get_concrete_function(*specs)
        return self._traced[key]

    def _pass(self, change: Change, x: Any, weights: Any, y: Any, sizes: Any, seed: Any) -> Any:
        tf, probes = self._tf, self.probes
        for variable, values in zip(self._variables, self._split(weights), strict=True):
            variable.assign(values)
        if probes is not None:
            # Run eagerly, probes cost more than the model does, so idle ones are left out.
            idle = tf.executing_eagerly() and not sizes.numpy().any()
            probes.set(OFF if idle else Disturbance(seed, sizes[0], sizes[1], sizes[2]), change)
        with tf.GradientTape() as tape:
            outputs = tf.nest.flatten(self._model(x, training=True))[0]
            logits = getattr(outputs, LOGITS, outputs)
            if probes is not None and not (self.cancels and logits is not outputs):
                outputs = probes.shifted(probes.nudged(outputs))
            if change.loss is None:
                labels = tf.argmax(y, -1) if self._sparse else y
                loss = self._model.compute_loss(x, labels, outputs)
            else:
                loss = self._numpy_loss(logits, y) + sum(map(tf.reduce_sum, self._model.losses))
            objective = loss
            if probes is not None and self.cancels:
                # The slope p − y is off by a rounding of 1, often the same way in every row.
                objective += sizes[0] * tf.reduce_mean((probes.random(logits) + 0.25) * logits)
        gradients = tape.gradient(objective, self._variables, unconnected_gradients="zero")
        flat = [tf.reshape(tf.convert_to_tensor(it), [-1]) for it in gradients]
        return loss, tf.concat(flat, 0), logits

    def _numpy_loss(self, logits: Any, y: Any) -> Any:
        tf = self._tf

        def compute(z: Array, targets: Array) -> tuple[Array, Array]:
            with np.errstate(all="ignore"):
                total, slope = on_logits(self._loss, z, targets)
            return total.value[0], slope.value.reshape(z.shape)

        total, slope = tf.numpy_function(compute, [tf.stop_gradient(logits), y], [tf.float64] * 2)
        moved = logits - tf.stop_gradient(logits)
        return tf.reshape(total, []) + tf.reduce_sum(tf.reshape(slope, tf.shape(moved)) * moved)

    def _penalties(self, weights: Any) -> Any:
        tf = self._tf
        with tf.GradientTape() as tape:
            tape.watch(weights)
            pairs = zip(self._variables, self._split(weights), strict=True)
            zero = tf.zeros([], weights.dtype)
            values = tf.stack([it.regularizer(w) if it.regularizer else zero for it, w in pairs])
        return values, tape.gradient(values, weights, unconnected_gradients="zero")

    def _split(self, weights: Any) -> list[Any]:
        tf = self._tf
        shapes = [tuple(it.shape) for it in self._variables]
        pieces = tf.split(weights, [int(np.prod(shape)) for shape in shapes])
        return [tf.reshape(piece, shape) for piece, shape in zip(pieces, shapes, strict=True)]


def as_one_step(values: Array) -> Array:
    """[1, rows, outputs], where every place in a sequence or image counts as a row."""
    return values.reshape(1, -1, values.shape[-1] if values.ndim > 1 else 1)


def on_logits(loss: Loss, logits: Array, y: Array) -> tuple[Bounded, Bounded]:
    z = as_one_step(logits)
    return evaluate_loss(loss, Bounded(z, np.zeros_like(z)), y.reshape(z.shape).astype(float))
