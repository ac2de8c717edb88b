"""A port trains with plain loops for its long sums. A slight fault shows beside them."""

import numpy as np
import pytest

import interop
from benchmarks.generated.unexplained import without_causes
from tests.models.training import (
    dense,
    keras,
    layers,
    normal,
    record,
    sequential,
    tf,
)

CLASSES, LENGTH = 16384, 8192


def added_up(terms):
    return tf.constant(terms.numpy().cumsum(-1)[..., -1:])


@tf.custom_gradient
def log_of_the_sum(z):
    largest = tf.reduce_max(z, -1, keepdims=True)
    powers = tf.exp(z - largest)
    total = added_up(powers)
    return largest + tf.math.log(total), lambda above: above * powers / total


def looped_entropy(model, x, y):
    z = model(x)
    return tf.reduce_mean(log_of_the_sum(z)[:, 0] - tf.gather(z, y, batch_dims=1))


def peaked_classifier(loss):
    """Beside the first class, the others are all but lost in the sum."""
    peak = keras.initializers.Constant(np.float32(np.arange(CLASSES) == 0) * 17)
    return sequential((2,), dense(CLASSES, bias_initializer=peak), loss=loss)


def picked(y, values):
    return tf.gather(values, tf.cast(y, "int32"), batch_dims=1)


ENTROPIES = {
    "fused": keras.losses.SparseCategoricalCrossentropy(from_logits=True),
    "log softmax": lambda y, z: -picked(y, tf.nn.log_softmax(z)),
    "softmax": lambda y, z: -tf.math.log(picked(y, tf.nn.softmax(z))),
}


def outcome(folder, build, batch, factor, loss=None):
    def change(step, gradients):
        return {name: factor * tf.convert_to_tensor(own) for name, own in gradients.items()}

    run = record(folder, build(), [batch], loss=loss, change=change)
    with without_causes():
        return interop.check(run, build()).outcome


@pytest.mark.parametrize("entropy", ENTROPIES)
@pytest.mark.parametrize(("factor", "expected"), [(1, "equivalent"), (1.005, "diverged")])
def test_a_softmax_over_many_classes(tmp_path, entropy, factor, expected):
    def build():
        return peaked_classifier(ENTROPIES[entropy])

    batch = normal(4, 2), np.arange(1, 5)
    assert outcome(tmp_path, build, batch, factor, looped_entropy) == expected


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(("factor", "expected"), [(1, "equivalent"), (1.002, "diverged")])
def test_a_running_sum_of_equal_terms(tmp_path, reverse, factor, expected):
    def total(x):
        return tf.cumsum(x, 1, reverse=reverse)[:, 0 if reverse else -1] / LENGTH

    def build():
        return sequential((LENGTH, 1), lambda: layers.Lambda(total, (1,)), dense(1))

    batch = normal(4, 1, 1).repeat(LENGTH, 1), normal(4, 1, seed=1)
    assert outcome(tmp_path, build, batch, factor) == expected


@pytest.mark.parametrize(("factor", "expected"), [(1, "equivalent"), (1.002, "diverged")])
def test_a_unit_that_the_models_own_loop_puts_across_its_kink(tmp_path, factor, expected):
    def mean(x):
        return tf.cumsum(x, 1)[:, -1] / LENGTH

    x = np.full((1, LENGTH, 1), 0.7, np.float32)
    looped, exact = float(mean(x)[0, 0]), float(x[0, 0, 0])
    between = {
        "kernel_initializer": "ones",
        "bias_initializer": keras.initializers.Constant(-(looped + exact) / 2),
    }

    def build():
        body = [lambda: layers.Lambda(mean, (1,)), dense(1, "relu", **between)]
        return sequential((LENGTH, 1), *body)

    batch = np.concatenate([x, x + 0.05]), np.full((2, 1), 1000, np.float32)
    assert outcome(tmp_path, build, batch, factor) == expected


@pytest.mark.parametrize(("factor", "expected"), [(1, "equivalent"), (1.0001, "diverged")])
def test_one_element_may_stand_out_only_as_the_models_own_does(tmp_path, factor, expected):
    """It is the padding's, and the fault is smaller than a loop over that may lose."""

    def build():
        body = [lambda: layers.Embedding(30, 1), layers.GlobalAveragePooling1D, dense(2)]
        return sequential((200,), *body, dtype="int32")

    def change(step, gradients):
        table = np.where(np.arange(30) == 0, factor, 1).astype(np.float32)[:, None]
        name = next(iter(gradients))
        return gradients | {name: table * tf.convert_to_tensor(gradients[name])}

    ids = np.random.default_rng(0).integers(1, 30, (32, 200)) * (np.arange(200) < 15)
    run = record(tmp_path, build(), [(np.int32(ids), 1 + normal(32, 2))], change=change)
    with without_causes():
        assert interop.check(run, build()).outcome == expected
