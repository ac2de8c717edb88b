"""The noise of each precision is as large as that precision's own rounding."""

import numpy as np
import pytest
import tensorflow as tf

from interop.frontends.tensorflow.program import Program
from interop.numerics.arithmetic import Arithmetic
from interop.numerics.noise import Noise
from interop.numerics.precision import BFLOAT16, FLOAT16, FLOAT32, TF32
from interop.ops.primitives import rounding_as


def rounded(x, bits):
    fraction, exponent = np.frexp(x)
    return np.ldexp(np.round(fraction * 2.0 ** (bits + 1)), exponent - bits - 1)


@pytest.mark.parametrize("precision", [FLOAT32, TF32, FLOAT16, BFLOAT16], ids=lambda it: it.name)
def test_noise_follows_the_precision(precision):
    a, b = np.random.default_rng(0).normal(size=(2, 24, 24))
    spec = tf.TensorSpec((24, 24))
    traced = tf.function(lambda a, b: (a @ b, a * b)).get_concrete_function(spec, spec)
    program = Program(traced)
    product, each = (program.name(it.op.inputs[0]) for it in traced.outputs)
    found = program.run([product, each], {"a": a, "b": b}, Noise(0, Arithmetic(precision)))
    factors = rounded(a, precision.factor_bits) @ rounded(b, precision.factor_bits)
    for name, exact, real in ((product, a @ b, factors), (each, a * b, a * b)):
        error = (rounded(real, precision.fraction_bits) - exact).std()
        assert 0.7 < (found[name] - exact).std() / error < 5


@pytest.mark.parametrize("pixels", [False, True])
def test_a_kernel_from_half_precision_has_the_noise_of_any_other(pixels):
    random = np.random.default_rng(0)
    x = random.integers(256, size=(1, 6, 6, 400)) + random.random() * (not pixels)
    long = random.normal(size=(1, 1, 400, 16))
    long[:, :, 0], long[:, :, -1], x[..., 0], x[..., -1] = 1.37, -1.37, 100_001, 100_001

    def convolve(x, kernel):
        return tf.nn.conv2d(x, kernel, 1, "VALID")

    traced = tf.function(convolve).get_concrete_function(*map(tf.TensorSpec, (x.shape, long.shape)))
    program, product = Program(traced), rounding_as("product", lambda a, b: [a @ b])
    name = program.name(traced.outputs[0].op.inputs[0])

    def in_graph(kernel, seed):
        return program.run([name], {"x": x, "kernel": kernel}, Noise(seed))[name]

    def in_numpy(kernel, seed):
        return product([x[0], kernel[0, 0]], Noise(seed))[0]

    for run in (in_graph, in_numpy):
        own, usual = (
            np.std([run(it, seed) - x @ it[0, 0] for seed in range(40)])
            for it in (rounded(long, 7), long)
        )
        assert 0.5 < own / usual < 2


def test_a_product_of_whole_numbers_stays_exact():
    counts = np.arange(12.0).reshape(3, 4)
    (found,) = rounding_as("product", lambda a, b: [a @ b])([counts, counts.T], Noise(0))
    assert np.array_equal(found, counts @ counts.T)


@pytest.mark.parametrize("kind", ["arithmetic", "function", "near one", "elu", "sum"])
@pytest.mark.parametrize("precision", [FLOAT32, FLOAT16], ids=lambda precision: precision.name)
@pytest.mark.parametrize("value", [0.3, 0.5])
def test_a_lone_number_takes_noise(kind, precision, value):
    noise = Noise(0, Arithmetic(precision), extreme=True)
    [noisy] = rounding_as(kind, lambda x: [np.asarray(x)])([np.array(value)], noise)
    assert noisy.shape == ()
    assert noisy == pytest.approx(value, rel=0.02)
