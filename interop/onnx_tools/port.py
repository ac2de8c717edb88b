"""Runs an `.onnx` file as the port, and shows its intermediate values."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from interop.base.arrays import Arrays, named
from interop.base.errors import InputError
from interop.onnx_tools.reading import load_onnx
from interop.runs.prediction import Prediction

if TYPE_CHECKING:
    from interop.onnx_tools.feeds import Feed

_QUANTIZED = ("Quantize", "quantize", "QLinear", "Integer", "QGemm", "QAttention", "NBits")


class PortFailedError(InputError):
    """The file loads, and fails on some inputs."""


class OnnxPort:
    """A value is recorded under the name of the node that gives it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.feeds: dict[str, Feed] = {}
        self._model = model = load_onnx(path, leave_on_disk=True)
        import onnx

        from interop.onnx_tools import runtime, structure

        try:
            structure.require_text(model)
        except ValueError as error:
            raise InputError(f"{path} is damaged: {error}") from None
        graph = model.graph
        self._outputs = [output.name for output in graph.output]
        self._makers = {name: node for node in graph.node for name in node.output}
        self._tensors: dict[str, str] = {}
        varying = {value.name for value in structure.fed_inputs(model)}
        for node in graph.node:
            if any(structure.bodies(node)) or not varying.isdisjoint(node.input):
                varying.update(node.output)
                for tensor in filter(None, node.output):
                    taken = not node.name or node.name in self._tensors
                    self._tensors[tensor if taken else node.name] = tensor
        inner = [tensor for tensor in self._tensors.values() if tensor not in self._outputs]
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
        try:
            content = model.SerializeToString()
            self._session = runtime.open_session(content, optimize=False, folder=path.parent)
        except runtime.RuntimeRefusedError as error:
            raise InputError(f"{path}: {error}") from None
        floats = ("tensor(float)", "tensor(float16)", "tensor(double)")
        kept = {output.name for output in self._session.get_outputs() if output.type in floats}
        self._tensors = {name: tensor for name, tensor in self._tensors.items() if tensor in kept}
        self.versions = {"onnxruntime": runtime.VERSION}

    def pair_with(self, inputs: Arrays, *, cubes_are_channels_last: bool = False) -> None:
        """Settle how the file takes inputs like these, which are the reference's.

        A shape does not show where an image has its channels if it has as many rows and columns.
        """
        from interop.onnx_tools.feeds import pair_inputs

        try:
            self.feeds = pair_inputs(self._model, named(inputs), cubes_are_channels_last)
        except InputError as error:
            raise InputError(f"{self.path}: {error}") from None

    def predict(self, inputs: Arrays, *, with_layers: bool = True) -> Prediction:
        """Raises PortFailedError if the runtime cannot compute it."""
        from interop.onnx_tools import runtime

        given = named(inputs)
        fed = {name: feed.convert(given[feed.source]) for name, feed in self.feeds.items()}
        try:
            found = runtime.run_session(self._session, fed, None if with_layers else self._outputs)
        except runtime.RuntimeRefusedError as error:
            raise PortFailedError(f"{self.path}: {error}") from None
        arrays = {name: values for name, values in found.items() if _holds_numbers(values)}
        outputs = {name: arrays[name] for name in self._outputs if name in arrays}
        layers = {
            name: arrays[tensor]
            for name, tensor in self._tensors.items()
            if with_layers and tensor in arrays and arrays[tensor].size
        }
        return Prediction(inputs, outputs, layers)

    def quantizer(self, record: str | None, since: Collection[str]) -> str | None:
        """A node that computes in integers between these records and that one, or the outputs."""
        pending = [self._tensors[record]] if record else [*self._outputs]
        seen = {self._tensors[earlier] for earlier in since if earlier != record}
        while pending:
            if node := self._makers.get(pending.pop(0)):
                if any(marker in node.op_type for marker in _QUANTIZED):
                    return f"{node.name or node.output[0]} ({node.op_type})"
                pending += [tensor for tensor in node.input if tensor not in seen]
                seen.update(node.input)
        return None


def _holds_numbers(values: object) -> bool:
    return isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
