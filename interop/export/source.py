"""Opens what is to be exported: a saved run, or a `.keras` file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from interop.arrays import Array
from interop.errors import InputError
from interop.experiment.spec import LEAKY_SLOPE, Layer, Loss
from interop.export.activations import Activation
from interop.export.network import Dense, Network
from interop.runs import layout
from interop.runs.reader import Run

_LINKS: dict[Loss, Literal["sigmoid", "softmax"]] = {
    "sample_cross_entropy": "sigmoid",
    "sigmoid_cross_entropy": "sigmoid",
    "softmax_cross_entropy": "softmax",
}


@dataclass(frozen=True, eq=False)
class Source:
    network: Network
    python: Callable[[Array], Array]
    """The outputs that every target must match. It reads no exported file."""
    python_name: str
    training_inputs: Array | None = None


def open_source(path: Path) -> Source:
    if not path.exists():
        raise InputError(f"{path}: there is no such run or .keras file")
    source = _from_run(path) if path.is_dir() else _from_keras(path)
    for layer in source.network.layers:
        for part, values in (("kernel", layer.kernel), ("bias", layer.bias)):
            if count := np.count_nonzero(~np.isfinite(values)):
                raise InputError(
                    f"{path}: the {part} of layer {layer.name!r} has {count:,} of "
                    f"{values.size:,} values that are not finite; its training went wrong"
                )
    return source


def _from_keras(path: Path) -> Source:
    from interop.export.keras_source import read_keras

    network, predict = read_keras(path)
    return Source(network, predict, "Keras in float32")


def _from_run(path: Path) -> Source:
    if not (path / layout.MANIFEST).exists() and (runs := sorted(path.glob("*.run"))):
        raise InputError(f"{path} holds runs; choose one: {' or '.join(map(str, runs))}")
    run = Run(path)
    stored, weights = run.experiment(), run.final_weights()
    if stored is None:
        raise InputError(
            f"{path} was recorded by a port, so it does not say what its layers are; "
            "use a run that `tfmirror compare --out` saved, or a .keras file"
        )
    if weights is None or not run.manifest.closed:
        raise InputError(f"{path} has no final weights: its training did not finish")
    experiment = stored[0]
    if run.manifest.tensors != experiment.shapes:
        raise InputError(f"{path} is damaged: its final weights do not fit its experiment")
    data = experiment.data
    if not all(np.isfinite(it).all() for it in (data.inputs, data.mean or 0, data.scale or 1)):
        raise InputError(f"{path} is damaged: its training inputs are not all finite")
    layers = tuple(
        Dense(
            name,
            weights[f"{name}/kernel"].astype(np.float32),
            weights[f"{name}/bias"].astype(np.float32),
            _activations(layer),
        )
        for name, layer in zip(experiment.layer_names, experiment.layers, strict=True)
    )
    link = _LINKS.get(experiment.loss)
    network = Network(layers, data.feature_names, data.output_names, link, data.mean, data.scale)
    return Source(network, network, "NumPy in float64", data.inputs)


def _activations(layer: Layer) -> tuple[Activation, ...]:
    if layer.activation == "linear":
        return ()
    return (Activation(layer.activation, LEAKY_SLOPE if layer.activation == "leaky_relu" else 0),)
