"""Losses of the model's outputs `z` against the targets `y`."""

from collections.abc import Callable

import tensorflow as tf


def sample_cross_entropy(z: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Sigmoid cross-entropy written out by hand. It overflows for logits below -88."""
    return tf.reduce_mean(z - z * y + tf.math.log1p(tf.exp(-z)))


def sigmoid_cross_entropy(z: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels=y, logits=z))


def softmax_cross_entropy(z: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(labels=y, logits=z))


def mean_squared_error(z: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.square(z - y))


LOSSES: dict[str, Callable[[tf.Tensor, tf.Tensor], tf.Tensor]] = {
    "sample_cross_entropy": sample_cross_entropy,
    "sigmoid_cross_entropy": sigmoid_cross_entropy,
    "softmax_cross_entropy": softmax_cross_entropy,
    "mean_squared_error": mean_squared_error,
}
