"""An `.onnx` file as the reference for inference."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnx.inliner

from interop.arrays import Array, Arrays, Tensors, named
from interop.errors import InputError
from interop.models.batches import RowShape, in_order, reshape_rows
from interop.models.graph import Graph, Layer, Node, needed
from interop.models.onnx.call import Call, calls, stored
from interop.models.onnx.describe import operations
from interop.models.onnx.nodes import nodes
from interop.models.onnx.plain import PlainRun
from interop.models.onnx.trace import Trace
from interop.onnx_tools.reading import load_onnx

OLDEST_OPSET = 7
_READ_SETTINGS = ("Clip", "Dropout", "OneHot", "Pad", "Pow", "Range", "Resize", "Upsample")
_READ_WEIGHTS = ("Conv", "Gemm", "MatMul", "Normalization", "PRelu")


class Declared(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: RowShape | None


class OnnxNetwork:
    """Errors name the file, and the node where there is one."""

    def __init__(self, path: Path) -> None:
        self.name = "ONNX"
        self.versions = {"onnx": onnx.__version__}
        self._path = path
        model = load_onnx(path, leave_on_disk=True)
        with self._naming_the_file():
            try:
                model = onnx.inliner.inline_local_functions(model) if model.functions else model
                self._stored = stored(model.graph, str(path.parent))
            except Exception as error:  # NumPy's, onnx's and its C++ library's.
                reason = " ".join(str(error).split())[:300]
                raise InputError(f"its weights or functions cannot be read: {reason}") from None
            self._inputs = {
                str(it.name): it.type for it in model.graph.input if it.name not in self._stored
            }
            self._outputs = [str(it.name) for it in model.graph.output]
            self._steps = self._needed_steps(model)
        self.input_names = list(self._inputs)
        self.start = self._weights({str(it.name) for it in model.graph.initializer})
        self._plain = PlainRun(path, self.start)

    @property
    def inputs(self) -> list[Declared]:
        found = []
        for name, kind in self._inputs.items():
            tensor = kind.tensor_type
            if tensor.elem_type not in onnx.helper.get_all_tensor_dtypes():
                raise InputError(f"{self._path}: its input {name!r} is not a tensor")
            sizes = tuple(it.dim_value if it.dim_value > 0 else None for it in tensor.shape.dim)
            dtype = np.dtype(onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type))
            found.append(Declared(name, dtype, sizes if tensor.HasField("shape") else None))
        return found

    def shaped(self, inputs: Arrays) -> Arrays:
        given = in_order("inputs", inputs, self.input_names)
        shaped = {it.name: self._fitted(it, x) for it, x in zip(self.inputs, given, strict=True)}
        return shaped if len(shaped) != 1 else next(iter(shaped.values()))

    def graph(self, inputs: Arrays, weights: Tensors) -> Graph:
        fed = dict(zip(self._inputs, named(inputs).values(), strict=True))
        in_float32 = all(it.dtype != np.float64 for it in self.start.values())
        with self._naming_the_file():
            trace = Trace(self._steps, self._stored | weights | fed, fed, self.start, in_float32)
            if missing := [it for it in self._outputs if it not in trace.shapes]:
                raise InputError(f"nothing computes its output {missing[0]!r}")
            described = operations(trace)
        kept = needed(trace.nodes, self._outputs)
        layers = [
            Layer(it, node.layer, trace.producers[it].kind)
            for node in kept
            for it in node.outputs
            if it in trace.floats and it in trace.varying
        ]
        images = [it.shape for it in fed.values() if it.ndim > 3]
        return Graph(
            kept,
            trace.given,
            inputs=_by_name(self.input_names),
            outputs=_by_name(self._outputs),
            layers=layers,
            operations=described,
            # Converters from TensorFlow keep its inputs, and transpose them at once.
            channels_first=not any(it[-1] in (1, 3, 4) and it[1] > 4 for it in images),
        )

    def plain_outputs(self, inputs: Arrays, weights: Tensors) -> Tensors | None:
        """What ONNX Runtime makes of the file itself. None if it cannot load or run it."""
        fed = dict(zip(self._inputs, named(inputs).values(), strict=True))
        results = self._plain.run(fed | weights)
        if results is None:
            return None
        return {name: results[tensor] for name, tensor in _by_name(self._outputs).items()}

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self._path}: {error}") from None

    def _needed_steps(self, model: onnx.ModelProto) -> list[tuple[Call, Node]]:
        opsets = [it.version for it in model.opset_import if it.domain in ("", "ai.onnx")]
        opset = max(opsets, default=OLDEST_OPSET)
        if opset < OLDEST_OPSET:
            raise InputError(f"its opset is {opset}, and {OLDEST_OPSET} is the oldest supported")
        steps = {node: call for call in calls(model.graph, opset) for node in nodes(call)}
        read = {*self._outputs, *(it for node in steps for it in node.inputs)}
        computed = {it for node in steps for it in node.outputs}
        for call in steps.values():
            if lacking := [it for it in call.outputs if it in read and it not in computed]:
                raise InputError(f"{call} cannot give its output {lacking[0]!r} in float64")
        return [(steps[it], it) for it in needed(list(steps), self._outputs)]

    def _weights(self, initializers: set[str]) -> Tensors:
        """In the order used. A file stores settings, such as an ε, in the same way."""
        found = {}
        for call, node in self._steps:
            for name in node.inputs:
                if name in initializers and call.kind not in _READ_SETTINGS:
                    values = self._stored[name]
                    is_weight = values.size > 1 or any(it in call.kind for it in _READ_WEIGHTS)
                    if values.dtype.kind == "f" and (is_weight or values.shape == (1,)):
                        found[name] = values
        return found

    def _fitted(self, declared: Declared, values: Array) -> Array:
        name, dtype, shape = declared
        what = "inputs" if len(self._inputs) == 1 else f"input {name!r}"
        values = values if shape is None else _in_shape(what, values, shape)
        if dtype.kind not in "biu":
            return values if values.dtype.kind == "f" else values.astype(np.float64)
        with np.errstate(invalid="ignore"):
            whole = values.astype(dtype)
        if (wrong := values[whole != values]).size:
            raise InputError(f"the model takes its {what} as {dtype}, and got {wrong[0]:g}")
        return whole


def _by_name(tensors: list[str]) -> dict[str, str]:
    return {"": tensors[0]} if len(tensors) == 1 else {it: it for it in tensors}


def _in_shape(what: str, values: Array, sizes: RowShape) -> Array:
    if not sizes or not values.ndim:
        if values.size != 1 or any(it not in (1, None) for it in sizes):
            raise InputError(f"the {what} has shape {values.shape}, and the model takes {sizes}")
        return values.reshape([1] * len(sizes))
    try:
        values = reshape_rows(what, values, sizes[1:])
    except InputError:
        moved = np.moveaxis(values, -1, 1) if values.ndim == len(sizes) > 2 else None
        if moved is None or any(
            a not in (None, b) for a, b in zip(sizes[1:], moved.shape[1:], strict=True)
        ):
            raise
        values = moved
    if sizes[0] not in (None, len(values)):
        raise InputError(
            f"the batch has {len(values)} rows, and the model takes exactly {sizes[0]}: record "
            "batches of that size, or export the model with a free batch size"
        )
    return values
