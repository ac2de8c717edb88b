"""Runs a `.tflite` file as the port, and shows its intermediate values."""

from collections.abc import Iterable, Mapping
from typing import Any

from interop.base.arrays import Array, Arrays, Tensors, named
from interop.base.errors import errors_in
from interop.litert.flatbuffer import pack
from interop.litert.runtime import Runtime, Session
from interop.litert.signature import Signature
from interop.port_files.feeds import Feed, pair_inputs
from interop.runs.prediction import Prediction


class SignaturePort:
    """What all the forms of a file share: how they take inputs, and where they run."""

    def __init__(self, runtime: Runtime, signature: Signature) -> None:
        self.path, self.versions = runtime.path, runtime.versions
        self.feeds: dict[str, Feed] = {}
        self._runtime, self._signature = runtime, signature

    def pair_with(self, inputs: Arrays, *, cubes_are_channels_last: bool = False) -> None:
        with errors_in(self.path):
            declared = self._signature.file_inputs
            self.feeds = pair_inputs(declared, named(inputs), cubes_are_channels_last)

    def _open(self, model: Any, *, with_xnnpack: bool) -> Session:
        with errors_in(self.path):
            content = pack(model)
        has_state = self._signature.has_state
        return self._runtime.open(content, with_xnnpack=with_xnnpack, has_state=has_state)

    def _open_as_shipped(self, shown: Iterable[int] = ()) -> Session:
        """A file that is broken at every size must not pass for one that has a size baked in."""
        session = self._open(self._signature.showing(shown), with_xnnpack=True)
        # A free length is declared as 1, which a sound file may not take.
        if all(all((own.sizes or ())[1:]) for own in self._signature.file_inputs):
            session.require_sound()
        return session

    def _fed(self, inputs: Arrays, tensors: Mapping[str, int]) -> dict[int, Array]:
        given = named(inputs)
        return {tensors[name]: own.convert(given[own.source]) for name, own in self.feeds.items()}


class FloatPort(SignaturePort):
    """With XNNPACK, as it ships."""

    def __init__(self, runtime: Runtime, signature: Signature) -> None:
        super().__init__(runtime, signature)
        floats = [own for own in signature.varying if signature.type_of(own).startswith("FLOAT")]
        self._records = {signature.names[tensor]: tensor for tensor in floats}
        self._session = self._open_as_shipped(floats)

    def predict(self, inputs: Arrays, *, with_layers: bool = True) -> Prediction:
        records, outputs = self._records if with_layers else {}, self._signature.outputs
        fed = self._fed(inputs, self._signature.inputs)
        found = self._session.run(fed, [*outputs.values(), *records.values()])
        return prediction(inputs, picked(found, outputs), picked(found, records))


def picked(found: Mapping[int, Array], tensors: Mapping[str, int]) -> Tensors:
    return {name: found[tensor] for name, tensor in tensors.items()}


def prediction(inputs: Arrays, outputs: Tensors, layers: Tensors) -> Prediction:
    """Without the outputs that hold no real numbers, and the layers that are empty."""
    outputs = {name: values for name, values in outputs.items() if values.dtype.kind in "biuf"}
    return Prediction(inputs, outputs, {name: own for name, own in layers.items() if own.size})
