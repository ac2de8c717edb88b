"""Runs the reference's own file in ONNX Runtime, to see that the float64 graph means the same."""

from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from interop.base.arrays import Tensors
from interop.onnx_tools import runtime
from interop.onnx_tools.reading import load_onnx
from interop.onnx_tools.structure import FIRST_IR_WITH_PLAIN_INITIALIZERS, tensor_type


class PlainRun:
    """The weights become optional inputs, so one session serves whichever are replaced."""

    def __init__(self, path: Path, weights: Collection[str]) -> None:
        self._path = path
        self._weights = weights
        self._elements: dict[str, int] = {}

    def run(self, given: Tensors) -> dict[str, Any] | None:
        """From inputs and weights by their names in the file. None if the runtime refuses."""
        if self._session is None:
            return None
        if any("float8" in output.type for output in self._session.get_outputs()):
            return None  # It would give their bytes.
        feeds = {}
        for name, values in given.items():
            dtype = onnx.helper.tensor_dtype_to_np_dtype(self._elements[name])
            with np.errstate(over="ignore"):
                feeds[name] = np.asarray(values, dtype, order="C")
        try:
            return runtime.run_session(self._session, feeds)
        except runtime.RuntimeRefusedError:
            return None

    @cached_property
    def _session(self) -> Any:
        model = load_onnx(self._path, leave_on_disk=True)
        model.ir_version = max(model.ir_version, FIRST_IR_WITH_PLAIN_INITIALIZERS)
        declared = {value.name for value in model.graph.input}
        for tensor in model.graph.initializer:
            if tensor.name in self._weights and tensor.name not in declared:
                model.graph.input.append(
                    onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
                )
        self._elements = {
            value.name: tensor_type(value.type).elem_type for value in model.graph.input
        }
        try:
            return runtime.open_session(
                model.SerializeToString(), optimize=False, folder=self._path.parent
            )
        except runtime.RuntimeRefusedError:
            return None
