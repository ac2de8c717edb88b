"""The zoo's models for inference, with weights like trained ones."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.models import synthetic
from benchmarks.models.framework import keras, layers, layers_of
from benchmarks.models.zoo import MODELS

Made = tuple[Any, Any]
"""A model, and a batch of inputs."""

_ROWS = 4
_NOT_PORTED = ("vae", "recommender", "tf-module")
"""The first is random in inference. The others are Python code, not graphs of layers."""


def like_trained(model: Any, inputs: Any) -> Made:
    """Fresh biases are zero and fresh normalizations do nothing, which would hide faults."""
    rng = np.random.default_rng(0)
    for weight in model.weights:
        if weight.name in ("bias", "beta", "gamma"):
            weight.assign(weight.numpy() + rng.normal(0, 0.2, weight.shape))
        elif weight.name == "embeddings":
            weight.assign(rng.normal(0, 0.5, weight.shape))
    if norms := layers_of(model, layers.BatchNormalization):
        for norm in norms:
            norm.momentum, norm.trainable = 0.0, True
        model(inputs, training=True)
        for norm in norms:
            variance = norm.moving_variance
            variance.assign(variance * rng.uniform(0.7, 1.4, variance.shape))
    return model, inputs


def _of_zoo(name: str) -> Made:
    batch = next(MODELS[name].batches(0, 1)).map(lambda values: values[:_ROWS])
    return like_trained(MODELS[name].build(), batch.inputs)


def resnet50() -> Made:
    keras.utils.set_random_seed(0)
    model = keras.applications.ResNet50(weights=None)
    rng = np.random.default_rng(0)
    images = synthetic.textures(rng, rng.integers(10, size=1), 224).astype("float32")
    return like_trained(model, images)


def every_image_layer() -> Made:
    """Small, with the kinds of layer and the settings that the zoo lacks."""
    keras.utils.set_random_seed(0)
    x = image = keras.Input((12, 12, 3))
    x = layers.Conv2D(6, 3, 2, "same", name="stem")(x)
    x = layers.ReLU(name="stem_relu")(layers.BatchNormalization(name="stem_bn")(x))
    x = layers.ZeroPadding2D(((0, 1), (0, 1)), name="pad")(x)
    x = layers.DepthwiseConv2D(3, 2, depth_multiplier=2, activation="gelu", name="depthwise")(x)
    x = layers.Conv2DTranspose(6, 3, 2, "same", name="up")(x)
    x = layers.GroupNormalization(2, name="group_norm")(x)
    pooled = layers.AveragePooling2D(3, 1, "same", name="smooth")(x)
    x = layers.Concatenate(name="join")([x, pooled])
    x = layers.MaxPooling2D(3, 2, "same", name="pool")(x)
    x = layers.UpSampling2D(interpolation="bilinear", name="resize")(x)
    x = layers.Dropout(0.25, name="dropout")(layers.Flatten(name="flatten")(x))
    x = layers.Dense(16, "tanh", name="hidden")(x)
    x = layers.Dense(16, name="logits")(layers.LayerNormalization(name="layer_norm")(x))
    model = keras.Model(image, layers.Softmax(name="softmax")(x))
    return like_trained(model, np.random.default_rng(0).random((_ROWS, 12, 12, 3), "float32"))


def every_sequence_layer() -> Made:
    keras.utils.set_random_seed(0)
    tokens = keras.Input((5,), dtype="int32")
    x = layers.Embedding(20, 8, mask_zero=True, name="embedding")(tokens)
    x = layers.MultiHeadAttention(2, 4, name="attention")(x, x)
    lstm = layers.LSTM(6, return_sequences=True, name="lstm")
    lstm.supports_masking = True  # Some versions of Keras end a mask at a recurrent layer.
    x = layers.GRU(6, name="gru")(lstm(x))
    model = keras.Model(tokens, layers.Dense(3, name="logits")(x))
    ids = np.random.default_rng(0).integers(1, 20, (_ROWS, 5), "int32")
    return like_trained(model, ids * (np.arange(5) < [[5], [3], [4], [2]]).astype("int32"))


MAKERS: dict[str, Callable[[], Made]] = {
    "every-image-layer": every_image_layer,
    "every-sequence-layer": every_sequence_layer,
    **{name: partial(_of_zoo, name) for name in MODELS if name not in _NOT_PORTED},
    "resnet50": resnet50,
}
