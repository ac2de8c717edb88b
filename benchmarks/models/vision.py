"""Models that classify, segment or compare images."""

from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.models import synthetic
from benchmarks.models.entry import Optimizer, in_zoo
from benchmarks.models.framework import keras, layers, ops
from benchmarks.models.synthetic import Batch


def _textures(rng: Generator, rows: int, size: int) -> Batch:
    labels = rng.integers(10, size=rows)
    return Batch(synthetic.textures(rng, labels, size), labels)


def _digits(rng: Generator) -> Batch:
    labels = rng.integers(10, size=32)
    return Batch(synthetic.strokes(rng, labels), np.eye(10)[labels])


@in_zoo(
    _digits,
    Optimizer("Adam", 1e-3),
    lambda: {"loss": "categorical_crossentropy", "metrics": ["accuracy"]},
)
def mnist_convnet() -> Any:
    stack = [keras.Input((28, 28, 1))]
    for number, filters in enumerate((32, 64), 1):
        stack += [layers.Conv2D(filters, 3, activation="relu", name=f"conv{number}")]
        stack += [layers.MaxPooling2D()]
    stack += [layers.Flatten(), layers.Dropout(0.5, name="dropout")]
    return keras.Sequential([*stack, layers.Dense(10, "softmax", name="digit")], name="convnet")


def _normalized_conv(x: Any, filters: int, name: str, size: int = 3, stride: int = 1) -> Any:
    x = layers.Conv2D(filters, size, stride, "same", use_bias=False, name=name)(x)
    return layers.BatchNormalization(momentum=0.9, name=f"{name}_bn")(x)


@in_zoo(
    lambda rng: _textures(rng, 16, 32), Optimizer("SGD", 0.05, {"momentum": 0.9, "nesterov": True})
)
def resnet() -> Any:
    image = keras.Input((32, 32, 3))
    x = layers.Activation("relu", name="stem_relu")(_normalized_conv(image, 16, "stem"))
    for number, (filters, stride) in enumerate([(16, 1), (32, 2), (64, 2)], 1):
        name = f"block{number}"
        skip = x if stride == 1 else _normalized_conv(x, filters, f"{name}_skip", 1, stride)
        x = _normalized_conv(x, filters, f"{name}_a", stride=stride)
        x = _normalized_conv(
            layers.Activation("relu", name=f"{name}_relu")(x), filters, f"{name}_b"
        )
        x = layers.Activation("relu")(layers.Add(name=f"{name}_add")([x, skip]))
    head = layers.Dense(10, kernel_regularizer=keras.regularizers.L2(1e-3), name="logits")
    return keras.Model(image, head(layers.GlobalAveragePooling2D()(x)), name="resnet")


def _discs(rng: Generator) -> Batch:
    small, large = (synthetic.balls(rng, rng.uniform(r, 2 * r, 8), (32, 32)) for r in (2, 5))
    labels = np.where(small, 2, large)
    return Batch((labels / 2 + rng.normal(0, 0.2, labels.shape))[..., np.newaxis], labels)


@in_zoo(_discs, Optimizer("RMSprop", 1e-3))
def unet() -> Any:
    x = image = keras.Input((32, 32, 1))
    skips = []
    for level, filters in enumerate((16, 32), 1):
        x = layers.Conv2D(filters, 3, padding="same", activation="relu", name=f"down{level}")(x)
        skips.append((level, filters, x))
        x = layers.MaxPooling2D()(x)
    x = layers.SeparableConv2D(64, 3, padding="same", activation="relu", name="bottom")(x)
    for level, filters, skip in reversed(skips):
        x = layers.Conv2DTranspose(filters, 3, 2, "same", name=f"up{level}")(x)
        x = layers.Concatenate(name=f"join{level}")([x, skip])
        x = layers.Conv2D(filters, 3, padding="same", activation="relu", name=f"mix{level}")(x)
    classes = layers.Conv2D(3, 1, bias_initializer="random_normal", name="classes")
    return keras.Model(image, classes(x), name="unet")


@in_zoo(
    lambda rng: _textures(rng, 8, 64),
    Optimizer("SGD", 1e-3, {"momentum": 0.9}),
    lambda: {"loss": "sparse_categorical_crossentropy"},
)
def mobilenet_v2() -> Any:
    return keras.applications.MobileNetV2((64, 64, 3), weights=None, classes=10)


@in_zoo(lambda rng: _textures(rng, 32, 32), Optimizer("AdamW", 2e-3, {"weight_decay": 0.05}))
def frozen_base() -> Any:
    x = pixels = keras.Input((32, 32, 3))
    for number, filters in enumerate((16, 32, 64), 1):
        x = layers.Activation("swish")(_normalized_conv(x, filters, f"base{number}", stride=2))
    base = keras.Model(pixels, x, name="base")
    base.trainable = False
    image = keras.Input((32, 32, 3))
    # Frozen layers run as in inference. Given training=False, Keras turns the dropout off too.
    x = base(layers.Rescaling(8.0, -4.0)(image))
    x = layers.Dropout(0.2, name="dropout")(layers.Flatten()(x))
    x = layers.Dense(32, "relu", bias_initializer="random_normal", name="hidden")(x)
    return keras.Model(image, layers.Dense(10, name="logits")(x), name="transfer")


def _scans(rng: Generator) -> Batch:
    labels = rng.integers(2, size=8)
    lesions = synthetic.balls(rng, 2.0 + 3 * labels, (18, 18, 14))
    scans = lesions + rng.normal(0, 0.2, lesions.shape)
    return Batch(scans[..., np.newaxis], labels.reshape(-1, 1).astype(float))


_STAIRCASE = keras.optimizers.schedules.ExponentialDecay(2e-3, 2, 0.9, staircase=True)


@in_zoo(_scans, Optimizer("Adam", _STAIRCASE), lambda: {"loss": "binary_crossentropy"})
def convnet_3d() -> Any:
    x = scan = keras.Input((18, 18, 14, 1))
    for number, filters in enumerate((8, 16), 1):
        x = layers.Conv3D(filters, 3, activation="relu", name=f"conv{number}")(x)
        x = layers.BatchNormalization(name=f"bn{number}")(layers.MaxPool3D(2)(x))
    x = layers.Dense(64, "relu", name="hidden")(layers.GlobalAveragePooling3D()(x))
    return keras.Model(scan, layers.Dense(1, "sigmoid", name="lesion")(x), name="scans")


def _distance(pair: list[Any]) -> Any:
    return ops.sqrt(ops.sum(ops.square(pair[0] - pair[1]), axis=1, keepdims=True) + 1e-6)


def _contrastive_loss(same: Any, distance: Any) -> Any:
    return ops.mean(same * distance**2 + (1 - same) * ops.relu(1 - distance) ** 2, axis=-1)


def _pairs(rng: Generator) -> Batch:
    left = rng.integers(10, size=16)
    right = np.where(rng.random(16) < 0.5, left, rng.integers(10, size=16))
    images = {"left": synthetic.strokes(rng, left), "right": synthetic.strokes(rng, right)}
    return Batch(images, (left == right).reshape(-1, 1).astype(float))


@in_zoo(_pairs, Optimizer("RMSprop", 5e-4, {"momentum": 0.5}), lambda: {"loss": _contrastive_loss})
def siamese() -> Any:
    x = image = keras.Input((28, 28, 1))
    for number, filters in enumerate((8, 16), 1):
        x = layers.Conv2D(filters, 5, activation="tanh", name=f"conv{number}")(x)
        x = layers.AveragePooling2D(2)(x)
    x = layers.Dense(16, "tanh", name="embedding")(layers.Flatten()(x))
    tower = keras.Model(image, x, name="tower")
    pair = {side: keras.Input((28, 28, 1), name=side) for side in ("left", "right")}
    distance = layers.Lambda(_distance, output_shape=(1,), name="distance")
    return keras.Model(pair, distance([tower(side) for side in pair.values()]), name="siamese")
