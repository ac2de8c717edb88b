"""A Keras 2 model trains as Keras 2 trains it, with either generation of its optimizers."""

import pytest

import interop
from interop.frontends.keras_file import named_weights
from tests.keras2.support import (
    FORMATS,
    IMAGES,
    TOKENS,
    convnet,
    keras2,
    layers,
    model_of,
    saved,
    text_model,
    tf,
    trained,
)
from tests.models.training import assert_equivalent, found, normal

newer, legacy = keras2.optimizers, keras2.optimizers.legacy
X, Y = normal(6, 3), normal(6, 3, seed=1)


def small(optimizer, **settings):
    def body(x):
        return layers.Dense(3, name="out")(layers.Dense(4, "tanh", name="hidden", **settings)(x))

    return compiled(model_of(body, X), optimizer)


def lookup(optimizer):
    def body(tokens):
        return layers.Dense(3)(layers.Flatten()(layers.Embedding(30, 2, name="embed")(tokens)))

    return compiled(model_of(body, TOKENS), optimizer)


def compiled(model, optimizer, loss="mse"):
    model.compile(optimizer, loss)
    return model


def falling():
    return newer.schedules.ExponentialDecay(0.01, 2, 0.5)


OPTIMIZERS = {
    "legacy SGD": lambda: legacy.SGD(0.1, 0.9, nesterov=True, decay=0.1),
    "legacy Adam": lambda: legacy.Adam(falling(), decay=0.1, clipnorm=0.1),
    "legacy RMSprop": lambda: legacy.RMSprop(0.01, epsilon=1e-3, centered=True),
    "legacy RMSprop with momentum": lambda: legacy.RMSprop(0.01, momentum=0.5, epsilon=1e-3),
    "legacy Nadam": lambda: legacy.Nadam(0.01),
    "legacy Adagrad": lambda: legacy.Adagrad(0.1, decay=0.1),
    "legacy, clipped twice": lambda: legacy.SGD(0.1, clipvalue=0.05, clipnorm=0.1),
    "SGD": lambda: newer.SGD(falling(), 0.9),
    "AdamW": lambda: newer.AdamW(0.01, 0.1, global_clipnorm=0.1),
    "RMSprop": lambda: newer.RMSprop(0.01, epsilon=1e-3),
    "Adamax": lambda: newer.Adamax(0.01),
}


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize(("make", "x"), [(small, X), (lookup, TOKENS)])
def test_each_optimizer_is_replayed_from_the_file(tmp_path, make, x, optimizer):
    model = make(OPTIMIZERS[optimizer]())
    file = saved(model, tmp_path / "model.h5")
    assert_equivalent(interop.check(trained(tmp_path, model, x, Y), file))


@pytest.mark.parametrize("name", FORMATS)
def test_a_port_that_loses_the_decay_diverges(tmp_path, name):
    model = small(legacy.SGD(0.1, decay=0.01))
    file = saved(model, tmp_path / name)
    assert_equivalent(interop.check(trained(tmp_path, model, X, Y), file))
    verdict = interop.check(trained(tmp_path, small(legacy.SGD(0.1)), X, Y), file)
    assert found(verdict) == (1, "update", "hidden/kernel", "learning-rate-differs")


def test_a_port_with_the_newer_rmsprop_is_told_where_epsilon_goes(tmp_path):
    run = trained(tmp_path, small(newer.RMSprop(0.01)), X, Y)
    assert found(interop.check(run, small(legacy.RMSprop(0.01))))[-1] == "rmsprop-epsilon-form"


@pytest.mark.parametrize(("make", "x"), [(convnet, IMAGES), (text_model, TOKENS)])
def test_real_layers_train_alike(tmp_path, make, x):
    run = trained(tmp_path, compiled(make(), legacy.Adam()), x, Y, steps=2)
    assert_equivalent(interop.check(run, compiled(make(), legacy.Adam())))


def test_the_variance_of_images_is_averaged_with_n_minus_1(tmp_path):
    def make(fused):
        def body(image):
            x = layers.BatchNormalization(momentum=0.5, fused=fused, name="norm")(image)
            return layers.Dense(3)(layers.Flatten()(x))

        return compiled(model_of(body, IMAGES), "sgd")

    verdict = interop.check(trained(tmp_path, make(False), IMAGES, Y), make(True))
    assert found(verdict) == (0, "update", "norm/moving_variance", "norm-variance-differs")
    assert "where the reference divides by n − 1" in str(verdict)


def test_a_missing_regularizer_is_named(tmp_path):
    reference = small("sgd", kernel_regularizer="l2")
    run = trained(tmp_path, small("sgd"), X, Y)
    assert found(interop.check(run, reference))[-1] == "regularizer-missing"


def test_its_own_train_step_is_followed(tmp_path):
    class Own(keras2.Sequential):
        def __init__(self):
            keras2.utils.set_random_seed(0)
            super().__init__([layers.Dense(3, "tanh", input_shape=(3,))])
            self.tracker = keras2.metrics.Mean("loss")

        def train_step(self, data):
            with tf.GradientTape() as tape:
                loss = self.compute_loss(*data, self(data[0], training=True))
            self.optimizer.minimize(loss, self.trainable_variables, tape=tape)
            self.tracker.update_state(loss)
            return {"loss": self.tracker.result()}

    for optimizer in (legacy.Adam, newer.Adam):
        run = trained(tmp_path, compiled(Own(), optimizer()), X, Y)
        assert_equivalent(interop.check(run, compiled(Own(), optimizer())))


def fitted(folder, model, x, steps):
    """By `fit`, whose graph is not always what an eager `train_step` does."""
    named = named_weights(model)
    with interop.Recorder(folder / "port.run", overwrite=True) as recorder:
        for _ in range(steps):
            before = {name: weight.numpy() for name, weight in named.items()}
            recorder.step(
                x, Y, before, model.fit(x, Y, shuffle=False, verbose=0).history["loss"][0]
            )
        recorder.finish(named)
    return folder / "port.run"


@pytest.mark.parametrize(("make", "x"), [(small, X), (lookup, TOKENS)])
def test_nadam_is_that_of_fit(tmp_path, make, x):
    model = make(newer.Nadam(0.01))
    file = saved(model, tmp_path / "model.keras")
    assert_equivalent(interop.check(fitted(tmp_path, model, x, steps=9), file))


def test_an_eager_nadam_is_named_and_can_be_asked_for(tmp_path):
    run = trained(tmp_path, small(newer.Nadam(0.01)), X, Y)
    verdict = interop.check(run, small(newer.Nadam(0.01)))
    assert found(verdict) == (0, "update", "hidden/bias", "optimizer-differs")
    assert "run_functions_eagerly" in verdict.finding.cause.summary
    tf.config.run_functions_eagerly(True)
    try:
        assert_equivalent(interop.check(run, small(newer.Nadam(0.01))))
    finally:
        tf.config.run_functions_eagerly(False)


def test_adam_for_adamw_at_a_fine_tuning_rate(tmp_path):
    def wide(optimizer):
        def body(x):
            return layers.Dense(3, name="out")(layers.Dense(32, name="hidden")(x))

        return compiled(model_of(body, X), optimizer)

    reference = wide(newer.AdamW(2e-5))
    assert_equivalent(interop.check(trained(tmp_path, wide(newer.AdamW(2e-5)), X, Y), reference))
    verdict = interop.check(trained(tmp_path, wide(newer.Adam(2e-5)), X, Y), reference)
    assert found(verdict)[-1] == "weight-decay-differs"
