"""Runs a quantized ONNX program in floats."""

from collections.abc import Collection, Iterator, Mapping
from copy import deepcopy
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper

from interop.base.arrays import Array, Arrays, Tensors
from interop.onnx_tools import structure
from interop.onnx_tools.port import OnnxPort
from interop.onnx_tools.quantized.lowering import MADE
from interop.onnx_tools.quantized.program import Program
from interop.onnx_tools.quantized.sites import Place, Sites
from interop.onnx_tools.quantized.stored import read_by
from interop.port_files.quantized import Clamp, before_its_clamp

_ONE, _ZERO = np.ones((), np.float32), np.zeros((), np.float32)


class OnnxCopy(OnnxPort):
    """What follows a site reads its result × `kept` + `given`, which are fed as the weights are."""

    def __init__(
        self,
        path: Path,
        model: onnx.ModelProto,
        program: Program,
        sites: Sites,
        *,
        constants: Mapping[str, Array],
        clamps: Mapping[str, Clamp],
    ) -> None:
        self._places = {place.site.name: place for place in sites.places.values()}
        self._clamps, self._numbers = clamps, dict(program.numbers)
        self._numbers |= {holder: weight.values for holder, weight in program.weights.items()}
        for holder, constant in sites.constants.items():
            self._numbers[holder] = np.asarray(
                constants.get(constant.name, constant.values), order="C"
            )
        self._inputs = {value.name for value in structure.fed_inputs(model)}
        self._renamed = {
            place.tensor: _of(place, "held")
            for place in sites.places.values()
            if place.tensor in self._inputs
        }
        self._results = {name: tensor for tensor, name in sites.records.items()}
        nodes = [node for tensor in self._renamed for node in self._holding(sites.places[tensor])]
        for node in program.nodes:
            nodes += self._with_sites(node, sites.places)
        copy = _with_nodes(model, nodes, in_floats=program.grids, fed=self._numbers)
        order = {name: place for place, node in enumerate(nodes) for name in node.output}
        shown = [pair for pair in self._results.items() if pair[1] in order]
        records = dict(sorted(shown, key=lambda pair: order[pair[1]]))
        super().__init__(path, copy, records=records, numbers=self._numbers)

    def results(
        self, inputs: Arrays, names: Collection[str], held: Mapping[str, Array] = {}
    ) -> tuple[Tensors, Tensors]:
        fed = self._fed(inputs)
        for name, values in held.items():
            place = self._places[name]
            fed |= {_of(place, "kept"): _ZERO, _of(place, "given"): np.asarray(values, order="C")}
        tensors = [self._results[name] for name in names]
        computed = [tensor for tensor in tensors if tensor not in fed]
        found = fed | self._run(fed, list(dict.fromkeys([*computed, *self._outputs])))
        records = {name: found[self._results[name]] for name in names}
        return records, self._outputs_among(found)

    def quick_outputs(self, inputs: Arrays, held: Mapping[str, Array]) -> Tensors:
        return self.results(inputs, (), held)[1]

    def _with_sites(self, node: NodeProto, places: Mapping[str, Place]) -> Iterator[NodeProto]:
        place = places.get(node.output[0])
        if node.op_type != "QuantizeLinear":
            changed = deepcopy(node)
            changed.input[:] = [self._renamed.get(name, name) for name in node.input]
            if place:
                changed.output[0] = _of(place, "own")
            yield changed
        if place:
            yield from self._holding(place)

    def _holding(self, place: Place) -> Iterator[NodeProto]:
        name, target = place.site.name, self._renamed.get(place.tensor, place.tensor)
        result = place.source
        if place.source == place.tensor and place.tensor not in self._inputs:
            result = _of(place, "own")
        elif place.source != place.tensor:
            result = self._renamed.get(result, result)
        if clamp := self._clamps.get(name):
            if name in self._results:
                self._results[before_its_clamp(name)] = result
            for kind, end in (("Max", clamp.low), ("Min", clamp.high)):
                if np.isfinite(end):
                    self._numbers[_of(place, f"{kind} end")] = np.array(end, np.float32)
                    yield _node(kind, [result, _of(place, f"{kind} end")], _of(place, kind))
                    result = _of(place, kind)
        self._results[name] = result
        self._numbers |= {_of(place, "kept"): _ONE, _of(place, "given"): _ZERO}
        yield _node("Mul", [result, _of(place, "kept")], _of(place, "part"))
        yield _node("Add", [_of(place, "part"), _of(place, "given")], target)


def _of(place: Place, role: str) -> str:
    return f"{MADE}{place.tensor}/{role}"


def _node(kind: str, inputs: list[str], output: str) -> NodeProto:
    return helper.make_node(kind, inputs, [output])


def _with_nodes(
    model: onnx.ModelProto, nodes: list[NodeProto], in_floats: Collection[str], fed: Collection[str]
) -> onnx.ModelProto:
    read = {output.name for output in model.graph.output}.union(*map(read_by, nodes))
    initializers = [tensor for tensor in model.graph.initializer if tensor.name in read]
    unread = {tensor.name for tensor in model.graph.initializer} - read
    inputs = [value for value in model.graph.input if value.name not in unread]
    inputs += [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in fed]
    graph = helper.make_graph(nodes, model.graph.name, inputs, model.graph.output, initializers)
    for number, node in enumerate(graph.node):
        node.name = f"{number}: {node.name}"  # The runtime wants each to have its own.
    for value in (*graph.input, *graph.output):
        if value.name in in_floats:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    return helper.make_model(
        graph,
        ir_version=model.ir_version,
        opset_imports=model.opset_import,
        functions=model.functions,
    )
