"""The user's own eager call, which the traced reference is held against."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from interop.base.errors import InputError
from interop.frontends.tensorflow.network import TensorFlowNetwork

X = np.random.default_rng(0).normal(size=(4, 3))


def two_heads(dtype: str = "float32") -> keras.Model:
    keras.utils.set_random_seed(0)
    x = keras.Input((3,))
    heads = [keras.layers.Dense(2, name=name, dtype=dtype)(x) for name in ("a", "b")]
    return keras.Model(x, heads)


@pytest.mark.parametrize("dtype", ["float32", "mixed_float16"])
def test_it_computes_in_float32_with_the_given_weights_and_puts_its_own_back(dtype):
    model = two_heads(dtype)
    network = TensorFlowNetwork(model)
    found = network.plain_outputs(X, {"a/kernel": np.ones((3, 2))})
    assert list(found) == list(network.graph(X, {}).outputs) == ["a", "b"]
    np.testing.assert_allclose(found["a"], X @ np.ones((3, 2)), atol=1e-6)
    np.testing.assert_allclose(found["b"], X @ network.start["b/kernel"], atol=1e-6)
    np.testing.assert_array_equal(model.get_layer("a").kernel, network.start["a/kernel"])


def test_state_that_the_call_changes_is_put_back():
    model = keras.Sequential(
        [keras.Input((3, 1), batch_size=4), keras.layers.GRU(2, stateful=True)]
    )
    network = TensorFlowNetwork(model)
    first, second = (network.plain_outputs(X[..., None], {})[""] for _ in range(2))
    np.testing.assert_array_equal(first, second)


def test_an_error_is_one_line_and_leaves_the_weights():
    class Broken(tf.Module):
        def __init__(self):
            self.w = tf.Variable(1.0)

        def __call__(self, x):
            raise ValueError("no such luck")

    model = Broken()
    with pytest.raises(InputError, match="no such luck"):
        TensorFlowNetwork(model).plain_outputs(X, {"w": np.array(2.0)})
    assert model.w.numpy() == 1
