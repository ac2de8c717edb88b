"""Trains a Keras model in a plain loop, with switches for a port's faults, and records it."""

import numpy as np

import interop
from interop.frontends.keras_file import import_keras, named_weights
from interop.system.quiet_tensorflow import import_tensorflow

keras, tf = import_keras(), import_tensorflow()
layers = keras.layers


def sequential(shape, *body, loss="mse", optimizer="sgd", dtype="float32"):
    """`body` makes the layers, so that the seed is set first."""
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input(shape, dtype=dtype), *(make() for make in body)])
    model.compile(optimizer=optimizer, loss=loss)
    return model


def dense(units, activation=None, name="out", **options):
    return lambda: layers.Dense(units, activation, name=name, **options)


def small(**options):
    return sequential((3,), dense(5, "tanh", "hidden"), dense(1), **options)


def normal(*shape, seed=0):
    return np.random.RandomState(seed).standard_normal(shape).astype(np.float32)


def regression(steps=6, shape=(3,), rows=16):
    xs = [normal(rows, *shape, seed=step) for step in range(steps)]
    return [(x, x.reshape(rows, -1)[:, :1] / 2) for x in xs]


def record(
    folder,
    model,
    batches,
    *,
    loss=None,
    optimizer=None,
    change=lambda step, gradients: gradients,
    gradients=True,
    skip=(),
    final=lambda weights: weights,
    **options,
):
    """`loss(model, *batch)` may return the layers to record too. `skip` lists steps not applied."""
    named, optimizer = named_weights(model), optimizer or model.optimizer
    trained = {name: it for name, it in named.items() if it.trainable}

    def compiled(model, x, y, weights=None):
        return model.compute_loss(x, y, model(x, training=True), weights)

    def weights():
        return {name: it.numpy() for name, it in named.items()}

    with interop.Recorder(folder, **options) as recorder:
        for step, batch in enumerate(batches):
            before = weights()
            tensors = tf.nest.map_structure(lambda it: it if it is None else tf.constant(it), batch)
            with tf.GradientTape() as tape:
                value = (loss or compiled)(model, *tensors)
                value, outputs = value if isinstance(value, tuple) else (value, None)
            slopes = change(step, tape.gradient(value, trained))
            recorder.step(
                *batch[:2],
                before,
                tf.reduce_mean(value),
                slopes if gradients else None,
                sample_weights=batch[2] if len(batch) > 2 else None,
                layers=outputs,
            )
            if step not in skip:
                optimizer.apply_gradients(zip(slopes.values(), trained.values(), strict=True))
        recorder.finish(final(weights()))
    return folder


def by_layer(*names):
    """A loss for a Sequential model that also gives these layers' outputs."""

    def loss(model, x, y):
        outputs, flow = {}, x
        for layer in model.layers:
            outputs[layer.name] = flow = layer(flow, training=True)
        return model.compute_loss(x, y, flow), {name: outputs[name] for name in names}

    return loss


def each(function):
    return lambda step, gradients: {name: function(it) for name, it in gradients.items()}


def found(verdict):
    """The step, stage, tensor and cause of a divergence, or else the outcome and why."""
    report = verdict.to_dict()
    if report["verdict"] != "diverged":
        return report["verdict"], report["summary"]
    return *report["first_divergence"].values(), report["cause"]["id"]


def assert_equivalent(verdict):
    assert verdict.outcome == "equivalent", str(verdict)
    assert {"gradient", "update"} & verdict.resolution.keys()
