"""While a model is traced, Keras 2's fused kernels give way to the operations that they stand for.

A fused normalization has no float64 kernel, and a fused LSTM or GRU passes over its cell.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import tensorflow as tf

from interop.frontends.tensorflow.hooks import shadowed


@contextmanager
def unfused(layers: list[Any]) -> Iterator[None]:
    with ExitStack() as stack:
        stack.enter_context(shadowed(tf.compat.v1.nn, "fused_batch_norm", batch_norm))
        for layer in layers:
            # With dropout the two differ: the fused one draws a mask for each time step.
            if getattr(layer, "_could_use_gpu_kernel", False) and not layer.dropout:
                stack.enter_context(shadowed(layer, "_could_use_gpu_kernel", False))
        yield


def channel_axis(data_format: str) -> int:
    return 1 if data_format.startswith("NC") else -1


def batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
    name: str | None = None,
    exponential_avg_factor: float | None = 1.0,
) -> tuple[Any, Any, Any]:
    """`tf.compat.v1.nn.fused_batch_norm`: the output, and the next moving mean and variance."""
    channel = channel_axis(data_format) % x.shape.rank
    others = [axis for axis in range(x.shape.rank) if axis != channel]

    def normalized(centre: Any, spread: Any) -> Any:
        shape = [-1] + [1] * (x.shape.rank - 1 - channel)
        terms = [tf.reshape(term, shape) for term in (centre, spread, offset, scale)]
        return tf.nn.batch_normalization(x, *terms, epsilon, name)

    if not is_training:
        return normalized(mean, variance), mean, variance
    batch_mean, batch_variance = tf.nn.moments(x, others)
    output = normalized(batch_mean, batch_variance)
    count = tf.cast(tf.reduce_prod(tf.gather(tf.shape(x), others)), x.dtype)
    unbiased = batch_variance * count / tf.maximum(count - 1, 1)
    if exponential_avg_factor in (None, 1.0):
        return output, batch_mean, unbiased
    kept = 1 - exponential_avg_factor
    return (
        output,
        kept * mean + exponential_avg_factor * batch_mean,
        kept * variance + exponential_avg_factor * unbiased,
    )
