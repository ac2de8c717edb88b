"""Made-up data with a pattern that a model can learn."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from interop.base.arrays import Array, each


class Batch(NamedTuple):
    """Each field is an array, a dict of arrays by name, or None."""

    inputs: Any
    targets: Any = None
    sample_weights: Any = None
    draws: Any = None
    """Those of the random layers."""

    def map(self, change: Callable[[Any], Any]) -> "Batch":
        return Batch(*(None if field is None else each(change, field) for field in self))

    @property
    def rows(self) -> int:
        inputs = self.inputs
        return len(next(iter(inputs.values())) if isinstance(inputs, dict) else inputs)


def _fixed(*shape: int) -> Array:
    """Normal numbers that are the same in every batch and for every seed: the pattern."""
    return np.random.default_rng(shape).normal(size=shape)


def strokes(rng: Generator, labels: Array, size: int = 28) -> Array:
    """Grey images of one stroke, whose slant is its class of ten, on a background of exactly 0."""
    y, x = np.mgrid[:size, :size] - size / 2
    shift_y, shift_x = rng.uniform(-2, 2, (2, len(labels), 1, 1))
    y, x, angle = y - shift_y, x - shift_x, labels.reshape(-1, 1, 1) * np.pi / 10
    across = np.abs(x * np.sin(angle) - y * np.cos(angle))
    ink = np.clip(2.5 - across, 0, 1) * (np.hypot(x, y) < size / 3)
    return np.round(255 * ink)[..., np.newaxis] / 255


def textures(rng: Generator, labels: Array, size: int) -> Array:
    """Noisy colour images in [0, 1], with a tint and stripes for each class of ten."""
    waves = np.sin(np.arange(size) * (labels.reshape(-1, 1) + 1) / 4)[:, None, :, None]
    tint = _fixed(10, 3)[labels][:, None, None, :]
    noise = rng.normal(size=(len(labels), size, size, 3))
    return np.clip(0.5 + 0.15 * (waves + tint + noise), 0, 1)


def balls(rng: Generator, radii: Array, shape: tuple[int, ...]) -> Array:
    """For each radius, a mask of one disc or ball at a random place."""
    grid = np.moveaxis(np.indices(shape), 0, -1)
    centres = rng.uniform(0.3, 0.7, (len(radii), len(shape))) * shape
    return np.stack(
        [
            np.linalg.norm(grid - centre, axis=-1) < radius
            for centre, radius in zip(centres, radii, strict=True)
        ]
    )


def sentences(rng: Generator, labels: Array, length: int, vocabulary: int) -> Array:
    """Token ids, padded at the end with 0. Frequent words repeat; each class has its own words."""
    tokens = 1 + rng.zipf(1.3, (len(labels), length)) % (vocabulary - 1)
    telling = 10 + 5 * labels.reshape(-1, 1) + rng.integers(5, size=tokens.shape)
    tokens = np.where(rng.random(tokens.shape) < 0.3, telling, tokens)
    lengths = rng.integers(length // 4, length + 1, (len(labels), 1))
    return tokens * (np.arange(length) < lengths)


def table(rng: Generator, rows: int, columns: int, scores: int) -> tuple[Array, Array]:
    """Standardized features, and noisy scores of about unit size that are linear in them."""
    features = rng.normal(size=(rows, columns))
    exact = features @ _fixed(columns, scores) / np.sqrt(columns)
    return features, exact + rng.normal(0, 0.1, exact.shape)


def ratings(rng: Generator, rows: int, users: int, items: int) -> tuple[Array, Array]:
    """Pairs of a user and an item, in which popular ids repeat, and ratings in (0, 1)."""
    user, item = rng.zipf(1.4, rows) % users, rng.zipf(1.2, rows) % items
    liking = (_fixed(users, 2)[user] * _fixed(items, 2)[item]).sum(1, keepdims=True)
    return np.stack([user, item], 1), 1 / (1 + np.exp(-liking))
