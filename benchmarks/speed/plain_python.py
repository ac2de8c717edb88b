"""The baseline: the sample as anyone would write it, with one `Session.run` a step."""

import time

import numpy as np
import tensorflow as tf

from interop.base.arrays import Array, Tensors

INPUTS = np.array([[0.1], [0.2], [0.8], [0.9]], np.float32)
TARGETS = np.array([[1], [1], [0], [0]], np.float32)


def train(start: Tensors, steps: int) -> tuple[float, Array, list[Array]]:
    """Do one step to warm up, then `steps` more: their seconds, their losses, the last weights."""
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        w1, b1, w2, b2 = weights = [tf.Variable(values) for values in start.values()]
        x, y = v1.placeholder(tf.float32, [None, 1]), v1.placeholder(tf.float32, [None, 1])
        hidden = tf.nn.relu(tf.nn.bias_add(tf.matmul(x, w1), b1))
        z = tf.nn.bias_add(tf.matmul(hidden, w2), b2)
        loss = tf.reduce_mean(z - z * y + tf.math.log1p(tf.exp(-z)))
        update = v1.train.AdamOptimizer(0.1).minimize(loss)

        # As in every engine: fused layers have other bits, and are slower at this size.
        config = v1.ConfigProto()
        rewrites = config.graph_options.rewrite_options
        rewrites.remapping = rewrites.OFF
        with v1.Session(config=config) as session:
            session.run(v1.global_variables_initializer())
            session.run([loss, update], {x: INPUTS, y: TARGETS})
            losses = np.empty(steps, np.float32)
            begun = time.perf_counter()
            for step in range(steps):
                losses[step], _ = session.run([loss, update], {x: INPUTS, y: TARGETS})
            return time.perf_counter() - begun, losses, session.run(weights)
