"""Runs an `.onnx` file as the port, and shows its intermediate values."""

from pathlib import Path
from typing import Any

import numpy as np
import onnx

from interop.base.arrays import Arrays, Tensors, named
from interop.base.errors import InputError, errors_in
from interop.onnx_tools import runtime, structure
from interop.onnx_tools.inputs import file_inputs
from interop.port_files.feeds import Feed, pair_inputs
from interop.port_files.protocol import PortFailedError
from interop.runs.prediction import Prediction

_FLOATS = ("tensor(float)", "tensor(float16)", "tensor(double)")


class OnnxPort:
    def __init__(
        self,
        path: Path,
        model: onnx.ModelProto,
        *,
        records: dict[str, str] | None = None,
        numbers: Tensors | None = None,
    ) -> None:
        """`records` has the tensor of each name. `numbers` are inputs that are always the same."""
        self.path, self.versions = path, {"onnxruntime": runtime.VERSION}
        self.feeds: dict[str, Feed] = {}
        self._numbers = numbers or {}
        self._declared = [own for own in file_inputs(model) if own.name not in self._numbers]
        self._outputs = [output.name for output in model.graph.output]
        records = _by_node(model) if records is None else records
        inner = [
            tensor for tensor in dict.fromkeys(records.values()) if tensor not in self._outputs
        ]
        model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        try:
            content = model.SerializeToString()
            self._session = runtime.open_session(content, optimize=False, folder=path.parent)
        except runtime.RuntimeRefusedError as error:
            raise InputError(f"{path}: {error}") from None
        kept = {output.name for output in self._session.get_outputs() if output.type in _FLOATS}
        self._records = {name: tensor for name, tensor in records.items() if tensor in kept}

    def pair_with(self, inputs: Arrays, *, cubes_are_channels_last: bool = False) -> None:
        with errors_in(self.path):
            self.feeds = pair_inputs(self._declared, named(inputs), cubes_are_channels_last)

    def predict(self, inputs: Arrays, *, with_layers: bool = True) -> Prediction:
        found = self._run(self._fed(inputs), None if with_layers else self._outputs)
        layers = {
            name: found[tensor]
            for name, tensor in self._records.items()
            if with_layers and _holds_numbers(found[tensor]) and found[tensor].size
        }
        return Prediction(inputs, self._outputs_among(found), layers)

    def _fed(self, inputs: Arrays) -> Tensors:
        given = named(inputs)
        fed = {name: feed.convert(given[feed.source]) for name, feed in self.feeds.items()}
        return self._numbers | fed

    def _run(self, fed: Tensors, tensors: list[str] | None) -> dict[str, Any]:
        try:
            return runtime.run_session(self._session, fed, tensors)
        except runtime.RuntimeRefusedError as error:
            raise PortFailedError(f"{self.path}: {error}") from None

    def _outputs_among(self, found: dict[str, Any]) -> Tensors:
        return {name: found[name] for name in self._outputs if _holds_numbers(found[name])}


def _by_node(model: onnx.ModelProto) -> dict[str, str]:
    """Each value that depends on an input, under the name of the node that gives it."""
    records: dict[str, str] = {}
    varying = {value.name for value in structure.fed_inputs(model)}
    for node in model.graph.node:
        if any(structure.bodies(node)) or not varying.isdisjoint(node.input):
            varying.update(node.output)
            for tensor in filter(None, node.output):
                taken = not node.name or node.name in records
                records[tensor if taken else node.name] = tensor
    return records


def _holds_numbers(values: object) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
