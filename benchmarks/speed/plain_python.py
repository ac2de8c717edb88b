"""The baseline: the sample as anyone would write it, with one `Session.run` a step."""

import time

import numpy as np
import tensorflow as tf

from benchmarks.harness.timing import Timing
from benchmarks.speed.trainers import bits
from interop.sample.engines.protocol import Job
from pysample.sample import INPUTS, TARGETS
from pysample.train import session_config


def time_loop(job: Job) -> Timing:
    """One step to warm up, and then the job. Its output is the losses and the last weights."""
    v1, created = tf.compat.v1, time.perf_counter()
    with tf.Graph().as_default():
        w1, b1, w2, b2 = weights = [tf.Variable(values) for values in job.start.values()]
        x, y = v1.placeholder(tf.float32, [None, 1]), v1.placeholder(tf.float32, [None, 1])
        hidden = tf.nn.relu(tf.nn.bias_add(tf.matmul(x, w1), b1))
        z = tf.nn.bias_add(tf.matmul(hidden, w2), b2)
        loss = tf.reduce_mean(z - z * y + tf.math.log1p(tf.exp(-z)))
        update = v1.train.AdamOptimizer(0.1).minimize(loss)

        with v1.Session(config=session_config()) as session:
            session.run(v1.global_variables_initializer())
            session.run([loss, update], {x: INPUTS, y: TARGETS})
            losses = np.empty(job.experiment.iterations, np.float32)
            begun = time.perf_counter()
            for step in range(len(losses)):
                losses[step], _ = session.run([loss, update], {x: INPUTS, y: TARGETS})
            seconds = time.perf_counter() - begun
            return Timing(seconds, begun - created, bits(losses, session.run(weights)))
