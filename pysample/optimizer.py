"""TensorFlow 1's optimizers."""

import tensorflow as tf


def make_optimizer(
    kind: str = "adam",
    learning_rate: float = 0.1,
    beta_1: float = 0.9,
    beta_2: float = 0.999,
    epsilon: float = 1e-8,
) -> tf.compat.v1.train.Optimizer:
    """`sgd` steps by `w -= rate * g`. At step t, counted from 1, `adam` steps by

    m = β1 m + (1 - β1) g
    v = β2 v + (1 - β2) g²
    w -= rate * sqrt(1 - β2^t) / (1 - β1^t) * m / (sqrt(v) + ε)
    """
    if kind == "adam":
        return tf.compat.v1.train.AdamOptimizer(learning_rate, beta_1, beta_2, epsilon)
    if kind == "sgd":
        return tf.compat.v1.train.GradientDescentOptimizer(learning_rate)
    raise ValueError(f"unknown optimizer {kind!r}")
