"""Training in float64, from the textbook. It shares no code with the engines or the verdict."""

import numpy as np
from scipy.special import expit, log_softmax, softmax

# Each gives the value and the slope at z.
ACTIVATIONS = {
    "linear": lambda z: (z, 1),
    "relu": lambda z: (np.maximum(z, 0), z > 0),
    "leaky_relu": lambda z: (np.maximum(z, 0.2 * z), np.where(z > 0, 1, 0.2)),
    "tanh": lambda z: (np.tanh(z), 1 - np.tanh(z) ** 2),
    "sigmoid": lambda z: (expit(z), expit(z) * expit(-z)),
    "softplus": lambda z: (np.logaddexp(0, z), expit(z)),
}


def binary_cross_entropy(z, y):
    return np.mean(y * np.logaddexp(0, -z) + (1 - y) * np.logaddexp(0, z)), (expit(z) - y) / z.size


LOSSES = {
    "sample_cross_entropy": binary_cross_entropy,
    "sigmoid_cross_entropy": binary_cross_entropy,
    "softmax_cross_entropy": lambda z, y: (
        -np.sum(y * log_softmax(z, axis=1)) / len(z),
        (softmax(z, axis=1) - y) / len(z),
    ),
    "mean_squared_error": lambda z, y: (np.mean((z - y) ** 2), 2 * (z - y) / z.size),
}


def loss_and_gradients(experiment, weights, x, y):
    x, passed = x.astype(float), []
    for name, layer in zip(experiment.layer_names, experiment.layers, strict=True):
        z = x @ weights[f"{name}/kernel"] + weights[f"{name}/bias"]
        output, slope = ACTIVATIONS[layer.activation](z)
        passed.append((name, x, slope))
        x = output
    loss, upstream = LOSSES[experiment.loss](x, y.astype(float))
    gradients = {}
    for name, layer_input, slope in reversed(passed):
        delta = upstream * slope
        gradients[f"{name}/kernel"] = layer_input.T @ delta
        gradients[f"{name}/bias"] = delta.sum(axis=0)
        upstream = delta @ weights[f"{name}/kernel"].T
    return loss, gradients


def updates(optimizer, gradients):
    """What each step adds to one tensor, given its gradient at each step."""
    m = v = 0
    for t, g in enumerate(gradients.astype(float), start=1):
        if optimizer.kind == "sgd":
            yield -optimizer.learning_rate * g
            continue
        m = optimizer.beta_1 * m + (1 - optimizer.beta_1) * g
        v = optimizer.beta_2 * v + (1 - optimizer.beta_2) * g * g
        correction = np.sqrt(1 - optimizer.beta_2**t) / (1 - optimizer.beta_1**t)
        yield -optimizer.learning_rate * correction * m / (np.sqrt(v) + optimizer.epsilon)
