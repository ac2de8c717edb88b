"""Seeded Keras models to port: each as a Problem, and as the compiled model itself."""

from dataclasses import replace
from typing import Any

import numpy as np

from benchmarks.ports import tensorflow_port
from benchmarks.ports.experiments import as_problem, named_experiment
from benchmarks.ports.rules import KerasUpdater, Rule
from benchmarks.ports.switches import Layer, Model, Problem
from interop.base.arrays import Array, Tensors
from interop.system.quiet_tensorflow import import_tensorflow

RULES = {
    "adam": Rule("adam", 0.01),
    "sgd": Rule("sgd", 0.05),
    "momentum": Rule("sgd", 0.02, momentum=0.9),
    "nesterov": Rule("sgd", 0.02, momentum=0.9, nesterov=True),
    "adamw": Rule("adam", 0.01, weight_decay=0.05),
    "rmsprop": Rule("rmsprop", 0.005),
    "schedule": Rule("adam", 0.01, schedule="exponential"),
}
TOKENS = 11
_MODELS = {
    "dense": (
        Layer("hidden", "dense", 8, "tanh", l2=0.01),
        Layer("norm", "norm"),
        Layer("square", "dense", 8, "leaky_relu", l1=0.001),
        Layer("output", "dense", 1),
    ),
    "convolutional": (
        Layer("conv", "conv", 4, "relu", l2=0.005),
        Layer("pool", "pool"),
        Layer("flatten", "flatten"),
        Layer("square", "dense", 16, "softplus"),
        Layer("output", "dense", 3),
    ),
    "recurrent": (
        Layer("embedding", "embedding", 5),
        Layer("lstm", "lstm", 6),
        Layer("norm", "norm"),
        Layer("square", "dense", 6, "relu", l2=0.01),
        Layer("output", "dense", 1),
    ),
}
MODELS = tuple(_MODELS)


def small_problem(network: str, optimizer: str, seed: int, scale: float = 1) -> Problem:
    """One of MODELS. A `scale` above 1 enlarges the logits, through the last kernel."""
    random = np.random.RandomState(seed)
    x: Array
    if network == "dense":
        x, loss = random.standard_normal((44, 5)).astype(np.float32), "sigmoid_cross_entropy"
        y = (x[:, :1] + x[:, 1:2] * x[:, 2:3] > 0).astype(np.float32)
    elif network == "convolutional":
        x, loss = random.rand(44, 6, 6, 2).astype(np.float32), "softmax_cross_entropy"
        y = np.eye(3, dtype=np.float32)[x.reshape(44, 3, -1).sum(axis=2).argmax(axis=1)]
    else:
        x, loss = random.randint(TOKENS, size=(44, 4)).astype(np.int32), "mean_squared_error"
        y = (x[:, :1] - x[:, -1:]).astype(np.float32) / TOKENS
    model = Model(_MODELS[network], loss, 16)
    start = _start(model, x, random)
    start["output/kernel"] *= scale
    return Problem(model, RULES[optimizer], start, x, y, 24, tensorflow_port.build)


def sample_problem(seed: int, steps: int) -> Problem:
    """The sample, where the model has the library's own cross-entropy."""
    problem = as_problem(named_experiment("sample", "adam", seed))
    model = replace(problem.model, loss="sigmoid_cross_entropy")
    return replace(problem, model=model, steps=steps, build=tensorflow_port.build)


def wide_problem(seed: int, steps: int) -> Problem:
    """784-128-10 with ReLU, on made-up images: ten sparse patterns, blended and noisy."""
    random = np.random.RandomState(seed)
    patterns, labels = random.rand(10, 784) < 0.2, random.randint(10, size=(2, 20_000))
    blend = 0.45 + 0.55 * random.rand(20_000, 1)
    x = blend * patterns[labels[0]] + (1 - blend) * patterns[labels[1]]
    x = (x * random.rand(*x.shape)).astype(np.float32)
    layers = (Layer("hidden", "dense", 128, "relu"), Layer("output", "dense", 10))
    model, y = Model(layers, "softmax_cross_entropy", 32), np.eye(10, dtype=np.float32)[labels[0]]
    start = _start(model, x, random)
    return Problem(model, Rule("adam", 0.001), start, x, y, steps, tensorflow_port.build)


def _start(model: Model, inputs: Array, random: Any) -> Tensors:
    """Glorot kernels; biases near 0 and gains near 1, as in a model that has seen some training."""
    start: Tensors = {}
    for layer in _in_keras(model, inputs).layers:
        for variable in layer.weights:
            size = tuple(variable.shape)
            limit = np.sqrt(6 / (np.prod(size[:-1]) + size[-1])) if len(size) > 1 else 0.1
            values = random.uniform(-limit, limit, size) + (variable.name == "gamma")
            start[f"{layer.name}/{variable.name}"] = values.astype(np.float32)
    return start


def _in_keras(model: Model, inputs: Array) -> Any:
    keras = import_tensorflow().keras
    first = keras.Input(inputs.shape[1:], dtype=inputs.dtype.name)
    return keras.Sequential([first, *(_keras_layer(keras, layer) for layer in model.layers)])


def keras_model(problem: Problem) -> Any:
    keras, model = import_tensorflow().keras, _in_keras(problem.model, problem.inputs)
    model.set_weights(list(problem.start.values()))
    loss = {
        "sigmoid_cross_entropy": keras.losses.BinaryCrossentropy(from_logits=True),
        "softmax_cross_entropy": keras.losses.CategoricalCrossentropy(from_logits=True),
        "mean_squared_error": keras.losses.MeanSquaredError(),
    }[problem.model.loss]
    model.compile(optimizer=_keras_optimizer(problem.rule), loss=loss)
    return model


def keras_update(rule: Rule) -> KerasUpdater:
    return KerasUpdater(lambda: _keras_optimizer(rule), traced=True)


def _keras_optimizer(rule: Rule) -> Any:
    optimizers = import_tensorflow().keras.optimizers
    rate = {
        "constant": rule.rate,
        "exponential": optimizers.schedules.ExponentialDecay(rule.rate, 10, 0.9),
    }[rule.schedule]
    if rule.kind == "sgd":
        return optimizers.SGD(rate, rule.momentum, rule.nesterov)
    if rule.kind == "rmsprop":
        return optimizers.RMSprop(rate, rule.rho, epsilon=rule.epsilon)
    if rule.weight_decay:
        return optimizers.AdamW(rate, rule.weight_decay, rule.beta_1, rule.beta_2, rule.epsilon)
    return optimizers.Adam(rate, rule.beta_1, rule.beta_2, rule.epsilon)


def _keras_layer(keras: Any, layer: Layer) -> Any:
    layers, name, units = keras.layers, layer.name, layer.units

    class DenseEmbedding(layers.Embedding):  # type: ignore[name-defined, misc]
        """Its gradient is dense, as the port's is."""

        def call(self, ids: Any) -> Any:
            return keras.ops.take(self.embeddings * 1, ids, axis=0)

    penalty = keras.regularizers.L1L2(layer.l1, layer.l2) if layer.l1 or layer.l2 else None
    options = {"name": name, "activation": layer.activation, "kernel_regularizer": penalty}
    return {
        "dense": lambda: layers.Dense(units, **options),
        "conv": lambda: layers.Conv2D(units, 3, **options),
        "pool": lambda: layers.MaxPooling2D(name=name),
        "flatten": lambda: layers.Flatten(name=name),
        "norm": lambda: layers.LayerNormalization(name=name),
        "embedding": lambda: DenseEmbedding(TOKENS, units, name=name),
        "lstm": lambda: layers.LSTM(units, name=name),
    }[layer.kind]()
