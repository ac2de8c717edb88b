"""What a check of inference costs, as ratios in one process."""

from collections.abc import Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

import interop
from benchmarks.layers import models, runs
from benchmarks.layers.port import Port
from benchmarks.zoo.framework import keras, layers

DEPTHS = (10, 30, 100, 300)


def _timed(work: Callable[[], Any]) -> tuple[float, Any]:
    start = perf_counter()
    result = work()
    return perf_counter() - start, result


def resnet50(folder: Path) -> tuple[float, float]:
    """Seconds to load the file and predict one image, and to check every layer against the file."""
    model, images = models.resnet50()
    model.save(path := folder / "resnet50.keras")
    run = runs.record(Port(model), images, folder / "port.run")
    plain, _ = _timed(lambda: keras.saving.load_model(path).predict(images, verbose=0))
    checking, verdict = _timed(lambda: interop.check(run, path))
    if not verdict.agrees:
        raise RuntimeError(verdict.summary)
    return plain, checking


def by_depth(folder: Path, depth: int, every: int) -> tuple[float, str]:
    """Seconds to check a dense chain whose middle layer lacks its bias, and the cause found."""
    keras.utils.set_random_seed(0)
    chain = [layers.Dense(32, "tanh", kernel_initializer="orthogonal") for _ in range(depth)]
    model = keras.Sequential([keras.Input((32,)), *chain])
    _, inputs = models.like_trained(model, np.random.default_rng(0).random((8, 32), "float32"))
    for it in chain:  # Small, so that the input still shows after 300 layers.
        it.bias.assign(it.bias / 50)
    run = runs.record(
        Port(model, {chain[depth // 2]: "no bias"}), inputs, folder / "port.run", every
    )
    seconds, verdict = _timed(lambda: interop.check(run, model))
    return seconds, verdict.finding.cause.id if verdict.finding else verdict.outcome
