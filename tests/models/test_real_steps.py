"""Models, losses and optimizers as people write them. Keras's own training must agree."""

import numpy as np
import pytest

import interop
from tests.models.training import (
    assert_equivalent,
    by_layer,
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


def assert_right_and_a_thousandth_more_is_not(tmp_path, build, batches, **options):
    assert_equivalent(interop.check(record(tmp_path / "a", build(), batches, **options), build()))
    wrong = record(tmp_path / "b", build(), batches, change=each(lambda it: it * 1.001), **options)
    assert found(interop.check(wrong, build()))[:2] == (0, "gradient")


class Hard(layers.Layer):
    def call(self, x):
        return tf.cast(x, tf.float32) * tf.constant(0.3, tf.float32) + np.float32(0.1)


class Branching(layers.Layer):
    def call(self, x):
        return tf.cond(tf.reduce_sum(x) > 0, lambda: 2 * x, lambda: tf.sin(x))

    def compute_output_shape(self, shape):
        return shape


def conv(*size, **options):
    return lambda: getattr(layers, f"Conv{len(size)}D")(4, size, **options)


BODIES = {
    "Lambda and float32 constants": ((3,), dense(4, name="a"), lambda: layers.Lambda(tf.sin), Hard),
    "a branch": ((3,), dense(4, name="a"), Branching),
    "no float64 kernel": ((4, 4, 4, 1), conv(1, 1, 1), layers.MaxPooling3D),
    "resizing": ((4, 4, 2), conv(1, 1), lambda: layers.UpSampling2D(interpolation="bilinear")),
    "dilation and groups": ((8, 8, 2), conv(3, 3, dilation_rate=2), conv(1, 1, groups=2)),
    "transposed": ((3, 3, 2), conv(1, 1), lambda: layers.Conv2DTranspose(2, 3, 2)),
    "group normalization": ((5, 2), conv(2), lambda: layers.GroupNormalization(2)),
    "a maximum over time": ((5, 2), conv(2, activation="selu"), layers.GlobalMaxPooling1D),
    "ReLU in a loop": ((4, 2), lambda: layers.SimpleRNN(4, "relu")),
    "each time step": ((4, 2), lambda: layers.TimeDistributed(layers.Dense(3, "gelu"))),
    "a spectrum": (
        (3,),
        dense(8, name="a"),
        lambda: layers.Lambda(lambda x: abs(tf.signal.rfft(x))),
    ),
}


@pytest.mark.parametrize("name", BODIES)
def test_a_model_is_taken_as_it_runs(tmp_path, name):
    shape, *body = BODIES[name]

    def build():
        return sequential(shape, *body, layers.Flatten, dense(1))

    assert_right_and_a_thousandth_more_is_not(tmp_path, build, regression(3, shape))


def test_a_lookup_table_and_batches_of_any_length(tmp_path):
    def build():
        return sequential(
            (None,),
            lambda: layers.IntegerLookup(vocabulary=[10, 20, 30]),
            lambda: layers.Embedding(4, 3),
            layers.GlobalAveragePooling1D,
            dense(1),
            dtype="int64",
        )

    random = np.random.RandomState(0)
    words = [10 * random.randint(5, size=size) for size in [(8, 4), (8, 6), (5, 3), (8, 7)]]
    batches = [(it, it[:, :1].astype("f4") / 40) for it in words]
    assert_equivalent(interop.check(record(tmp_path, build(), batches), build()))


def test_a_row_that_is_masked_whole_is_uniform_as_in_float32(tmp_path):
    def attend(x):
        return x * tf.nn.softmax(x - 1e9 * tf.constant([[0.0, 0, 1], [1, 1, 1]]))

    def build():
        return sequential(
            (2, 3), dense(3, name="a"), lambda: layers.Lambda(attend), layers.Flatten, dense(1)
        )

    assert_right_and_a_thousandth_more_is_not(tmp_path, build, regression(3, (2, 3)))


class TwoHeads(keras.Model):
    def __init__(self):
        super().__init__()
        keras.utils.set_random_seed(0)
        self.shared = layers.Dense(4, "tanh", name="shared")
        self.heads = [layers.Dense(1, name="value"), layers.Dense(3, name="kind")]
        self([normal(1, 3), normal(1, 3)])
        entropy = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        self.compile("adam", ["mse", entropy], loss_weights=[1.0, 0.3])

    def call(self, inputs):
        left, right = inputs
        features = self.shared(left) - self.shared(right)
        self.add_loss(0.1 * tf.reduce_mean(features**2))
        return [head(features) for head in self.heads]


def pairs(steps=4):
    return [([x, x[::-1].copy()], [y, x.argmax(1)]) for x, y in regression(steps)]


def test_a_subclassed_model_with_two_inputs_and_two_outputs(tmp_path):
    assert_right_and_a_thousandth_more_is_not(tmp_path, TwoHeads, pairs())
    x, y = ([np.concatenate(it) for it in zip(*part)] for part in zip(*pairs()))  # noqa: B905
    assert "data" in interop.check(tmp_path / "a", TwoHeads(), data=(x, y)).checked_stages
    np.savez(tmp_path / "data.npz", **{"x/0": x[1], "x/1": x[0], "y/0": y[0], "y/1": y[1]})
    assert found(interop.check(tmp_path / "a", TwoHeads(), data=tmp_path / "data.npz"))[1] == "data"


@pytest.mark.parametrize("form", [dict, list])
def test_inputs_and_targets_go_by_name_or_by_order(tmp_path, form):
    def build():
        keras.utils.set_random_seed(0)
        b, a = keras.Input((3,), name="b"), keras.Input((3,), name="a")
        mixed = layers.Dense(4, name="mix")(b - 2 * a)
        outputs = [layers.Dense(1, name=name)(mixed) for name in ("z", "y")]
        model = keras.Model([b, a], outputs)
        model.compile("sgd", {"z": "mse", "y": "mae"})
        return model

    def arranged(*arrays, names):
        return list(arrays) if form is list else dict(sorted(zip(names, arrays, strict=True)))

    def loss(model, x, y, weights):
        x, y = (
            [it[n] for n in names] if form is dict else it for it, names in ((x, "ba"), (y, "zy"))
        )
        return model.compute_loss(x, y, model(x), [weights["z" if form is dict else 0], None])

    batches = [
        (
            arranged(x, x**2, names="ba"),
            arranged(y, -y, names="zy"),
            {"z": abs(x[:, 0])} if form is dict else [abs(x[:, 0]), None],
        )
        for x, y in regression(3)
    ]
    assert_equivalent(interop.check(record(tmp_path, build(), batches, loss=loss), build()))


def test_sample_weights_are_applied_and_checked_against_the_data(tmp_path):
    batches = [(x, y, 1 + (y[:, 0] > 0).astype("f4")) for x, y in regression()]
    data = tuple(map(np.concatenate, zip(*batches, strict=True)))
    assert_equivalent(interop.check(record(tmp_path / "a", small(), batches), small(), data=data))
    assert interop.check(tmp_path / "a", small(), data=data[:2]).outcome == "inconclusive"
    ignoring = record(
        tmp_path / "b",
        small(),
        batches,
        loss=lambda model, x, y, _: model.compute_loss(x, y, model(x)),
    )
    assert found(interop.check(ignoring, small())) == (0, "loss", None, "loss-differs")
    unweighted = record(tmp_path / "c", small(), regression())
    assert found(interop.check(unweighted, small(), data=data))[:3] == (0, "data", "targets")


def test_a_loss_that_is_not_reduced(tmp_path):
    def build():
        return small(loss=keras.losses.MeanSquaredError(reduction=None))

    assert_right_and_a_thousandth_more_is_not(tmp_path, build, regression())


@pytest.mark.parametrize("ignored", [-100, 0, 255])
def test_an_ignored_class(tmp_path, ignored):
    def build():
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True, ignore_class=ignored)
        return sequential((4, 3), dense(3), loss=loss)

    batches = [
        (x, np.where(x[..., 0] > 0.5, ignored, x.argmax(2))) for x, _ in regression(3, (4, 3))
    ]
    assert_right_and_a_thousandth_more_is_not(tmp_path, build, batches)


class Linear(tf.Module):
    def __init__(self):
        self.w, self.b = tf.Variable(normal(3, 1)), tf.Variable(tf.zeros(1))

    @tf.function
    def __call__(self, x):
        if tf.reduce_sum(x) > 0:  # This needs AutoGraph.
            x = 2 * x
        return x @ self.w + self.b


@pytest.mark.parametrize(
    "optimizer", [keras.optimizers.Adam, tf.compat.v1.train.AdamOptimizer], ids=["Keras", "TF 1"]
)
def test_a_module_with_a_loop_of_its_own_and_no_targets(tmp_path, optimizer):
    def loss(model, x, y):
        return tf.reduce_mean((model(x) - x[:, :1]) ** 2)

    batches = [(x, None) for x, _ in regression()]
    run = record(tmp_path, Linear(), batches, loss=loss, optimizer=optimizer(0.01))
    assert_equivalent(interop.check(run, Linear(), loss, optimizer(0.01)))
    assert found(interop.check(run, Linear(), loss, optimizer(0.011)))[:2] == (0, "update")


class WarmUp(keras.optimizers.schedules.LearningRateSchedule):
    """It has no config."""

    def __call__(self, step):
        return 0.01 * tf.minimum(tf.cast(step + 1, "float32") / 4, 1)


KINDS = [
    it
    for it in vars(keras.optimizers).values()
    if isinstance(it, type) and issubclass(it, keras.Optimizer) and it is not keras.Optimizer
]
OPTIMIZERS = {
    it.__name__: it for it in KINDS if it.__name__ not in ("LossScaleOptimizer", "MultiOptimizer")
} | {
    "accumulation": lambda rate: keras.optimizers.Adam(rate, gradient_accumulation_steps=2),
    "averaging": lambda rate: keras.optimizers.SGD(rate, use_ema=True, ema_overwrite_frequency=2),
}


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_every_keras_optimizer(tmp_path, name):
    rate = 1.0 if name == "Adadelta" else 0.01
    run = record(tmp_path, small(optimizer=OPTIMIZERS[name](rate)), regression(12))
    assert_equivalent(interop.check(run, small(optimizer=OPTIMIZERS[name](rate))))
    verdict = interop.check(run, small(optimizer=OPTIMIZERS[name](1.01 * rate)))
    assert found(verdict)[1] == "update"
    assert found(verdict)[3] in ("learning-rate-differs", "unknown")


@pytest.mark.parametrize("kind", [keras.optimizers.Adam, keras.optimizers.Nadam])
@pytest.mark.parametrize("rate", [WarmUp(), lambda: 0.003], ids=["schedule", "callable"])
def test_a_rate_of_the_users_own(tmp_path, kind, rate):
    run = record(tmp_path / "a", small(optimizer=kind(rate)), regression())
    assert_equivalent(interop.check(run, small(optimizer=kind(rate))))
    run = record(tmp_path / "b", small(optimizer=kind(0.01)), regression())
    assert found(interop.check(run, small(optimizer=kind(rate))))[3] == "learning-rate-differs"


def test_a_constraint_is_part_of_the_update(tmp_path):
    def build(constraint):
        return sequential((3,), dense(1, kernel_constraint=constraint))

    run = record(tmp_path, build("non_neg"), regression())
    assert_equivalent(interop.check(run, build("non_neg")))
    assert found(interop.check(run, build(None)))[:3] == (0, "update", "out/kernel")


class Twice(keras.Sequential):
    def train_step(self, data):
        super().train_step(data)
        return super().train_step(data)


class Clipping(keras.Sequential):
    def train_step(self, data):
        logs = super().train_step(data)
        self.weights[0].assign(tf.clip_by_value(self.weights[0], -0.1, 0.1))
        return logs


class Afterwards(keras.Sequential):
    def train_step(self, data):
        super().train_step(data)
        return {"loss": self.compute_loss(*data, self(data[0]))}


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (Twice, "Twice.train_step must call one optimizer once"),
        (Clipping, "Clipping.train_step assigns to .*hidden/kernel"),
        (Afterwards, "Afterwards.train_step reads the weights after its update"),
    ],
)
def test_a_train_step_that_cannot_be_followed_is_refused_by_name(tmp_path, kind, message):
    model = kind([keras.Input((3,)), *small().layers])
    model.compile("sgd", "mse")
    with pytest.raises(interop.TfmirrorError, match=message):
        interop.check(record(tmp_path, small(), regression(2)), model)


def test_state_that_a_run_cannot_hold_and_half_precision_are_refused_by_name(tmp_path):
    def recurrent(**options):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input((2, 3), 16), layers.GRU(1, name="memory", **options)])
        model.compile("sgd", "mse")
        return model

    run = record(tmp_path, recurrent(), regression(2, (2, 3)))
    with pytest.raises(
        interop.TfmirrorError, match=r"carries .*memory.* over from the step before"
    ):
        interop.check(run, recurrent(stateful=True))
    with pytest.raises(interop.TfmirrorError, match=r"'memory'.*float16"):
        interop.check(run, recurrent(dtype="float16"))


def test_an_activation_is_named_in_a_module_without_layers(tmp_path):
    def trained(activation):
        model = tf.Module()
        model.a, model.b = tf.Variable(normal(3, 4)), tf.Variable(normal(4, 1))

        def loss(model, x, y):
            return tf.reduce_mean((activation(x @ model.a) @ model.b - y) ** 2)

        return {"model": model, "loss": loss, "optimizer": keras.optimizers.SGD()}

    run = record(tmp_path, batches=regression(), **trained(tf.tanh))
    cause = interop.check(run, **trained(tf.nn.relu)).finding.cause
    assert cause.summary == "the port has tanh in Relu, where the reference has relu"


@pytest.mark.parametrize(("factor", "expected"), [(1, "equivalent"), (1.00002, "diverged")])
def test_a_layer_that_reads_pixels_of_a_few_bits(tmp_path, factor, expected):
    def build():
        return sequential((64,), dense(64, "relu", "hidden"), dense(1))

    def loss(model, x, y):
        hidden = model.layers[0](x) * factor
        return model.compute_loss(x, y, model.layers[1](hidden)), {"hidden": hidden}

    pixels = np.random.default_rng(0).integers(17, size=(12, 64, 64)).astype("f4") / 16
    run = record(tmp_path, build(), [(x, x[:, :1]) for x in pixels], loss=loss)
    assert interop.check(run, build()).outcome == expected


@pytest.mark.parametrize(("factor", "expected"), [(1, "equivalent"), (1.001, "diverged")])
@pytest.mark.parametrize("activation", ["sigmoid", "softmax"])
def test_the_activation_that_a_cross_entropy_bypasses(tmp_path, activation, factor, expected):
    def build():
        name = "binary_crossentropy" if activation == "sigmoid" else "categorical_crossentropy"
        return sequential((3,), dense(5, "tanh", "hidden"), dense(2, activation), loss=name)

    def loss(model, x, y):
        value, outputs = by_layer("out")(model, x, y)
        return value, {"out": outputs["out"] * factor}

    batches = [(x, np.eye(2, dtype="f4")[(y[:, 0] > 0) * 1]) for x, y in regression()]
    assert interop.check(record(tmp_path, build(), batches, loss=loss), build()).outcome == expected


@pytest.mark.parametrize(
    ("momentum", "expected"), [(0.9, "equivalent"), (0.901, "diverged"), (None, "inconclusive")]
)
def test_the_average_that_fit_ends_with(tmp_path, momentum, expected):
    def build(momentum):
        averaging = {"use_ema": True, "ema_momentum": momentum} if momentum else {}
        return small(optimizer=keras.optimizers.SGD(0.1, **averaging))

    port = build(momentum)

    def final(weights):
        port.optimizer.finalize_variable_values(port.weights)
        return dict(zip(weights, port.get_weights(), strict=True))

    run = record(tmp_path, port, regression(), final=final)
    assert interop.check(run, build(0.9)).outcome == expected


def test_a_port_without_label_smoothing_has_another_loss(tmp_path):
    def build(smoothing):
        loss = keras.losses.CategoricalCrossentropy(label_smoothing=smoothing)
        return sequential((3,), dense(5, "tanh", "hidden"), dense(2, "softmax"), loss=loss)

    batches = [(x, np.eye(2, dtype="f4")[(y[:, 0] > 0) * 1]) for x, y in regression()]
    verdict = interop.check(record(tmp_path, build(0.0), batches), build(0.1))
    assert found(verdict) == (0, "loss", None, "loss-differs")


def test_an_upsampling_whose_gradient_has_ten_axes(tmp_path):
    def build():
        body = lambda: layers.Conv2D(2, 3, name="conv"), layers.UpSampling2D, layers.Flatten
        return sequential((6, 6, 2), *body, dense(1))

    assert_right_and_a_thousandth_more_is_not(tmp_path, build, regression(3, (6, 6, 2)))
