"""Runs an `.onnx` file as the port, and shows its intermediate values."""

from collections.abc import Collection
from pathlib import Path

import numpy as np

from interop.arrays import Array, Arrays, Tensors, named
from interop.errors import InputError
from interop.onnx_tools.reading import load_onnx
from interop.runs.prediction import Prediction
from interop.text.names import by_name, some_of

_QUANTIZED = ("Quantize", "quantize", "QLinear", "Integer", "QGemm", "QAttention", "NBits")


class OnnxPort:
    """A value is recorded under the name of the node that gives it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        model = load_onnx(path)
        import onnx

        from interop.onnx_tools import runtime, structure

        graph = model.graph
        self._inputs = {it.name: it.type.tensor_type for it in structure.fed_inputs(model)}
        self._types = {
            name: onnx.helper.tensor_dtype_to_np_dtype(it.elem_type)
            for name, it in self._inputs.items()
        }
        self._outputs = [it.name for it in graph.output]
        self._makers = {it: node for node in graph.node for it in node.output}
        self._tensors: dict[str, str] = {}
        varying = set(self._inputs)
        for node in graph.node:
            nested = any(it.HasField("g") for it in node.attribute)
            if nested or not varying.isdisjoint(node.input):
                varying.update(node.output)
                for tensor in filter(None, node.output):
                    taken = not node.name or node.name in self._tensors
                    self._tensors[tensor if taken else node.name] = tensor
        inner = [it for it in self._tensors.values() if it not in self._outputs]
        graph.output.extend(onnx.ValueInfoProto(name=it) for it in inner)
        try:
            self._session = runtime.open_session(model.SerializeToString(), optimize=False)
        except runtime.RuntimeRefusedError as error:
            raise InputError(f"{path}: {error}") from None
        floats = ("tensor(float)", "tensor(float16)", "tensor(double)")
        kept = {it.name for it in self._session.get_outputs() if it.type in floats}
        self._tensors = {name: it for name, it in self._tensors.items() if it in kept}
        self.versions = {"onnxruntime": runtime.VERSION}

    @property
    def batch_size(self) -> int | None:
        """If the file fixes one."""
        first = (it.shape.dim[0].dim_value for it in self._inputs.values() if it.shape.dim)
        return next(filter(None, first), None)

    def predict(self, inputs: Arrays) -> Prediction:
        """`inputs` are the reference's. They are paired by name, else in order."""
        given = named(inputs)
        pairs = by_name(given, self._inputs)
        free = [it for it in given if it not in pairs.values()]
        pairs |= zip([it for it in self._inputs if it not in pairs], free, strict=False)
        if missing := [repr(it) for it in self._inputs if it not in pairs]:
            raise InputError(f"{self.path} takes {some_of(missing)}, which the data lacks")
        feeds = {name: self._fitted(name, given[it]) for name, it in pairs.items()}
        wanted = list(dict.fromkeys([*self._outputs, *self._tensors.values()]))
        try:
            found: Tensors = dict(zip(wanted, self._session.run(wanted, feeds), strict=True))
        except Exception as error:
            raise InputError(f"{self.path} cannot be run on the data: {error}") from None
        outputs = {it: found[it] for it in self._outputs if isinstance(found[it], np.ndarray)}
        layers = {name: found[it] for name, it in self._tensors.items() if found[it].size}
        return Prediction(inputs, outputs, layers)

    def quantizer(self, record: str | None, since: Collection[str]) -> str | None:
        """A node that computes in integers between these records and that one, or the outputs."""
        pending = [self._tensors[record]] if record else [*self._outputs]
        seen = {self._tensors[it] for it in since if it != record}
        while pending:
            if node := self._makers.get(pending.pop(0)):
                if any(it in node.op_type for it in _QUANTIZED):
                    return f"{node.name or node.output[0]} ({node.op_type})"
                pending += [it for it in node.input if it not in seen]
                seen.update(node.input)
        return None

    def _fitted(self, name: str, values: Array) -> Array:
        """With its channels where the file has them."""
        declared = [it.dim_value or None for it in self._inputs[name].shape.dim]
        forms = [values]
        if values.ndim > 2:
            forms += [np.moveaxis(values, -1, 1), np.moveaxis(values, 1, -1)]
        for form in forms if self._inputs[name].HasField("shape") else ():
            sizes = zip(declared[1:], form.shape[1:], strict=False)
            if form.ndim == len(declared) and all(it in (None, size) for it, size in sizes):
                return np.ascontiguousarray(form, self._types[name])
        if None not in declared[1:] and np.prod(declared[1:]) == values[0].size:  # type: ignore[arg-type]
            values = values.reshape(len(values), *declared[1:])
        return np.ascontiguousarray(values, self._types[name])
