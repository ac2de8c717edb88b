"""Runs and networks for the export tests, made without training."""

from dataclasses import replace

import numpy as np

from interop.experiment.spec import Dataset, Experiment, Layer
from interop.runs.writer import RunWriter


def save_run(folder, layers=((4, "relu"), (3, "linear")), *, width=2, seed=3, gain=1.0, **changes):
    """A finished run with seeded weights. `changes` go to its Dataset, or are `loss` or `edit`."""
    random = np.random.RandomState(seed)
    loss, edit = changes.pop("loss", "mean_squared_error"), changes.pop("edit", lambda _: None)
    outputs = layers[-1][0]
    data = Dataset(
        random.standard_normal((10, width)).astype(np.float32),
        np.zeros((10, outputs), np.float32),
        tuple(f"x{n}" for n in range(width)),
        tuple(f"y{n}" for n in range(outputs)),
    )
    experiment = Experiment(
        data=replace(data, **changes), layers=tuple(Layer(*it) for it in layers), loss=loss
    )
    weights = {
        name: (gain * random.standard_normal(shape)).astype(np.float32)
        for name, shape in experiment.shapes.items()
    }
    edit(weights)
    writer = RunWriter(folder, "test")
    writer.store_experiment(experiment, weights)
    writer.close(weights)
    return weights


def relu_net(weights, x, change=lambda kernel: kernel, store=lambda values: values):
    """The default network of `save_run` in float32, written apart from the package's code."""
    x = store(np.asarray(x, np.float32))
    hidden = store(np.maximum(x @ change(weights["hidden/kernel"]) + weights["hidden/bias"], 0))
    return store(hidden @ change(weights["output/kernel"]) + weights["output/bias"])


def snapshot(folder):
    return {
        str(path.relative_to(folder)): path.is_file() and path.read_bytes()
        for path in folder.rglob("*")
    }


def write_program(folder, name, script):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)


def drop(chromium, file):
    """Drag a file onto the page's heading, as a user would."""
    data = {"items": [], "files": [str(file.absolute())], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        chromium.call("Input.dispatchDragEvent", type=kind, x=60, y=40, data=data)
