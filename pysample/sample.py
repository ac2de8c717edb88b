"""The sample: one input, three ReLU units and one logit learn to tell small x from large."""

import numpy as np
from numpy.typing import NDArray

INPUTS = np.array([[0.1], [0.2], [0.8], [0.9]], np.float32)
TARGETS = np.array([[1], [1], [0], [0]], np.float32)
ACTIVATIONS = ("relu", "linear")
LOSS = "sample_cross_entropy"
ITERATIONS = 100


def random_weights(seed: int) -> dict[str, NDArray[np.float32]]:
    random = np.random.RandomState(seed)
    return {
        "hidden/kernel": truncated_normal(random, (1, 3)),
        "hidden/bias": np.zeros(3, np.float32),
        "output/kernel": truncated_normal(random, (3, 1)),
        "output/bias": np.zeros(1, np.float32),
    }


def truncated_normal(random: np.random.RandomState, shape: tuple[int, int]) -> NDArray[np.float32]:
    """Normal with σ = 0.01. A value beyond 2σ is drawn again."""
    sigmas = random.standard_normal(shape)
    while (far := abs(sigmas) > 2).any():
        sigmas[far] = random.standard_normal(far.sum())
    return (0.01 * sigmas).astype(np.float32)
