"""A quantized `.onnx` file as the port."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from interop.base.arrays import Array, Arrays, Tensors, named
from interop.base.errors import InputError, errors_in
from interop.onnx_tools import runtime, structure
from interop.onnx_tools.inputs import file_inputs
from interop.onnx_tools.quantized.copy import OnnxCopy
from interop.onnx_tools.quantized.on_loading import as_loaded
from interop.onnx_tools.quantized.optimized import optimized_session, showing
from interop.onnx_tools.quantized.program import Program
from interop.onnx_tools.quantized.sites import Sites
from interop.port_files.feeds import Feed, pair_inputs
from interop.port_files.protocol import PortFailedError
from interop.port_files.quantized import Clamp
from interop.runs.prediction import Prediction

_PLAIN, _OPTIMIZED = "without optimizations", "with optimizations on"


class QuantizedOnnx:
    ways: tuple[str, ...] = (_PLAIN, _OPTIMIZED)

    def __init__(self, path: Path, model: onnx.ModelProto) -> None:
        self.path = path
        self.versions = {"onnxruntime": runtime.VERSION}
        self.feeds: dict[str, Feed] = {}
        self._outputs = [output.name for output in model.graph.output]
        with self._loading():
            self._shipped = runtime.open_session(model.SerializeToString(), folder=path.parent)
        self._declared = {own.name: own for own in file_inputs(model)}
        fed = [value.name for value in structure.fed_inputs(model)]
        with errors_in(path):
            try:
                self._model = as_loaded(model, path.parent)
                self._program = Program(self._model, path.parent)
                self._sites = Sites(self._program, fed)
            except (ValueError, KeyError, IndexError, TypeError) as error:
                raise InputError(f"its weights and scales do not fit together: {error}") from None
        self.sites = [place.site for place in self._sites.places.values()]
        self.constants = list(self._sites.constants.values())

    def pair_with(self, inputs: Arrays, *, cubes_are_channels_last: bool = False) -> None:
        declared = [
            replace(own, dtype=np.dtype(np.float32)) if own.name in self._program.grids else own
            for own in self._declared.values()
        ]
        with errors_in(self.path):
            self.feeds = pair_inputs(declared, named(inputs), cubes_are_channels_last)

    def predict(self, inputs: Arrays, *, with_layers: bool = True) -> Prediction:
        return Prediction(inputs, self._outputs_among(self._run(self._shipped, inputs)))

    def site_values(self, inputs: Arrays, way: str) -> tuple[Tensors, Tensors]:
        session, shown_as = self._showing[way]
        found = self._run(session, inputs)
        values = {
            place.site.name: self._dequantized(tensor, found[shown_as[tensor]])
            for tensor, place in self._sites.places.items()
            if tensor in shown_as
        }
        return values, self._outputs_among(found)

    def float_copy(self, constants: Mapping[str, Array], clamps: Mapping[str, Clamp]) -> OnnxCopy:
        copy = OnnxCopy(
            self.path, self._model, self._program, self._sites, constants=constants, clamps=clamps
        )
        copy.feeds = self.feeds
        return copy

    @cached_property
    def _showing(self) -> dict[str, tuple[Any, dict[str, str]]]:
        """By way, a session and what it calls each site's tensor."""
        places, folder = self._sites.places, self.path.parent
        with self._loading():
            content = showing(self._model, places)
            plain = runtime.open_session(content, optimize=False, folder=folder)
            return {
                _PLAIN: (plain, {tensor: tensor for tensor in places}),
                _OPTIMIZED: optimized_session(self._model, places.values(), folder),
            }

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except runtime.RuntimeRefusedError as error:
            raise InputError(f"{self.path}: {error}") from None

    def _run(self, session: Any, inputs: Arrays) -> Tensors:
        """Its inputs, and all that the session shows."""
        given, grids = named(inputs), self._program.grids
        fed = {name: feed.convert(given[feed.source]) for name, feed in self.feeds.items()}
        for name in fed.keys() & grids.keys():
            fed[name] = grids[name].levels(fed[name]).astype(self._declared[name].dtype)
        try:
            return fed | runtime.run_session(session, fed)
        except runtime.RuntimeRefusedError as error:
            raise PortFailedError(f"{self.path}: {error}") from None

    def _dequantized(self, tensor: str, values: Array) -> Array:
        grid = self._program.grids.get(tensor) or self._program.weight_grids.get(tensor)
        if grid is None:
            return values
        if values.dtype == np.uint8 and grid.lowest < 0:  # The optimizer prefers unsigned levels.
            values = values.astype(np.int16) + grid.lowest
        return grid.values(values)

    def _outputs_among(self, found: Tensors) -> Tensors:
        arrays = (name for name in self._outputs if isinstance(found[name], np.ndarray))
        return {name: self._dequantized(name, found[name]) for name in arrays}
