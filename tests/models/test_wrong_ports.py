"""Faults that hide behind a wide bound, a lost mask, or the end of the record."""

from functools import partial

import numpy as np
import pytest

import interop
from tests.models.training import (
    assert_equivalent,
    dense,
    each,
    found,
    keras,
    layers,
    normal,
    record,
    regression,
    sequential,
    small,
    tf,
)


def test_small_columns_beside_a_huge_one_have_their_own_bounds(tmp_path):
    def model():
        return sequential((3,), dense(1), optimizer=keras.optimizers.Adam(1e-3))

    def flipped(step, gradients):
        return gradients | {"out/kernel": gradients["out/kernel"] * [[1.0], [-1.0], [-1.0]]}

    batches = [(x + np.float32([3e5, 0, 0]), y) for x, y in regression()]
    assert_equivalent(interop.check(record(tmp_path / "a", model(), batches), model()))
    verdict = interop.check(record(tmp_path / "b", model(), batches, change=flipped), model())
    assert found(verdict)[:3] == (0, "gradient", "out/kernel")
    assert verdict.finding.divergence.mismatch.count == 2


def test_one_element_a_percent_off_is_caught(tmp_path):
    def nudged(step, gradients):
        factor = np.ones((3, 5), "f4")
        factor.flat[np.abs(gradients["hidden/kernel"]).argmin()] = 1.01
        return gradients | {"hidden/kernel": gradients["hidden/kernel"] * factor}

    verdict = interop.check(record(tmp_path, small(), regression(), change=nudged), small())
    assert found(verdict) == (0, "gradient", "hidden/kernel", "unknown")


def tagger(optimizer="sgd", mask_zero=True):
    return sequential(
        (6,),
        lambda: layers.Embedding(9, 4, mask_zero=mask_zero, name="words"),
        dense(3),
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        optimizer=optimizer,
        dtype="int32",
    )


def sentences(steps=5):
    words = np.random.RandomState(0).randint(1, 9, (steps, 8, 6)) * (np.arange(6) < 4)
    return [(it.astype("i4"), it % 3) for it in words]


def test_a_mask_reaches_the_loss(tmp_path):
    assert_equivalent(interop.check(record(tmp_path / "a", tagger(), sentences()), tagger()))
    faster = record(tmp_path / "b", tagger(keras.optimizers.SGD(0.02)), sentences())
    assert found(interop.check(faster, tagger()))[3] == "learning-rate-differs"
    unmasked = record(tmp_path / "c", tagger(mask_zero=False), sentences())
    assert found(interop.check(unmasked, tagger())) == (0, "loss", None, "mask-ignored")


SPARSE = {
    "adam": lambda: keras.optimizers.Adam(0.01),
    "rmsprop": lambda: keras.optimizers.RMSprop(0.01),
    "clipnorm": lambda: keras.optimizers.SGD(0.1, clipnorm=0.05),
    "clipvalue": lambda: keras.optimizers.SGD(0.1, clipvalue=0.005),
    "adagrad": lambda: keras.optimizers.Adagrad(0.1, 1e-4),
}


@pytest.mark.parametrize("name", SPARSE)
def test_keras_own_sparse_update_is_the_reference(tmp_path, name):
    own = record(tmp_path / "a", tagger(SPARSE[name]()), sentences())
    assert_equivalent(interop.check(own, tagger(SPARSE[name]())))
    summed = each(tf.convert_to_tensor)
    other = record(tmp_path / "b", tagger(SPARSE[name]()), sentences(), change=summed)
    verdict = interop.check(other, tagger(SPARSE[name]()))
    assert found(verdict) == (0, "update", "words/embeddings", "sparse-gradient-form")


class Halving(keras.Sequential):
    def train_step(self, data):
        x, y = data
        with tf.GradientTape() as tape:
            loss = self.compute_loss(x, y, self(x, training=True))
        gradients = [it / 2 for it in tape.gradient(loss, self.trainable_weights)]
        self.optimizer.apply_gradients(zip(gradients, self.trainable_weights, strict=True))
        return {"loss": loss}


def test_an_overridden_train_step_is_followed(tmp_path):
    model = Halving([keras.Input((3,)), *small().layers])
    model.compile("sgd", "mse")
    halved = record(tmp_path / "a", small(), regression(), change=each(lambda it: it / 2))
    assert_equivalent(interop.check(halved, model))
    verdict = interop.check(record(tmp_path / "b", small(), regression()), model)
    assert found(verdict)[1::2] == ("gradient", "gradient-scaled")
    assert int(model.optimizer.iterations) == 0


def normalized(momentum):
    return sequential(
        (3,),
        dense(4, name="hidden"),
        lambda: layers.BatchNormalization(momentum=momentum, name="norm"),
        dense(1),
    )


def test_moving_averages_are_checked_as_updates(tmp_path):
    right = record(tmp_path / "a", normalized(0.9), regression())
    assert_equivalent(interop.check(right, normalized(0.9)))
    verdict = interop.check(record(tmp_path / "b", normalized(0.1), regression()), normalized(0.9))
    assert found(verdict) == (0, "update", "norm/moving_mean", "norm-momentum-differs")
    assert "keep 0.1 of their old value, the reference's 0.9" in verdict.finding.cause.summary


@pytest.mark.parametrize(("momentum", "outcome"), [(0.9, "equivalent"), (0.1, "diverged")])
@pytest.mark.parametrize("state", ["after the forward pass", "not at all"])
def test_moving_averages_may_be_recorded_late_or_not_at_all(tmp_path, momentum, outcome, state):
    port = normalized(momentum)
    kept = port.trainable_weights if state == "not at all" else port.weights
    with interop.Recorder(tmp_path) as recorder:
        for x, y in regression():
            with tf.GradientTape() as tape:
                loss = port.compute_loss(x, y, port(x, training=True))
            recorder.step(x, y, {it.path: it for it in kept}, loss)
            port.optimizer.apply(
                tape.gradient(loss, port.trainable_weights), port.trainable_weights
            )
    verdict = interop.check(tmp_path, normalized(0.9))
    if state == "not at all":
        assert verdict.outcome == "equivalent"
        assert "norm/moving_mean and norm/moving_variance" in verdict.not_checked[0]
        assert "moving averages" in verdict.warnings[0]
    else:
        assert verdict.outcome == outcome
        assert outcome == "equivalent" or found(verdict)[3] == "norm-momentum-differs"


def test_final_weights_that_are_not_finite_never_pass(tmp_path):
    def spoilt(weights):
        return {name: it * np.nan for name, it in weights.items()}

    run = record(tmp_path, small(), regression(12), max_steps=4, final=spoilt)
    outcome, why = found(interop.check(run, small()))
    assert (outcome, "final weights are not finite" in why) == ("inconclusive", True)


@pytest.mark.parametrize(("last", "warns"), [(2, True), (3, True), (11, False)])
def test_weights_that_stop_moving_after_the_record_get_a_warning(tmp_path, last, warns):
    skip = range(last + 1, 12)
    verdict = interop.check(
        record(tmp_path, small(), regression(12), max_steps=4, skip=skip), small()
    )
    assert any("did not move in the 8 steps" in it for it in verdict.warnings) == warns


def test_steps_too_small_for_their_weights_are_not_a_pass(tmp_path):
    port = sequential((3,), dense(1, use_bias=False), loss="mae")
    port.set_weights([1e10 * it for it in port.get_weights()])
    run = record(tmp_path, port, regression(), change=each(tf.negative), gradients=False)
    verdict = interop.check(
        run, sequential((3,), dense(1, use_bias=False), loss="mae"), any_start=True
    )
    assert verdict.outcome == "inconclusive"
    assert "the update of out/kernel could not be resolved" in verdict.summary
    assert verdict.summary.partition(";")[2].startswith(" record the gradients")
    assert verdict.to_dict()["resolution"]["update"] > 1


@pytest.mark.parametrize("step", [3, 5])
def test_a_skipped_update_is_named(tmp_path, step):
    run = record(tmp_path, small(optimizer="adam"), regression(), skip=[step])
    assert found(interop.check(run, small(optimizer="adam")))[::3] == (step, "weights-not-updated")


def classifier(**settings):
    return sequential(
        (8,),
        dense(16, "relu", "hidden"),
        dense(4),
        loss=keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        optimizer=keras.optimizers.Adam(**settings),
    )


def classes(steps=40):
    return [(x, x[:, :4].argmax(1)) for x in (normal(32, 8, seed=step) for step in range(steps))]


@pytest.mark.parametrize("gradients", [True, False])
@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"learning_rate": 0.001003}, "learning-rate-differs"),
        ({"epsilon": 1e-8}, "adam-epsilon-differs"),
        ({"epsilon": 1e-6}, "adam-epsilon-differs"),
    ],
    ids=["rate", "smaller ε", "larger ε"],
)
def test_a_slight_fault_in_adam_is_told_from_the_others(tmp_path, settings, cause, gradients):
    run = record(tmp_path, classifier(**settings), classes(), gradients=gradients)
    verdict = interop.check(run, classifier())
    assert found(verdict)[3] == cause
    assert set(verdict.finding.cause.alternatives) <= {"adam-epsilon-form", "gradient-scaled"}


def test_a_softmax_before_a_sparse_loss_on_logits_is_named(tmp_path):
    def squashed(model, x, y):
        return tf.reduce_mean(
            tf.nn.sparse_softmax_cross_entropy_with_logits(y, tf.nn.softmax(model(x)))
        )

    verdict = interop.check(record(tmp_path, classifier(), classes(), loss=squashed), classifier())
    assert found(verdict) == (0, "loss", None, "logits-squashed-twice")


def test_weights_excluded_from_decay_are_not_decayed(tmp_path):
    def model(excluded):
        optimizer = keras.optimizers.AdamW(0.01, weight_decay=0.5)
        optimizer.exclude_from_weight_decay(var_names=excluded)
        return small(optimizer=optimizer)

    run = record(tmp_path, model(["bias"]), regression())
    assert_equivalent(interop.check(run, model(["bias"])))
    assert found(interop.check(run, model([])))[3] == "weight-decay-differs"


def test_another_loss_is_named_where_an_output_nearly_equals_its_target(tmp_path):
    def model(loss):
        table = partial(layers.Embedding, 64, 1)
        body = table, layers.Flatten, lambda: layers.Activation("sigmoid")
        return sequential((1,), *body, loss=loss, dtype="int32")

    ids, port = np.arange(64).reshape(64, 1), model("mse")
    targets = port(ids).numpy() + np.geomspace(1e-6, 1e-1, 64, dtype="f4").reshape(64, 1)
    run = record(tmp_path, port, [(ids, targets)] * 2)
    assert found(interop.check(run, model("binary_crossentropy")))[-1] == "loss-differs"


def test_another_loss_explains_the_gradients_too(tmp_path):
    def model(loss):
        return sequential((3,), dense(1, "sigmoid"), loss=loss)

    run = record(tmp_path, model("mse"), [(x, y > 0) for x, y in regression()])
    cause = interop.check(run, model("binary_crossentropy")).finding.cause
    assert cause.summary.endswith("of the sigmoid outputs, the reference sigmoid cross-entropy")


def test_an_optimizers_fault_is_named_beside_a_slightly_wrong_average(tmp_path):
    def last_mean_off(weights):
        return weights | {"norm/moving_mean": weights["norm/moving_mean"] * np.float32(1.0001)}

    port = keras.optimizers.SGD(0.01, momentum=0.8)
    run = record(tmp_path, normalized(0.9), regression(), optimizer=port, final=last_mean_off)
    verdict = interop.check(run, normalized(0.9), optimizer=keras.optimizers.SGD(0.01, 0.9))
    assert found(verdict) == (1, "update", "hidden/kernel", "momentum-differs")
