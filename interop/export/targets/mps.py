"""Raw weights for Metal Performance Shaders: little-endian float32, outputs first.

MPS runs only on Apple's systems. Verification reads the files as MPS would, and is a simulation.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from interop.arrays import Array
from interop.export.activations import KINDS, Activation
from interop.export.network import Dense, to_half
from interop.export.probe import Check, Probe

MANIFEST = "mps_manifest.json"
FLOAT = np.dtype("<f4")


def write(probe: Probe, folder: Path) -> None:
    entries = []
    for number, layer in enumerate(probe.network.layers, 1):
        weights, bias = f"weights_{number}.dat", f"bias_{number}.dat"
        (folder / weights).write_bytes(layer.kernel.T.astype(FLOAT).tobytes(order="C"))
        (folder / bias).write_bytes(layer.bias.astype(FLOAT).tobytes())
        entries.append(
            {
                "name": layer.name,
                "inputs": len(layer.kernel),
                "outputs": len(layer.bias),
                "weights": weights,
                "bias": bias,
                "activations": [_neuron(activation) for activation in layer.activations],
            }
        )
    manifest = {
        "layout": "little-endian float32; weights[output][input]",
        "layers": entries,
        **probe.network.interface(),
    }
    (folder / MANIFEST).write_bytes(json.dumps(manifest, indent=2).encode() + b"\n")


def verify(probe: Probe, folder: Path) -> list[Check]:
    try:
        entries = json.loads((folder / MANIFEST).read_bytes())["layers"]
        layers = [_read_layer(entry, folder) for entry in entries]
        got = _in_float32(layers, probe.inputs)
    except (OSError, KeyError, TypeError, ValueError) as error:
        return [Check("mps", "failed", f"its files cannot be read back: {error}")]
    halved = [replace(layer, kernel=to_half(layer.kernel)) for layer in layers]
    how = "the files read back in MPS's layout; MPS itself was not run"
    half = probe.judge("mps", _in_float32(halved, probe.inputs), how, simulated=True, half=True)
    if not all(np.isfinite(layer.kernel).all() for layer in halved):
        half = replace(half, result="differs", detail="a weight is beyond float16's 65,504")
    return [probe.judge("mps", got, how, simulated=True), half]


def _neuron(activation: Activation) -> dict[str, Any]:
    kind = activation.kind
    a, b = (1.0, 1.0) if kind.neuron_scales else (float(activation.alpha), 0.0)
    return {"name": activation.name, "neuron": kind.neuron, "a": a, "b": b}


def _read_layer(entry: dict[str, Any], folder: Path) -> Dense:
    activations = []
    for found in entry["activations"]:
        activation = Activation(found["name"], float(found["a"]))
        if not activation.takes_alpha:
            activation = Activation(found["name"])
        if activation.name not in KINDS or found != _neuron(activation):
            raise ValueError(f"{MANIFEST} has an activation that contradicts itself: {found}")
        activations.append(activation)
    weights = _read(folder / entry["weights"], entry["outputs"] * entry["inputs"])
    kernel = weights.reshape(entry["outputs"], entry["inputs"]).T
    bias = _read(folder / entry["bias"], entry["outputs"])
    return Dense(entry["name"], kernel, bias, tuple(activations))


def _read(path: Path, count: int) -> Array:
    content = path.read_bytes()
    if len(content) != count * FLOAT.itemsize:
        raise ValueError(f"{path.name} has {len(content):,} bytes, not {count * FLOAT.itemsize:,}")
    return np.frombuffer(content, FLOAT)


def _in_float32(layers: list[Dense], x: Array) -> Array:
    with np.errstate(all="ignore"):
        for layer in layers:
            x = x @ layer.kernel + layer.bias
            for activation in layer.activations:
                x = activation(x)
    return x
