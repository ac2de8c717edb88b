"""An `.onnx` file as the reference for inference."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from math import prod
from pathlib import Path

import numpy as np
import onnx
import onnx.inliner

from interop.base.arrays import Arrays, Tensors, each, named
from interop.base.errors import InputError
from interop.frontends.onnx.call import Call, Types, calls, stored
from interop.frontends.onnx.describe import operations
from interop.frontends.onnx.element_types import element_types
from interop.frontends.onnx.fixed_batch import parts_of
from interop.frontends.onnx.inputs import Inputs, has_no_elements
from interop.frontends.onnx.nodes import nodes
from interop.frontends.onnx.plain import PlainRun
from interop.frontends.onnx.trace import Trace
from interop.frontends.skeleton import Skeleton
from interop.graph.calling import own_outputs
from interop.graph.graph import Graph, Layer, Node, OwnCall, needed
from interop.numerics.precision import BFLOAT16, FLOAT16, FLOAT32
from interop.onnx_tools.reading import load_onnx
from interop.onnx_tools.structure import require_text

OLDEST_OPSET = 7
_READ_SETTINGS = ("Clip", "Dropout", "OneHot", "Pad", "Pow", "Range", "Resize", "Upsample")
_READ_WEIGHTS = ("Conv", "Gemm", "MatMul", "Normalization", "PRelu")


class OnnxNetwork:
    """Errors name the file, and the node where there is one."""

    def __init__(self, path: Path) -> None:
        self.name = "ONNX"
        self.versions = {"onnx": onnx.__version__}
        self._path = path
        model = load_onnx(path, leave_on_disk=True)
        with self._naming_the_file():
            model = onnx.inliner.inline_local_functions(model) if model.functions else model
            require_text(model)
            self._stored = stored(model.graph, str(path.parent))
            self._inputs = Inputs(model, self._stored)
            self._outputs = [output.name for output in model.graph.output]
            self._empty = {output.name for output in model.graph.output if has_no_elements(output)}
            types = element_types(model)
            self._steps = self._needed_steps(model, types)
        self.input_names: Sequence[str] = self._inputs.required
        self.input_order: Sequence[str] = [*self._inputs.required, *self._inputs.defaults]
        self.tied: Collection[str] = ()
        self.start = self._weights({tensor.name for tensor in model.graph.initializer})
        computed_in = {dtype.name for dtype in types.computed_in}
        halves = (own for own in (BFLOAT16, FLOAT16) if own.name in computed_in)
        self._precision = next(halves, FLOAT32)
        self._plain = PlainRun(path, self.start)

    def shaped(self, inputs: Arrays) -> Arrays:
        return self._inputs.shaped(inputs)

    def graph(self, inputs: Arrays, weights: Tensors) -> Graph:
        fed = self._inputs.fed(inputs)
        given = self._stored | self._inputs.defaults | weights
        in_float32 = all(weight.dtype != np.float64 for weight in self.start.values())
        with self._naming_the_file():
            parts = parts_of(fed, self._inputs.declared)
            own = self.start.keys() - fed.keys()
            trace = Trace(self._steps, given | parts.part(fed, 0), fed, own, in_float32)
            if parts.count > 1 and trace.sized_by_inputs:
                raise parts.sized_by_values(trace.sized_by_inputs[0].name)
            for name in self._outputs:
                if name not in trace.shapes:
                    raise InputError(f"nothing computes its output {name!r}")
                if name not in trace.numeric:
                    raise InputError(f"its output {name!r} is not a tensor of numbers")
            described = list(operations(trace))
        outputs = self._named_outputs({name: prod(trace.shapes[name]) for name in self._outputs})
        kept = needed(trace.nodes, list(outputs.values()))
        layers = [
            Layer(tensor, node.layer, trace.producers[tensor].kind)
            for node in kept
            for tensor in node.outputs
            if tensor in trace.floats and tensor in trace.varying and 0 not in trace.shapes[tensor]
        ]
        images = [values.shape for values in fed.values() if values.ndim > 3]
        return Graph(
            parts.nodes(kept, trace.shapes),
            trace.given | fed,
            inputs=dict(zip(named(inputs), fed, strict=True)),
            outputs=outputs,
            layers=layers,
            operations=described,
            # Converters from TensorFlow keep its inputs, and transpose them at once.
            channels_first=not any(shape[-1] in (1, 3, 4) and shape[1] > 4 for shape in images),
            precision=self._precision,
            lone_name=outputs.get("", ""),
        )

    def plain_outputs(self, inputs: Arrays, weights: Tensors) -> Tensors | None:
        """What ONNX Runtime makes of the file itself. None if it cannot load or run it."""
        fed = self._inputs.fed(inputs)
        with self._naming_the_file():
            parts = parts_of(fed, self._inputs.declared)
        given = self._inputs.empty | weights
        runs = []
        for number in range(parts.count):
            if (results := self._plain.run(given | parts.part(fed, number))) is None:
                return None
            runs.append(results)
        outputs = self._named_outputs({name: runs[0][name].size for name in self._outputs})
        return {
            name: parts.joined([run[tensor] for run in runs]) for name, tensor in outputs.items()
        }

    def own_calls(self) -> AbstractContextManager[Callable[[Arrays], OwnCall]]:
        return nullcontext(self._own_call)

    def as_taken(self, inputs: Arrays) -> Arrays:
        fed = self._inputs.fed(inputs)
        return each(np.copy, fed if isinstance(inputs, dict) else next(iter(fed.values())))

    def _own_call(self, inputs: Arrays) -> OwnCall:
        """It returns a lone array, or several by name."""
        inputs = self.shaped(inputs)
        outputs = own_outputs(self, inputs)
        skeleton = Skeleton(outputs.get("", outputs), lambda path, _: path, np.array)
        lone_name = self._named_outputs(dict.fromkeys(self._outputs, 0)).get("", "")
        return OwnCall(inputs, outputs, skeleton, lone_name)

    def _named_outputs(self, sizes: dict[str, int]) -> dict[str, str]:
        """Without those that can never hold a number."""
        kept = [name for name in self._outputs if sizes[name] or name not in self._empty]
        return {"": kept[0]} if len(kept) == 1 else {name: name for name in kept}

    @contextmanager
    def _naming_the_file(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self._path}: {error}") from None
        except Exception as error:  # NumPy's, onnx's and its C++ library's.
            reason = " ".join(str(error).split())[:300]
            raise InputError(f"{self._path} is damaged, or cannot be read: {reason}") from None

    def _needed_steps(self, model: onnx.ModelProto, types: Types) -> list[tuple[Call, Node]]:
        standard = (own.version for own in model.opset_import if own.domain in ("", "ai.onnx"))
        opset = max(standard, default=OLDEST_OPSET)
        if opset < OLDEST_OPSET:
            raise InputError(f"its opset is {opset}, and {OLDEST_OPSET} is the oldest supported")
        steps = {node: call for call in calls(model.graph, opset, types) for node in nodes(call)}
        return [(steps[node], node) for node in needed(list(steps), self._outputs)]

    def _weights(self, initializers: set[str]) -> Tensors:
        """In the order used. A file stores settings, such as an ε, in the same way."""
        found = {}
        for call, node in self._steps:
            for name in node.inputs:
                if name in initializers and call.kind not in _READ_SETTINGS:
                    values = self._stored[name]
                    is_weight = values.size > 1 or any(word in call.kind for word in _READ_WEIGHTS)
                    if values.dtype.kind == "f" and (is_weight or values.shape == (1,)):
                        found[name] = values
        return found
