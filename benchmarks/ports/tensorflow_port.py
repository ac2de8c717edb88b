"""A port in TensorFlow's own operations, with no Keras layer or loss, under a GradientTape."""

from functools import cache
from typing import Any

import numpy as np

from benchmarks.models.synthetic import Batch
from benchmarks.ports.dense import LARGEST_EXPONENT
from benchmarks.ports.loop import Evaluation, Network
from benchmarks.ports.switches import Forward, Layer, Model
from interop.base.arrays import Tensors
from interop.system.quiet_tensorflow import import_tensorflow

NORM_EPSILON = 1e-3


@cache
def build(model: Model, forward: Forward, dtype: type) -> Network:
    tf = import_tensorflow()
    traced: list[Any] = []

    def evaluate(weights: dict[str, Any], x: Any, y: Any) -> Any:
        with tf.GradientTape() as tape:
            tape.watch(weights)
            penalty = tf.zeros((), dtype)
            for layer in model.layers:
                x = _apply(tf, layer, forward, weights, x)
                if (layer.l1 or layer.l2) and layer.name not in forward.no_penalty:
                    kernel = weights[f"{layer.name}/kernel"]
                    penalty += tf.reduce_sum(layer.l1 * tf.abs(kernel) + layer.l2 * kernel**2)
            terms = _terms(tf, forward.loss or model.loss, forward, x, y)
            rows, columns = tf.unstack(tf.cast(tf.shape(terms), dtype))
            loss = tf.reduce_sum(terms) / forward.divisor(rows, columns, model.batch_size) + penalty
        gradients = tape.gradient(loss, weights, unconnected_gradients="zero")
        return loss, {name: tf.convert_to_tensor(g) for name, g in gradients.items()}

    def network(weights: Tensors, batch: Batch) -> Evaluation:
        if not traced:
            signature = [
                {name: tf.TensorSpec(w.shape, dtype) for name, w in weights.items()},
                *(tf.TensorSpec((None, *a.shape[1:]), a.dtype) for a in batch[:2]),
            ]
            traced.append(tf.function(evaluate, input_signature=signature, autograph=False))
        loss, gradients = traced[0](weights, batch.inputs, batch.targets)
        return Evaluation(loss.numpy(), {name: gradients[name].numpy() for name in weights})

    return network


def _apply(tf: Any, layer: Layer, forward: Forward, weights: dict[str, Any], x: Any) -> Any:
    own = {key.split("/")[1]: w for key, w in weights.items() if key.startswith(f"{layer.name}/")}
    match layer.kind:
        case "pool":
            return tf.nn.max_pool2d(x, 2, 2, "VALID")
        case "flatten":
            return tf.reshape(x, (-1, int(np.prod(x.shape[1:]))))
        case "norm":
            mean, variance = tf.nn.moments(x, [-1], keepdims=True)
            return (x - mean) / tf.sqrt(variance + NORM_EPSILON) * own["gamma"] + own["beta"]
        case "embedding":
            return tf.gather(own["embeddings"], x)
        case "lstm":
            return _lstm(tf, own, x)
        case "conv":
            z = tf.nn.conv2d(x, own["kernel"], 1, "VALID")
        case _ if forward.summation == "blocks":
            z = sum(x[:, first::3] @ own["kernel"][first::3] for first in (2, 1, 0))
        case _:
            z = tf.matmul(x, own["kernel"], transpose_b=forward.transposed == layer.name)
    if forward.no_bias != layer.name:
        z += own["bias"]
    elif forward.trains_unused_bias:
        z += own["bias"] - tf.stop_gradient(own["bias"])
    kind = forward.activation_of(layer)
    if kind == "leaky_relu":
        output = tf.where(z > 0, z, forward.leaky_slope * z)
    else:
        output = z if kind == "linear" else getattr(tf.nn, kind)(z)
    if forward.no_derivative == layer.name:
        return tf.stop_gradient(output) + (z - tf.stop_gradient(z))
    return output


def _lstm(tf: Any, own: dict[str, Any], sequence: Any) -> Any:
    h = c = tf.zeros((tf.shape(sequence)[0], own["recurrent_kernel"].shape[0]), sequence.dtype)
    for x in tf.unstack(sequence, axis=1):
        i, f, g, o = tf.split(x @ own["kernel"] + own["bias"] + h @ own["recurrent_kernel"], 4, 1)
        c = tf.sigmoid(f) * c + tf.sigmoid(i) * tf.tanh(g)
        h = tf.sigmoid(o) * tf.tanh(c)
    return h


def _terms(tf: Any, kind: str, forward: Forward, z: Any, y: Any) -> Any:
    def exp(z: Any) -> Any:
        """Overflows where float32 does, so that the fault is the same one in float64."""
        return tf.exp(z + tf.where(z > LARGEST_EXPONENT, tf.constant(np.inf, z.dtype), 0))

    squash = tf.nn.softmax if kind == "softmax_cross_entropy" else tf.sigmoid
    z = squash(z) if forward.squashed else z
    if forward.broadcast:
        z, y = z + 0 * tf.transpose(y), tf.transpose(y) + 0 * y
    if kind == "mean_squared_error":
        return tf.square(z - y)
    if kind == "mean_absolute_error":
        return tf.abs(z - y)
    p = tf.clip_by_value(squash(z), forward.clip, 1 - forward.clip) if forward.clip else None
    by_hand = forward.overflows or forward.formula == "by_hand"
    if kind == "softmax_cross_entropy":
        if by_hand:
            logs = z - tf.math.log(tf.reduce_sum(exp(z), 1, keepdims=True))
        else:
            logs = tf.nn.log_softmax(z) if p is None else tf.math.log(p)
        return -tf.reduce_sum(y * logs, 1, keepdims=True)
    if p is not None:
        return -y * tf.math.log(p) - (1 - y) * tf.math.log(1 - p)
    if by_hand:
        return z - z * y + tf.math.log1p(exp(-z))
    return tf.nn.sigmoid_cross_entropy_with_logits(y, z)
