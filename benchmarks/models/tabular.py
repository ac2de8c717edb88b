"""Models of rows of features, and of pairs of ids."""

from typing import Any

import numpy as np
from numpy.random import Generator

from benchmarks.models import synthetic
from benchmarks.models.entry import Entry, Optimizer, in_zoo
from benchmarks.models.framework import keras, layers, ops, tf
from benchmarks.models.synthetic import Batch

USERS, ITEMS = 600, 900


class Recommender(keras.Model):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__(name="recommender")
        self.users = layers.Embedding(USERS, width, "he_normal", name="users")
        self.items = layers.Embedding(ITEMS, width, "he_normal", name="items")
        self.user_bias = layers.Embedding(USERS, 1, name="user_bias")
        self.item_bias = layers.Embedding(ITEMS, 1, name="item_bias")

    def call(self, pairs: Any) -> Any:
        user, item = pairs[:, 0], pairs[:, 1]
        match = ops.sum(self.users(user) * self.items(item), axis=1, keepdims=True)
        return ops.sigmoid(match + self.user_bias(user) + self.item_bias(item))


@in_zoo(
    lambda rng: Batch(*synthetic.ratings(rng, 64, USERS, ITEMS)),
    Optimizer("Adam", 1e-2),
    lambda: {"loss": keras.losses.BinaryCrossentropy()},
)
def recommender() -> Any:
    model = Recommender(32)
    model(np.zeros((1, 2), "int32"))
    return model


def _rare_events(rng: Generator) -> Batch:
    features, score = synthetic.table(rng, 256, 30, 1)
    return Batch(features, (score > 1.2).astype(float))


@in_zoo(
    _rare_events,
    Optimizer("Adam", 3e-3),
    lambda: {"loss": "binary_crossentropy", "metrics": [keras.metrics.Recall(name="recall")]},
    class_weight={0: 0.55, 1: 4.5},
)
def class_weighted() -> Any:
    stack = [keras.Input((30,))]
    for number in (1, 2):
        stack += [layers.Dense(128, "relu", name=f"hidden{number}")]
        stack += [layers.Dropout(0.3, name=f"dropout{number}")]
    prior = keras.initializers.Constant(-2.0)
    stack += [layers.Dense(1, "sigmoid", bias_initializer=prior, name="event")]
    return keras.Sequential(stack, name="rare_events")


def _listings(rng: Generator) -> Batch:
    features, scores = synthetic.table(rng, 64, 20, 6)
    return Batch(features, {"price": scores[:, :1], "kind": scores[:, 1:].argmax(1)})


@in_zoo(
    _listings,
    Optimizer("Adagrad", 0.05),
    lambda: {
        "loss": {
            "price": keras.losses.Huber(),
            "kind": keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        },
        "loss_weights": {"price": 0.3, "kind": 1.0},
    },
)
def two_outputs() -> Any:
    features = keras.Input((20,))
    penalty = keras.regularizers.L2(1e-3)
    x = layers.Dense(64, "elu", kernel_regularizer=penalty, name="shared1")(features)
    x = layers.Dense(64, "tanh", bias_initializer="random_normal", name="shared2")(x)
    outputs = {name: layers.Dense(n, name=name)(x) for name, n in [("price", 1), ("kind", 5)]}
    return keras.Model(features, outputs, name="listings")


class Affine(tf.Module):  # type: ignore[misc]
    def __init__(self, inputs: int, outputs: int, activation: Any, name: str) -> None:
        super().__init__(name=name)
        self.activation = activation
        kernel = keras.initializers.GlorotUniform()((inputs, outputs))
        self.kernel = tf.Variable(kernel, name=f"{name}/kernel")
        self.bias = tf.Variable(keras.initializers.RandomNormal()((outputs,)), name=f"{name}/bias")

    def __call__(self, x: Any) -> Any:
        return self.activation(tf.matmul(x, self.kernel) + self.bias)


class Perceptron(tf.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="perceptron")
        self.hidden1 = Affine(40, 96, tf.nn.relu, "hidden1")
        self.hidden2 = Affine(96, 48, tf.tanh, "hidden2")
        self.logits = Affine(48, 6, tf.identity, "logits")

    def __call__(self, x: Any) -> Any:
        return self.logits(self.hidden2(self.hidden1(x)))


def _cross_entropy(model: Any, inputs: Any, targets: Any) -> Any:
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(targets, model(inputs)))


def _classes(rng: Generator, columns: int) -> Batch:
    features, scores = synthetic.table(rng, 64, columns, 6)
    return Batch(features, scores.argmax(1))


@in_zoo(
    lambda rng: _classes(rng, 40), Optimizer("SGD", 0.05, {"momentum": 0.9}), loss=_cross_entropy
)
def tf_module() -> Any:
    return Perceptron()


def wide_perceptron(width: int) -> Entry:
    """A model of a little more than `width` squared parameters, for measuring time and memory."""

    def network() -> Any:
        hidden = [layers.Dense(width, "relu", name=f"hidden{number}") for number in (1, 2)]
        stack = [keras.Input((16,)), *hidden, layers.Dense(6, name="logits")]
        return keras.Sequential(stack, name="wide")

    return Entry("wide", network, lambda rng: _classes(rng, 16), Optimizer("Adam", 1e-4))
