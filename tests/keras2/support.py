"""Small Keras 2 models, the ways to save them, and runs of them as their own ports."""

import warnings

import numpy as np
import pytest

import interop
from interop.frontends.keras_file import named_weights
from tests.models.training import normal, tf

keras2 = pytest.importorskip("tf_keras")
layers = keras2.layers

FORMATS = ("model.h5", "model.keras", "saved")
IMAGES = normal(6, 6, 6, 2)
TOKENS = np.random.default_rng(0).integers(1, 9, (6, 5)) * (np.arange(5) < [[5], [3]] * 3)


def model_of(body, x):
    """`body` leads from the input to the outputs. No weight is left at zero or one."""
    keras2.utils.set_random_seed(0)
    inputs = keras2.Input(x.shape[1:], dtype="int32" if x.dtype.kind == "i" else "float32")
    model = keras2.Model(inputs, body(inputs))
    random = np.random.default_rng(0)
    model.set_weights([it + random.uniform(0, 0.2, it.shape) for it in model.get_weights()])
    return model


def convnet(epsilon=1e-3, activation="hard_sigmoid", slope=0.3, padding="same"):
    def body(image):
        x = layers.Conv2D(4, 3, padding="same", name="stem")(image)
        x = layers.BatchNormalization(epsilon=epsilon, name="norm")(x)
        skip = layers.LeakyReLU(slope, name="leaky")(x)
        x = layers.DepthwiseConv2D(3, padding=padding, activation=activation, name="depth")(skip)
        x = layers.Flatten(name="flat")((x + skip)[:, 1:] * 0.5)
        return layers.Dense(3, name="out")(x)

    return model_of(body, IMAGES)


def text_model(gates="sigmoid", epsilon=1e-3):
    def body(tokens):
        x = layers.Embedding(9, 4, mask_zero=True, name="embed")(tokens)
        x = layers.LSTM(4, recurrent_activation=gates, return_sequences=True, name="lstm")(x)
        x = layers.Add(name="add")([x, layers.MultiHeadAttention(2, 3, name="attend")(x, x)])
        x = layers.LayerNormalization(epsilon=epsilon, name="norm")(x)
        x = layers.GlobalAveragePooling1D(name="pool")(x)
        return layers.Dense(3, name="out")(x)

    return model_of(body, TOKENS)


def saved(model, path, **options):
    with warnings.catch_warnings(action="ignore"):  # That HDF5 is a legacy format.
        model.save(path, **options)
    return path


def predicted(folder, model, x, *, with_layers=True):
    """The layers get names of the port's own."""
    outputs = [layer.output for layer in model.layers[1:]] if with_layers else []
    found = (
        tf.nest.flatten(keras2.Model(model.inputs, outputs)(x, training=False)) if outputs else []
    )
    with interop.Recorder(folder / "port.run", overwrite=True) as recorder:
        records = {f"op{n}": it for n, it in enumerate(found)}
        recorder.predict(x, model(x, training=False), layers=records)
    return folder / "port.run"


def trained(folder, model, x, y, steps=4):
    """By Keras 2's own `train_step`, with the gradients that a tape gives just before it."""
    named = named_weights(model)
    trainable = {name: it for name, it in named.items() if it.trainable}
    with interop.Recorder(folder / "port.run", overwrite=True) as recorder:
        for step in range(steps):
            rows = np.roll(np.arange(len(x)), step)[1:]
            batch = tf.constant(x[rows]), tf.constant(y[rows])
            before = {name: it.numpy() for name, it in named.items()}
            with tf.GradientTape() as tape:
                loss = model.compute_loss(*batch, model(batch[0], training=True))
            recorder.step(*batch, before, loss, tape.gradient(loss, trainable))
            for name, values in before.items():  # The pass has moved the averages.
                named[name].assign(values)
            model.train_step(batch)
        recorder.finish(named)
    return folder / "port.run"
