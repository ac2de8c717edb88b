"""Chooses the elements of a gradient in which to plant an error of 1%."""

from collections.abc import Iterator

import numpy as np

from benchmarks.harness import rule
from benchmarks.zoo.steps import Tensors

LEAST_COVERED = 100
"""Half of the sample comes from this many covered elements: those nearest to not being covered."""


def sample(sizes: Tensors, count: int, seed: int = 0) -> Iterator[tuple[str, tuple[int, ...]]]:
    """Distinct covered elements, each a tensor's name and an index. `sizes` are in real errors."""
    flat = np.concatenate([values.ravel() for values in sizes.values()])
    covered = np.flatnonzero(rule.covered(flat))
    rng = np.random.default_rng(seed)
    least = covered[np.argsort(flat[covered], kind="stable")[:LEAST_COVERED]]
    hard = rng.permutation(least)[: count // 2]
    uniform = rng.permutation(np.setdiff1d(covered, hard))[: count - len(hard)]
    names = list(sizes)
    starts = np.cumsum([0, *(values.size for values in sizes.values())])
    for place in (*uniform, *hard):
        number = int(np.searchsorted(starts, place, "right")) - 1
        index = np.unravel_index(place - starts[number], sizes[names[number]].shape)
        yield names[number], tuple(map(int, index))
