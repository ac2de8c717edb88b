"""The noise of each precision is as large as that precision's own rounding."""

import numpy as np
import pytest
import tensorflow as tf

from interop.models.tensorflow.program import Program
from interop.numerics.precision import BFLOAT16, FLOAT16, FLOAT32, TF32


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
    found = program.run([product, each], {"a": a, "b": b}, 0, precision=precision)
    factors = rounded(a, precision.factor_bits) @ rounded(b, precision.factor_bits)
    for name, exact, real in ((product, a @ b, factors), (each, a * b, a * b)):
        error = (rounded(real, precision.fraction_bits) - exact).std()
        assert 0.7 < (found[name] - exact).std() / error < 5
