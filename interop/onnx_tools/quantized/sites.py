"""Finds the sites of a quantized ONNX program, and the weights that each is computed from."""

from dataclasses import dataclass, replace

from onnx import NodeProto

from interop.onnx_tools.quantized.lowering import MADE
from interop.onnx_tools.quantized.program import MOVES, Program
from interop.onnx_tools.quantized.stored import attribute, operand, readers_of
from interop.port_files.quantized import Constant, RoundedInput, Rounding, Site

_ROUNDINGS: dict[str, Rounding] = {"Softmax": "by table", "Resize": "twice"}
"""ONNX Runtime's other kernels rescale in floats. Its Resize of levels truncates."""
_FIXED_RANGES = ("Softmax", "Sigmoid", "Tanh")
_CLAMPS = ("Relu", "Clip")
_CHANNELS_FIRST = ("Conv", "ConvTranspose")
_NEVER_CLAMPED = (*_CLAMPS, "Gelu", "HardSwish", "Mish", "LeakyRelu", "Elu")
"""Activations. Some have so little below zero that their range starts there."""


@dataclass(frozen=True, eq=False)
class Place:
    site: Site
    source: str
    """The tensor that its operator gives."""
    tensor: str
    """The one that later nodes read, and that the runtime can show."""
    only_moves_levels: bool = False


class Sites:
    def __init__(self, program: Program, inputs: list[str]) -> None:
        self._program, self._readers = program, readers_of(program.nodes)
        self._makers = {name: node for node in program.nodes for name in node.output}
        self.records: dict[str, str] = {}
        """The name of each tensor that depends on an input, in the order computed."""
        self.places: dict[str, Place] = {}
        """By the tensor that later nodes read."""
        self.constants: dict[str, Constant] = {}
        """By the tensor that holds each."""
        self._varying = set(inputs)
        self._names = set[str]()
        for name in inputs:
            self.records[name] = self._fresh(name)
            if name in program.grids:
                site = Site(name=name, operator="", grid=program.grids[name])
                self.places[name] = Place(site, name, name)
        self._waiting: dict[str, list[tuple[str, int | None]]] = {}
        """By a site's source: the tensors of its weights, each with its axis of outputs."""
        self._rounded_inputs: dict[str, tuple[str, str]] = {}
        self._weights_in = {name: [name] for name in program.weights}
        for node in program.nodes:
            self._visit(node)

    def _fresh(self, *names: str) -> str:
        name = next((own for own in names if own and own not in self._names), f"{names[-1]}'")
        self._names.add(name)
        return name

    def _visit(self, node: NodeProto) -> None:
        weights = [own for name in node.input for own in self._weights_in.get(name, ())]
        has_bodies = any(own.HasField("g") for own in node.attribute)
        if (
            self._varying.isdisjoint(node.input)
            and not has_bodies
            and node.op_type != "QuantizeLinear"
        ):
            self._weights_in.update(dict.fromkeys(node.output, weights))
            return
        self._varying.update(node.output)
        output = node.output[0]
        if node.op_type == "QuantizeLinear":
            self._add(node.input[0], output, node.name)
            return
        if not node.name.startswith(MADE):
            for name in filter(None, node.output):
                self.records[name] = self._fresh(node.name, name)
        if weights:
            end = self._end(output)
            self._waiting.setdefault(end, []).extend((own, _axis(node, own)) for own in weights)
            if self._may_round_its_input(node):
                self._rounded_inputs[end] = node.input[0], node.input[1]
        if output in self._waiting and not self._is_quantized(output):
            self._add(output, output, "")

    def _may_round_its_input(self, node: NodeProto) -> bool:
        """The optimizer turns a product of floats with quantized weights into one of integers."""
        if node.output[0] in self._program.dynamic:
            return True
        is_product = node.op_type in ("MatMul", "Gemm") and node.input[1] in self._program.weights
        maker = self._makers.get(node.input[0])
        return is_product and not (maker and maker.input[:1] and maker.input[0] in self.places)

    def _end(self, tensor: str) -> str:
        """The runtime fuses a product with its bias, and with a ReLU before a quantizer."""
        if tensor in self._program.dynamic:
            return self._program.dynamic[tensor]
        readers = self._readers[tensor]
        if tensor.startswith(MADE) and not self._is_quantized(tensor):
            return str(readers[0].output[0])
        if len(readers) == 1 and readers[0].op_type in _CLAMPS:
            clamped = readers[0].output[0]
            return clamped if self._is_quantized(clamped) else tensor
        return tensor

    def _is_quantized(self, tensor: str) -> bool:
        readers = self._readers[tensor]
        is_only_quantized = {reader.op_type for reader in readers} == {"QuantizeLinear"}
        return is_only_quantized and tensor not in self._program.dynamic.values()

    def _add(self, source: str, tensor: str, quantizer: str) -> None:
        record, maker = self.records.get(source), self._makers.get(source)
        is_taken = any(place.source == source for place in self.places.values())
        name = self._fresh(quantizer, tensor) if record is None or is_taken else record
        operator = maker.op_type if maker else ""
        weights = self._waiting.pop(source, [])
        rounded_input = None
        if source in self._rounded_inputs and weights:
            x, kernel = self._rounded_inputs[source]
            self.records.setdefault(x, self._fresh(x))
            rounded_input = RoundedInput(self.records[x], self._name_of(kernel))
        readers = [reader for own, _ in weights for reader in self._readers[own]]
        # The optimizer rounds such a bias to the step of the sums.
        has_float_bias = len(weights) == 1 and any(operand(reader, 2) for reader in readers)
        has_channels_first = any(reader.op_type in _CHANNELS_FIRST for reader in readers)
        site = Site(
            name=name,
            operator=operator,
            grid=self._program.grids.get(tensor) if tensor != source else None,
            rounding="twice" if has_float_bias else _ROUNDINGS.get(operator, "once"),
            rounded_input=rounded_input,
            channel_axis=1 if has_channels_first else -1,
            has_fixed_range=operator in _FIXED_RANGES,
            may_hide_a_clamp=bool(operator) and operator not in _NEVER_CLAMPED and tensor != source,
        )
        self.places[tensor] = Place(site, source, tensor, self._only_moves_levels(maker, site))
        for holder, axis in weights:
            weight = self._program.weights[holder]
            axis = axis if weight.values.ndim > 1 else None
            constant = replace(weight, name=self._name_of(holder), site=name, channel_axis=axis)
            self.constants.setdefault(holder, constant)

    def _only_moves_levels(self, maker: NodeProto | None, site: Site) -> bool:
        if maker is None or maker.op_type not in MOVES or maker.op_type in ("Concat", "Resize"):
            return False
        reading = self._makers.get(maker.input[0])
        grid = self._program.grids.get(operand(reading, 0)) if reading else None
        return bool(grid and site.grid and grid.reads_like(site.grid))

    def _name_of(self, holder: str) -> str:
        """Several readers may each have their own copy of a weight."""
        if holder in self.constants:
            return self.constants[holder].name
        name = self._program.weights[holder].name
        others = [own for own, weight in self._program.weights.items() if weight.name == name]
        return name if others[0] == holder else f"{name} ({others.index(holder) + 1})"


def _axis(node: NodeProto, weight: str) -> int | None:
    """Of its outputs, if the node takes it as a kernel."""
    if list(node.input[1:2]) != [weight]:
        return None
    axes = {"Conv": 0, "ConvTranspose": 1, "MatMul": -1, "Gemm": 1 - attribute(node, "transB", 0)}
    return axes.get(node.op_type)
