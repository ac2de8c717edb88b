"""The models that are quantized, each briefly trained so that its errors are like real ones."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.models import sequences, synthetic
from benchmarks.models.framework import keras, layers
from benchmarks.models.inference import like_trained
from interop.base.arrays import Array

_CALIBRATION_BATCHES, _TRAINING_ROWS = 8, 16


@dataclass(frozen=True)
class Subject:
    name: str
    build: Callable[[], Any]
    examples: Callable[[Generator, Array], Array]
    """For these labels."""
    training_steps: int = 100
    rows: int = 16
    """In a batch."""
    has_mask: bool = False
    """Its users quantize only the products, since no range can span a mask."""

    def trained(self) -> Any:
        keras.utils.set_random_seed(0)
        model, _ = like_trained(self.build(), self._batch(0, self.rows)[0])
        if self.training_steps:
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
            model.compile(keras.optimizers.Adam(2e-3), loss, jit_compile=False)
            inputs, labels = self._batch(1, self.training_steps * _TRAINING_ROWS)
            model.fit(inputs, labels, batch_size=_TRAINING_ROWS, shuffle=False, verbose=0)
            model(inputs[:128], training=True)  # With no momentum, this sets the moving averages.
        return model

    def calibration(self) -> list[Array]:
        inputs, _ = self._batch(2, _CALIBRATION_BATCHES * self.rows)
        return np.split(inputs, _CALIBRATION_BATCHES)

    def checked_rows(self) -> Array:
        return self._batch(3, self.rows)[0]

    def _batch(self, seed: int, rows: int) -> tuple[Array, Array]:
        rng = np.random.default_rng(seed)
        labels = rng.integers(4 if self.has_mask else 10, size=rows)
        inputs = self.examples(rng, labels)
        return inputs.astype("float32" if inputs.dtype.kind == "f" else "int32"), labels


def _images(rng: Generator, labels: Array, size: int) -> Array:
    return 2 * synthetic.textures(rng, labels, size) - 1


def _convnet() -> Any:
    x = image = keras.Input((16, 16, 3))
    x = layers.Conv2D(12, 3, 2, "same", name="stem")(x)
    skip = layers.ReLU(name="stem_relu")(layers.BatchNormalization(name="stem_bn")(x))
    x = layers.DepthwiseConv2D(3, padding="same", use_bias=False, name="depthwise")(skip)
    x = layers.ReLU(6.0, name="depthwise_relu")(layers.BatchNormalization(name="depthwise_bn")(x))
    x = layers.Add(name="add")([skip, layers.Conv2D(12, 1, name="pointwise")(x)])
    x = layers.ZeroPadding2D(((0, 1), (0, 1)), name="pad")(x)
    x = layers.Conv2D(16, 3, 2, activation="relu", name="down")(x)
    x = layers.AveragePooling2D(3, 1, "same", name="smooth")(x)
    x = layers.Flatten(name="flatten")(layers.MaxPooling2D(name="pool")(x))
    x = layers.Dense(24, "relu", name="hidden")(x)
    x = layers.Dense(24, "tanh", name="square")(x)
    return keras.Model(image, layers.Dense(10, name="logits")(x))


def _mobilenet_v2(size: int, width: float) -> Any:
    return keras.applications.MobileNetV2(
        (size, size, 3), width, weights=None, classes=10, classifier_activation=None
    )


def _transformer() -> Any:
    """Each row of an image is a token."""
    x = rows = keras.Input((20, 20))
    x = layers.Dense(32, name="embedding")(x)
    for name in ("block1", "block2"):
        x = sequences.EncoderBlock(32, heads=4, name=name)(x)
    x = layers.GlobalAveragePooling1D(name="pool")(x)
    return keras.Model(rows, layers.Dense(10, name="logits")(x))


class Channels(layers.Layer):  # type: ignore[misc]
    def __init__(self, part: slice, name: str) -> None:
        super().__init__(name=name)
        self.part = part

    def call(self, x: Any) -> Any:
        return x[..., self.part]


def _detector(outputs: str) -> Any:
    """Boxes in pixels and scores from 0 to 1: "apart", "joined", or joined and then "split"."""
    x = image = keras.Input((24, 24, 3))
    for number in (1, 2):
        x = layers.Conv2D(16, 3, 2, "same", activation="relu", name=f"conv{number}")(x)
    boxes = layers.Conv2D(4, 1, activation="sigmoid", name="corners")(x)
    boxes = layers.Rescaling(640.0, name="boxes")(boxes)
    scores = layers.Conv2D(8, 1, activation="sigmoid", name="scores")(x)
    if outputs == "apart":
        return keras.Model(image, [boxes, scores])
    joined = layers.Concatenate(name="join")([boxes, scores])
    if outputs == "joined":
        return keras.Model(image, joined)
    parts = Channels(slice(4), "box_part"), Channels(slice(4, None), "score_part")
    return keras.Model(image, [part(joined) for part in parts])


def _detector_with(outputs: str) -> Subject:
    build, examples = partial(_detector, outputs), partial(_images, size=24)
    return Subject(f"detector-{outputs}", build, examples, training_steps=0, rows=8)


_ALL = [
    Subject("convnet", _convnet, partial(_images, size=16)),
    Subject("mobilenet-v2", partial(_mobilenet_v2, 64, 0.35), partial(_images, size=64), rows=8),
    Subject(
        "transformer", _transformer, lambda rng, labels: synthetic.strokes(rng, labels, 20)[..., 0]
    ),
    Subject(
        "masked-transformer",
        sequences.transformer.network,
        partial(synthetic.sentences, length=24, vocabulary=sequences.VOCABULARY),
        has_mask=True,
    ),
    *map(_detector_with, ("apart", "joined", "split")),
]
SUBJECTS = {subject.name: subject for subject in _ALL}

FULL_SIZE = Subject(
    "MobileNetV2 at 224",
    partial(_mobilenet_v2, 224, 1.0),
    partial(_images, size=224),
    training_steps=0,
    rows=2,
)
