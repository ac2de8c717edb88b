"""Chooses the signatures of a `.tflite` file that stand for the model."""

from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from interop.base.arrays import Arrays, named
from interop.base.errors import InputError
from interop.graph.evaluator import Evaluator
from interop.inference.batch import Settings
from interop.inference.file_port.batches import batch_sizes, row_count, some_rows
from interop.inference.file_port.size_trials import takes
from interop.layers.outputs import required_outputs
from interop.litert.opening import EntryPoint
from interop.port_files.feeds import pair_inputs
from interop.port_files.protocol import PortFile
from interop.text.names import listed, quoted


def named_signature(path: Path, signatures: Mapping[str, EntryPoint], name: str) -> EntryPoint:
    if name not in signatures:
        known = listed(signatures) if any(signatures) else "none"
        raise InputError(f"{path} has no signature {quoted(name)}; it has {known}")
    return signatures[name]


def fitting_ports(
    path: Path, signatures: Mapping[str, EntryPoint], settings: Settings, inputs: Arrays
) -> dict[str, PortFile]:
    """Of those that take all of these inputs, and give outputs of the model's sizes."""
    ports = {
        name: port
        for name, port in _taking(signatures, inputs)
        if _has_the_outputs(port, settings, inputs)
    }
    if not ports:
        described = "; ".join(
            f"{quoted(name)} takes {', '.join(own.text for own in entry.inputs) or 'nothing'}"
            for name, entry in signatures.items()
        )
        raise InputError(
            f"no signature of {path} takes the data's inputs and gives outputs of the model's "
            f"sizes: {described}. Name one with --signature"
        )
    return ports


def _taking(signatures: Mapping[str, EntryPoint], inputs: Arrays) -> Iterator[tuple[str, PortFile]]:
    for name, entry in signatures.items():
        try:
            feeds = pair_inputs(entry.inputs, named(inputs), cubes_are_channels_last=False)
        except InputError:
            continue
        if len(feeds) == len(named(inputs)):
            yield name, entry.port()


def _has_the_outputs(port: PortFile, settings: Settings, inputs: Arrays) -> bool:
    port.pair_with(inputs)
    fixed = [feed.batch_size for feed in port.feeds.values() if feed.batch_size]
    network, rows = settings.network, row_count(inputs)
    sizes = fixed[:1] or reversed(batch_sizes(inputs))
    batches = (some_rows(inputs, np.arange(size) % rows) for size in sizes)
    batch = next((own for own in batches if takes(network, own)), None)
    if batch is None:
        return False
    graph = network.graph(network.shaped(batch), {})
    evaluator, required = Evaluator(graph), required_outputs(graph, settings.outputs)
    expected = Counter(evaluator.value(graph.outputs[name]).size for name in required)
    outputs = named(port.predict(batch, with_layers=False).outputs)
    return expected <= Counter(values.size for values in outputs.values())
