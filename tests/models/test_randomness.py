"""Dropout and noise are read from the record, switched off, or named. They never widen a bound."""

import numpy as np
import pytest

import interop
from tests.models.training import (
    assert_equivalent,
    by_layer,
    dense,
    found,
    keras,
    layers,
    record,
    regression,
    sequential,
    tf,
)


class Calling(layers.Layer):
    """A layer of the user's own, with no config."""

    def __init__(self, function):
        super().__init__(name="drop")
        self.function = function

    def call(self, x, training=False):
        return self.function(x)

    def compute_output_shape(self, shape):
        return shape


def around(layer, shape=(3,)):
    # A seed of its own, since some random layers draw theirs from the global one.
    last = dense(1, kernel_initializer=keras.initializers.GlorotUniform(1))
    return sequential(shape, dense(32, "relu", "hidden"), layer, layers.Flatten, last)


def calling(function):
    return around(lambda: Calling(function))


def dropout(rate=0.5):
    return around(lambda: layers.Dropout(rate, name="drop"))


RANDOM = {
    "Dropout": lambda: layers.Dropout(0.3, name="drop"),
    "SpatialDropout1D": lambda: layers.SpatialDropout1D(0.3, name="drop"),
    "GaussianDropout": lambda: layers.GaussianDropout(0.3, name="drop"),
    "GaussianNoise": lambda: layers.GaussianNoise(0.3, name="drop"),
    "AlphaDropout": lambda: layers.AlphaDropout(0.3, name="drop"),
    "tf.nn.dropout": lambda: Calling(lambda x: tf.nn.dropout(x, 0.3)),
    "drop path": lambda: Calling(
        lambda x: x / 0.7 * tf.floor(0.7 + tf.random.uniform((tf.shape(x)[0], 1, 1)))
    ),
}


@pytest.mark.parametrize("name", RANDOM)
def test_a_random_layer_is_read_from_its_output(tmp_path, name):
    batches = regression(4, (2, 3))
    run = record(tmp_path, around(RANDOM[name], (2, 3)), batches, loss=by_layer("drop"))
    verdict = interop.check(run, around(RANDOM[name], (2, 3)))
    assert_equivalent(verdict)
    assert "layer" in verdict.checked_stages
    assert verdict.resolution["gradient"] < 1e-3


def test_a_short_last_batch(tmp_path):
    batches = [*regression(2), *regression(1, rows=5)]
    run = record(tmp_path, dropout(), batches, loss=by_layer("drop"))
    assert_equivalent(interop.check(run, dropout()))


@pytest.mark.parametrize(("seed", "expected"), [(7, "equivalent"), (None, "diverged")])
def test_two_layers_may_draw_alike_only_if_the_references_do(tmp_path, seed, expected):
    def model(seed):
        def drop(name):
            return lambda: layers.Dropout(0.5, seed=seed, name=name)

        hidden = dense(64, name="first"), drop("one"), dense(64, name="second"), drop("two")
        return sequential((3,), *hidden, dense(1))

    run = record(tmp_path, model(7), regression(4, (3,)), loss=by_layer("one", "two"))
    assert interop.check(run, model(seed), any_start=True).outcome == expected


@pytest.mark.parametrize("name", ["Dropout", "GaussianDropout", "tf.nn.dropout", "drop path"])
def test_dropout_can_be_turned_off(tmp_path, name):
    run = record(tmp_path, around(lambda: Calling(tf.identity), (2, 3)), regression(4, (2, 3)))
    verdict = interop.check(run, around(RANDOM[name], (2, 3)), without_dropout=True)
    assert_equivalent(verdict)
    assert "dropout, which was turned off" in verdict.not_checked


def test_without_a_record_the_message_gives_both_ways_on(tmp_path):
    def inflated(model, x, y):
        return 1.3 * model.compute_loss(x, y, model(x))

    run = record(tmp_path, calling(tf.identity), regression(), loss=inflated)
    model = calling(lambda x: tf.nn.dropout(x, 0.5))
    with pytest.raises(
        interop.TfmirrorError, match=r"'drop'.*RandomUniform.*layers=.*without_dropout"
    ):
        interop.check(run, model)
    assert found(interop.check(run, model, without_dropout=True))[1::2] == ("loss", "loss-scaled")


def kept(rate, seed=None):
    return lambda x: (
        x * tf.cast(tf.random.stateless_uniform(x.shape, seed or _seed()) >= rate, "float32")
    )


def _seed():
    return np.random.randint(1 << 30, size=2)


@pytest.mark.parametrize(
    ("port", "says"),
    [
        (lambda x: tf.nn.dropout(x, 0.45), "for a rate of 0.45"),
        (kept(0.5), "does not rescale"),
        (lambda x: 2 * kept(0.2)(x), "% of the values in drop, the reference 50.0%"),
        (lambda x: 2 * kept(0.5, [1, 2])(x), "the same numbers"),
        (tf.identity, "the port drops 0.0%"),
    ],
    ids=["another rate", "no rescaling", "another rate, the same scale", "one mask", "none"],
)
def test_a_wrong_dropout_is_named(tmp_path, port, says):
    run = record(tmp_path, calling(port), regression(rows=64), loss=by_layer("drop"))
    verdict = interop.check(run, dropout())
    assert found(verdict)[1:] == ("layer", "drop", "dropout-differs")
    assert says in verdict.finding.cause.summary


def test_a_rate_far_from_the_references_is_found(tmp_path):
    def model(rate):
        drop = layers.Dropout(rate, name="drop")
        return sequential((3,), dense(32, name="hidden"), lambda: drop, dense(1))

    run = record(tmp_path, model(0.5), regression(2), loss=by_layer("drop"))
    assert found(interop.check(run, model(0.3))) == (0, "layer", "drop", "dropout-differs")


def test_layers_are_matched_by_value_and_strangers_are_reported(tmp_path):
    def renamed(model, x, y):
        loss, outputs = by_layer("hidden", "drop")(model, x, y)
        return loss, {"net.0": outputs["hidden"], "net.1": outputs["drop"], "extra": x * 7}

    verdict = interop.check(record(tmp_path, dropout(), regression(), loss=renamed), dropout())
    assert_equivalent(verdict)
    assert "recorded layers that match none of the model's: 'extra'" in verdict.not_checked


def test_a_wrong_recorded_layer_is_located(tmp_path):
    port = sequential((3,), dense(5, "tanh", "hidden"), dense(1))
    run = record(tmp_path, port, regression(), loss=by_layer("hidden", "out"))
    verdict = interop.check(run, sequential((3,), dense(5, "relu", "hidden"), dense(1)))
    assert found(verdict) == (0, "layer", "hidden", "activation-differs")


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: tf.gather(x, tf.random.shuffle(tf.range(32)), axis=1), "'drop'.*RandomShuffle"),
        (
            lambda x: (
                x
                * tf.reshape(
                    tf.numpy_function(lambda: np.float32(np.random.rand()), [], "float32"), []
                )
            ),
            "'drop' is random.*two evaluations",
        ),
    ],
    ids=["an operation", "a callback"],
)
def test_randomness_that_cannot_be_fed_is_named(tmp_path, function, message):
    run = record(tmp_path, calling(tf.identity), regression(2))
    with pytest.raises(interop.TfmirrorError, match=message):
        interop.check(run, calling(function), without_dropout=True)


def test_a_fault_before_a_dropout_is_not_blamed_on_it(tmp_path):
    port = dropout()
    port.get_layer("hidden").activation = keras.activations.leaky_relu
    run = record(tmp_path, port, regression(rows=64), loss=by_layer("drop"))
    assert found(interop.check(run, dropout())) == (0, "layer", "hidden", "activation-differs")


def test_a_saturated_derivative_may_come_from_the_recorded_output(tmp_path):
    def build():
        return sequential((3,), dense(8, "tanh", "hidden"), dense(1))

    batches = [(4 * x, y) for x, y in regression(rows=2)]
    run = record(tmp_path, build(), batches, loss=by_layer("hidden"))
    assert_equivalent(interop.check(run, build()))
