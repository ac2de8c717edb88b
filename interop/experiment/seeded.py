"""Starting weights and batches, made once in NumPy and handed to every engine.

Equal seeds do not give equal numbers across languages, so no engine draws its own.
"""

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.experiment.spec import Experiment, Init

MAX_SEED = 2**32 - 1


def initial_weights(experiment: Experiment) -> Tensors:
    # RandomState, unlike Generator, is promised to give the same numbers in every NumPy release.
    random = np.random.RandomState(experiment.seed)
    weights: Tensors = {}
    for name, shape in experiment.shapes.items():
        values = _kernel(random, shape, experiment.init) if len(shape) == 2 else np.zeros(shape)
        weights[name] = values.astype(np.float32)
    return weights


def _kernel(random: np.random.RandomState, shape: tuple[int, ...], init: Init) -> Array:
    if init.kind == "glorot_uniform":
        limit = np.sqrt(6 / sum(shape))
        return random.uniform(-limit, limit, shape)
    values = random.standard_normal(shape)
    while (outside := np.abs(values) > 2).any():
        values[outside] = random.standard_normal(int(outside.sum()))
    return values * init.stddev


def batch_spans(experiment: Experiment, first: int, count: int) -> Array:
    """The (first row, number of rows) of `count` steps from step `first`, as int32.

    Batches follow the data's order. The last one of each pass may be short.
    """
    total, size = len(experiment.data.inputs), experiment.batch_rows
    starts = np.arange(first, first + count) % -(-total // size) * size
    return np.stack([starts, np.minimum(size, total - starts)], axis=1).astype(np.int32)


def span_rows(spans: Array) -> Array:
    """The index of every row that `spans` feed, one batch after another."""
    starts, counts = spans[:, 0].astype(np.int64), spans[:, 1].astype(np.int64)
    return np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(counts.sum())
