"""What a check of inference costs, in one process."""

from time import perf_counter

import numpy as np

from benchmarks.harness.answers import ask
from benchmarks.harness.command import scratch
from benchmarks.harness.cost import Cost
from benchmarks.layers import runs
from benchmarks.layers.port import Port
from benchmarks.models import inference
from benchmarks.models.framework import keras, layers

DEPTHS = (10, 30, 100, 300)


def resnet50() -> Cost:
    """To load the file and predict one image, and to check every layer against the file."""
    model, images = inference.resnet50()
    with scratch() as folder:
        model.save(path := folder / "resnet50.keras")
        run = runs.record(Port(model), images, folder / "port.run")
        started = perf_counter()
        keras.saving.load_model(path).predict(images, verbose=0)
        plain = perf_counter() - started
        answer = ask(run, {"model": path})
    return Cost("ResNet50", plain, answer.seconds, answer)


def by_depth(depth: int, every: int) -> str:
    """Seconds to check a dense chain whose middle layer lacks its bias, and the cause found."""
    keras.utils.set_random_seed(0)
    chain = [layers.Dense(32, "tanh", kernel_initializer="orthogonal") for _ in range(depth)]
    model = keras.Sequential([keras.Input((32,)), *chain])
    _, inputs = inference.like_trained(model, np.random.default_rng(0).random((8, 32), "float32"))
    for layer in chain:  # Small, so that the input still shows after 300 layers.
        layer.bias.assign(layer.bias / 50)
    port = Port(model, {chain[depth // 2]: "no bias"})
    with scratch() as run:
        answer = ask(runs.record(port, inputs, run, every), {"model": model})
    if answer.is_error:
        raise RuntimeError(answer.summary)
    return f"{answer.seconds:.1f} s, {answer.cause or answer.outcome}"
