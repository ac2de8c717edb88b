"""Small Keras models, recorded as their own ports."""

import keras
import numpy as np
from keras import layers

import interop
from benchmarks.models.inference import like_trained

IMAGES = np.random.default_rng(0).random((4, 8, 8, 3), "float32")


def convnet(**changes):
    """A residual block between a stem and a head. `changes` are other settings, by layer."""

    def layer(kind, name, *arguments, **settings):
        return kind(*arguments, **settings | changes.get(name, {}), name=name)

    keras.utils.set_random_seed(0)
    image = keras.Input(IMAGES.shape[1:])
    x = layer(layers.Conv2D, "stem", 4, 3, padding="same")(image)
    x = layer(layers.BatchNormalization, "stem_bn")(x)
    skip = layer(layers.Activation, "stem_relu", activation="relu")(x)
    x = layer(layers.Conv2D, "inner", 4, 3, padding="same", activation="tanh")(skip)
    x = layer(layers.BatchNormalization, "inner_bn")(x)
    x = layer(layers.Flatten, "flatten")(layer(layers.Add, "add")([x, skip]))
    x = layer(layers.Dense, "hidden", 8, activation="relu")(x)
    model = keras.Model(image, layer(layers.Dense, "logits", 5)(x))
    if changes:
        model.set_weights(convnet().get_weights())
        return model
    return like_trained(model, IMAGES)[0]


def outputs_of(model, x=IMAGES, spoil=None):
    """Each layer's output, in order. `spoil` maps a layer's name to what is done to its output."""
    found = {}

    def hook(layer, call):
        def hooked(*args, **kwargs):
            y = call(*args, **kwargs)
            if layer.name in (spoil or {}):
                y = keras.ops.convert_to_tensor(spoil[layer.name](np.array(y)), "float32")
            found[layer.name] = np.array(y)
            return y

        return hooked

    for layer in model.layers:
        vars(layer)["call"] = hook(layer, layer.call)
    model(x)
    for layer in model.layers:
        del vars(layer)["call"]
    return found


def record(folder, found, only=None, *, x=IMAGES, outputs=None, weights=None, **options):
    """The layers get names of the port's own."""
    kept = {
        f"op{n}": it for n, (name, it) in enumerate(found.items()) if only is None or name in only
    }
    outputs = [*found.values()][-1] if outputs is None else outputs
    with interop.Recorder(folder / "port.run", overwrite=True, **options) as recorder:
        recorder.predict(x, outputs, layers=kept, weights=weights)
    return folder / "port.run"


def wrong(verdict):
    return [(it["layer"], it["cause"]["id"]) for it in verdict.to_dict()["wrong_layers"]]


def first(verdict):
    found = verdict.to_dict()
    return (*list(found["first_divergence"].values())[1:], found["cause"]["id"])


def noisy(y):
    return y + np.random.default_rng(1).normal(0, 0.3, y.shape)
