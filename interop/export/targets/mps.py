"""Raw weights for Metal Performance Shaders, and a manifest that describes each layer.

MPS runs only on Apple's systems. Verification reads the files as MPS would, and is a simulation.
"""

import json
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

import numpy as np

from interop.base.arrays import Array, Tensors
from interop.export.mps.plan import Plan, UnsupportedError
from interop.export.mps.simulation import Entry, run_layer
from interop.export.verify import Check, Verifier
from interop.numerics.precision import FLOAT16, FLOAT32

MANIFEST = "mps_manifest.json"
FLOAT = np.dtype("<f4")


def write(verifier: Verifier, folder: Path) -> None:
    """Raises UnsupportedError. Only layers with weights are numbered."""
    entries, number = [], 0
    for layer in _plan(verifier).layers:
        files = {}
        if layer.weights is not None:
            number += 1
            for part, values in (("weights", layer.weights), ("bias", layer.bias)):
                files[part] = f"{part}_{number}.dat"
                (folder / files[part]).write_bytes(values.astype(FLOAT).tobytes(order="C"))
        entries.append({**layer.entry, "weights": None, "bias": None, **files})
    layout = "little-endian float32; weights[output][height][width][input]"
    manifest = {"layout": layout, "layers": entries, **verifier.source.interface.to_dict()}
    (folder / MANIFEST).write_bytes(json.dumps(manifest, indent=2).encode() + b"\n")


def verify(verifier: Verifier, folder: Path) -> list[Check]:
    plan, source, checks = _plan(verifier), verifier.source, list[Check]()
    [output] = source.interface.outputs.values()
    [first] = source.batch.values()
    # Its layers take any number of images, of one size.
    inputs = (x for batch in source.batches for x in batch.values())
    batches = list(takewhile(lambda x: x.shape[1:] == first.shape[1:], inputs))
    order = np.argsort(plan.input_places.ravel())
    how = "the files read back in MPS's layout; MPS itself was not run"

    def simulate(kernels: str, stored: str) -> tuple[Tensors, list[Tensors], bool]:
        """The first batch's layers, each batch's outputs, and whether any value overflows."""
        first_layers, outputs, overflows = None, [], False
        for x in batches:
            layers, y = _simulate(folder, x.reshape(len(x), -1)[:, order], kernels, stored)
            first_layers = first_layers or layers
            outputs.append({output.name: y.reshape(len(y), -1)[:, plan.places]})
            overflows |= any(np.isinf(values).any() for values in layers.values())
        return first_layers or {}, outputs, overflows

    for precision in (FLOAT32, FLOAT16):
        try:
            layers, shipped, overflows = simulate(precision.name, precision.name)
            if precision is FLOAT16 and overflows:
                layers, shipped, _ = simulate("float16", "float32")
                how += ". Its values pass float16's 65,504, so give it float32 images"
        except OverflowError as error:
            return [*checks, Check("mps", "differs", str(error), weights=precision.name)]
        except (OSError, LookupError, TypeError, ValueError) as error:
            return [Check("mps", "failed", f"its files cannot be read back: {error}")]
        outputs, layers = source.first_rows(shipped[0]), source.first_rows(layers)
        check = verifier.check("mps", how, shipped, outputs, layers, precision)
        checks.append(replace(check, result="simulated") if check.result == "verified" else check)
    return checks


def _plan(verifier: Verifier) -> Plan:
    if isinstance(plan := verifier.source.plan, UnsupportedError):
        raise plan
    return plan


@np.errstate(all="ignore")
def _simulate(folder: Path, rows: Array, kernels: str, stored: str) -> tuple[Tensors, Array]:
    """The last two are the types of the weights and of the images. Sums and biases are float32."""
    entries, layers = json.loads((folder / MANIFEST).read_bytes())["layers"], dict[str, Array]()
    image = rows.astype(stored).reshape(len(rows), *entries[0]["source"])
    for entry in entries:
        weights = bias = None
        if entry["weights"]:
            window = entry["descriptor"]
            inputs = 1 if entry["kind"] == "depthwise" else window["inputFeatureChannels"]
            size = window["kernelHeight"] * window["kernelWidth"] * inputs
            exact, bias = _read(folder, entry, "weights", size), _read(folder, entry, "bias", 1)
            weights = exact.astype(kernels).astype(np.float32)
            if (np.isinf(weights) & np.isfinite(exact)).any():
                raise OverflowError(f"a weight of {entry['name']} is beyond float16's 65,504")
        image = run_layer(entry, image.astype(np.float32), weights, bias).astype(stored)
        name = entry["endsAt"]
        if name in layers:
            name += "'" * len(layers)
        layers[name] = image
    return layers, image


def _read(folder: Path, entry: Entry, part: str, per_output: int) -> Array:
    content = (folder / entry[part]).read_bytes()
    if len(content) != (size := entry["outputs"] * per_output * FLOAT.itemsize):
        raise ValueError(
            f"{entry[part]}, of {entry['name']}, has {len(content):,} bytes, not {size:,}"
        )
    return np.frombuffer(content, FLOAT)
