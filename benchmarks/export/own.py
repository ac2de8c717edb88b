"""A user's script that loads a model and calls its framework's own export, with the defaults."""

import runpy
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

PICTURES = np.random.default_rng(0).normal(size=(2, 3, 32, 32)).astype(np.float32)


def exporter(model: Any) -> Callable[[Path], Any]:
    if not hasattr(model, "export"):
        import torch

        return lambda file: torch.onnx.export(model, (torch.tensor(PICTURES),), file, verbose=False)
    # Keras exports only a model that has been called.
    model(np.ones((1, *model.inputs[0].shape[1:]), model.inputs[0].dtype))
    return lambda file: model.export(str(file), format="onnx", verbose=False)


def _load(source: str) -> Any:
    if source.endswith(".keras"):
        import keras

        return keras.saving.load_model(source)
    file, _, function = source.rpartition(":")
    return runpy.run_path(file)[function]()


if __name__ == "__main__":
    exporter(_load(sys.argv[1]))(Path(sys.argv[2]))
