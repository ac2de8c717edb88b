"""Models of text and time series."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.models import synthetic
from benchmarks.models.entry import Optimizer, in_zoo
from benchmarks.models.framework import keras, layers, ops
from benchmarks.models.synthetic import Batch

VOCABULARY = 500


class PositionalEmbedding(layers.Layer):  # type: ignore[misc]
    def __init__(self, length: int, width: int, name: str) -> None:
        super().__init__(name=name)
        self.words = layers.Embedding(VOCABULARY, width, name="words")
        self.places = layers.Embedding(length, width, name="places")

    def call(self, tokens: Any) -> Any:
        return self.words(tokens) + self.places(ops.arange(tokens.shape[1]))

    def compute_mask(self, tokens: Any, mask: Any = None) -> Any:
        return ops.not_equal(tokens, 0)


class EncoderBlock(layers.Layer):  # type: ignore[misc]
    def __init__(self, width: int, heads: int, name: str) -> None:
        super().__init__(name=name)
        self.supports_masking = True
        self.attention = layers.MultiHeadAttention(heads, width // heads, name="attention")
        self.attention_dropout = layers.Dropout(0.1, name=f"{name}_attention_dropout")
        self.attention_norm = layers.LayerNormalization(epsilon=1e-6, name="attention_norm")
        self.expand = layers.Dense(2 * width, "gelu", name=f"{name}_expand")
        self.project = layers.Dense(width, name=f"{name}_project")
        self.dense_dropout = layers.Dropout(0.1, name=f"{name}_dense_dropout")
        self.dense_norm = layers.LayerNormalization(epsilon=1e-6, name="dense_norm")

    def call(self, x: Any, mask: Any = None, training: bool = False) -> Any:
        attended = self.attention(x, x, attention_mask=None if mask is None else mask[:, None, :])
        x = self.attention_norm(x + self.attention_dropout(attended, training=training))
        mixed = self.project(self.expand(x))
        return self.dense_norm(x + self.dense_dropout(mixed, training=training))


@dataclass(frozen=True)
class WarmUp(keras.optimizers.schedules.LearningRateSchedule):  # type: ignore[misc]
    """Rises in a line to `peak`, then falls as the inverse square root of the step."""

    peak: float
    steps: int

    def __call__(self, step: Any) -> Any:
        progress = ops.cast(step + 1, keras.config.floatx()) / self.steps
        return self.peak * ops.minimum(progress, ops.rsqrt(progress))


def _topics(rng: Generator) -> Batch:
    labels = rng.integers(4, size=16)
    return Batch(synthetic.sentences(rng, labels, 24, VOCABULARY), labels)


@in_zoo(_topics, Optimizer("AdamW", WarmUp(2e-3, 4), {"weight_decay": 0.05, "beta_2": 0.98}))
def transformer() -> Any:
    tokens = keras.Input((24,), dtype="int32")
    x = PositionalEmbedding(24, 32, name="embedding")(tokens)
    for name in ("block1", "block2"):
        x = EncoderBlock(32, heads=4, name=name)(x)
    x = layers.GlobalAveragePooling1D()(x)
    return keras.Model(tokens, layers.Dense(4, name="topic")(x), name="transformer")


def _translations(rng: Generator) -> Batch:
    """Each word has one translation. The decoder is fed a start token, then the words so far."""
    source = synthetic.sentences(rng, rng.integers(4, size=16), 10, 39)
    translated = np.where(source > 0, 39 - source, 0)
    so_far = np.pad(translated[:, :-1], [(0, 0), (1, 0)], constant_values=39) * (source > 0)
    return Batch({"source": source, "target": so_far}, translated)


@in_zoo(_translations, Optimizer("RMSprop", 3e-3))
def seq2seq_lstm() -> Any:
    inputs = {name: keras.Input((10,), dtype="int32", name=name) for name in ("source", "target")}
    source, target = (
        layers.Embedding(40, 32, mask_zero=True, name=f"{name}_embedding")(tokens)
        for name, tokens in inputs.items()
    )
    _, *state = layers.LSTM(64, return_state=True, name="encoder")(source)
    decoder = layers.LSTM(64, return_sequences=True, name="decoder")
    # Some versions of Keras end a mask at a recurrent layer, and the loss needs this one.
    decoder.supports_masking = True
    x = decoder(target, initial_state=state)
    return keras.Model(inputs, layers.Dense(40, name="next_token")(x), name="seq2seq")


def _reviews(rng: Generator) -> Batch:
    labels = rng.integers(2, size=(16, 1))
    return Batch(synthetic.sentences(rng, labels, 16, VOCABULARY), labels.astype(float))


@in_zoo(
    _reviews,
    Optimizer("Adam", 3e-3, {"clipnorm": 0.02}),
    lambda: {"loss": keras.losses.BinaryCrossentropy(from_logits=True)},
)
def bidirectional_gru() -> Any:
    tokens = keras.Input((16,), dtype="int32")
    x = layers.Embedding(VOCABULARY, 32, mask_zero=True, name="embedding")(tokens)
    x = layers.Bidirectional(layers.GRU(32, name="gru"), name="both_ways")(x)
    x = layers.Dense(16, "relu", name="hidden")(x)
    return keras.Model(tokens, layers.Dense(1, name="sentiment")(x), name="reviews")


def _waves(rng: Generator) -> Batch:
    phases = rng.uniform(0, 2 * np.pi, (32, 1, 4))
    waves = np.sin(phases + np.outer(np.arange(13), [0.2, 0.3, 0.5, 0.8]))
    return Batch(waves[:, :-1] + rng.normal(0, 0.05, (32, 12, 4)), waves[:, -1])


@in_zoo(_waves, Optimizer("Nadam", 5e-3), lambda: {"loss": "mean_squared_error"}, cell_dropout=True)
def lstm_cell_dropout() -> Any:
    history = keras.Input((12, 4))
    x = layers.LSTM(32, dropout=0.25, name="lstm")(history)
    forecast = layers.Dense(4, bias_initializer="random_normal", name="forecast")
    return keras.Model(history, forecast(x), name="forecaster")
