"""Float64 forms of the layers that TensorFlow computes only in float32."""

from functools import partial
from typing import Any

from benchmarks.models.framework import layers, layers_of, tf


def replace_float32_layers(model: Any) -> None:
    for layer in layers_of(model, layers.MaxPooling3D):
        layer.call = partial(_max_pool_3d, layer)
    for layer in layers_of(model, layers.Resizing | layers.UpSampling2D):
        layer.call = partial(_resize, layer)


def _max_pool_3d(layer: Any, x: Any) -> Any:
    """For windows that do not overlap: each axis is split into windows, less any remainder."""
    for axis, window in enumerate(layer.pool_size, 1):
        count = x.shape[axis] // window
        x = tf.gather(x, tf.reshape(tf.range(count * window), (count, window)), axis=axis)
        x = tf.reduce_max(x, axis + 1)
    return x


def _resize(layer: Any, x: Any, training: bool = False) -> Any:
    """Resizing is a matrix for each axis. At a factor of two, float32 holds its entries exactly."""

    def matrix(old: int, new: int) -> Any:
        resized = tf.image.resize(tf.eye(old)[..., None], (new, old), layer.interpolation)
        return tf.cast(resized[..., 0], x.dtype)

    _, height, width, _ = layer.compute_output_shape(tuple(x.shape))
    x = tf.einsum("ih,bhwc->biwc", matrix(x.shape[1], height), x)
    return tf.einsum("jw,biwc->bijc", matrix(x.shape[2], width), x)
