"""Takes the quantizers out of a graph. Each tensor of levels keeps its name, and holds floats."""

from collections import Counter
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, helper

from interop.base.arrays import Array, Tensors
from interop.onnx_tools import structure
from interop.onnx_tools.quantized.lowering import MADE, Lowering
from interop.onnx_tools.quantized.stored import Stored, attribute, operand, read_by, unknown_scheme
from interop.port_files.quantized import Constant, Grid

_MARKERS = ("Quantize", "quantize", "QLinear", "Integer", "NBits", "Bnb4", "FpQ4", "QOrdered")
_CONTRIBUTED = ("QGemm", "QAttention", "QEmbedLayerNormalization", "QMoE")
MOVES = (
    *("Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "GatherElements", "GatherND"),
    *("Identity", "MaxPool", "Pad", "ReduceMax", "ReduceMin", "Reshape", "Resize", "Slice"),
    *("SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
)
"""The operators that may take levels as they are, and give levels of the same grid."""
_READERS = ("ArgMax", "ArgMin", "Shape", "Size")


def is_quantizer(node: NodeProto) -> bool:
    return node.op_type in _CONTRIBUTED or any(marker in node.op_type for marker in _MARKERS)


class Program:
    """In `nodes`, a QuantizeLinear has only its first input, and stands for a site."""

    def __init__(self, model: onnx.ModelProto, folder: Path) -> None:
        for inner in filter(is_quantizer, structure.nodes(model)[len(model.graph.node) :]):
            raise unknown_scheme(inner, "it is inside a loop or a branch")
        self._stored = Stored(model.graph, folder)
        lowering = Lowering(model.graph.node, self._stored)
        self.dynamic = lowering.dynamic
        self._inputs = {value.name: value for value in structure.fed_inputs(model)}
        nodes = _needed(lowering.nodes, [output.name for output in model.graph.output])
        self._makers = {name: node for node in nodes for name in node.output}
        self._clips = _clips_of_levels(nodes, self._stored)
        self.grids: dict[str, Grid] = {}
        """Of each tensor that the file holds as levels, apart from weights."""
        self.weights: dict[str, Constant] = {}
        """By the tensor that holds each in floats. They have no site yet."""
        self.numbers: Tensors = {}
        """The other constants that `nodes` need, and the file lacks."""
        self.nodes: list[NodeProto] = []
        self.weight_grids: dict[str, Grid] = {}
        """Of each tensor that holds a weight's levels, such as the rows taken from a table."""
        for node in filter(lambda node: node.op_type == "DequantizeLinear", nodes):
            self._find_source(node)
        for node in nodes:
            self.nodes += self._without_levels(node)

    def _find_source(self, reader: NodeProto) -> None:
        """Only the reader says the grid of a constant or an input, which may be moved first."""
        tensor, stored, moved = reader.input[0], self._stored, list[str]()
        while tensor not in stored and (node := self._makers.get(tensor)) and node.op_type in MOVES:
            moved.append(tensor)
            tensor = node.input[0]
        maker = self._makers.get(tensor)
        if tensor in self._inputs:
            dtype = helper.tensor_dtype_to_np_dtype(self._inputs[tensor].type.tensor_type.elem_type)
            self.grids.setdefault(tensor, stored.grid(reader, dtype))
        elif tensor in stored:
            levels = stored[tensor]
            grid = stored.grid(reader, levels.dtype, levels.shape)
            self._add_weight(reader, tensor, grid.values(levels), grid, moved)
        elif maker and maker.op_type == "QuantizeLinear" and maker.input[0] in stored:
            exact = stored[maker.input[0]]  # As training with quantization leaves its weights.
            own = stored.grid(maker, _type_of_levels(maker), exact.shape)
            grid = stored.grid(reader, _type_of_levels(maker), exact.shape)
            self._add_weight(reader, tensor, grid.values(own.levels(exact)), grid, moved)

    def _add_weight(
        self, reader: NodeProto, levels: str, values: Array, grid: Grid, moved: list[str]
    ) -> None:
        if moved and grid.step.size > 1:
            raise unknown_scheme(reader, "it has several scales for weights that were moved")
        holder = f"{MADE}{levels}/floats" if moved else reader.output[0]
        step, ends = np.maximum(np.abs(grid.step), np.finfo(np.float32).tiny), None
        if grid.highest < 1 << 16:
            ends = np.minimum(*grid.ends), np.maximum(*grid.ends)  # A step may be negative.
        weight = Constant(name=levels.strip(), values=values, step=step, ends=ends, site="")
        self.weights[holder] = weight
        self.weight_grids.update(dict.fromkeys([levels, *moved], grid))

    def _without_levels(self, node: NodeProto) -> list[NodeProto]:
        first = operand(node, 0)
        if node.op_type == "QuantizeLinear":
            if node.output[0] in self.weight_grids:
                return []
            grid, levels = self._stored.grid(node, _type_of_levels(node)), node.output[0]
            if clip := self._clips.get(levels):
                grid, levels = self._narrowed(grid, clip), clip.output[0]
            self.grids[levels] = grid
            return [helper.make_node("QuantizeLinear", [first], [levels], node.name)]
        if first in self._clips:
            return []
        if node.op_type == "DequantizeLinear":
            return [] if node.output[0] in self.weights else self._read(node)
        if is_quantizer(node):
            raise unknown_scheme(node, "tfmirror has no float form of this operator")
        if f"{MADE}{first}/floats" in self.weights and node.op_type in MOVES:
            return [_with_input(node, 0, f"{MADE}{first}/floats")]
        if self.grids.keys().isdisjoint(node.input) or node.op_type in _READERS:
            return [node]
        return self._moved(node)

    def _narrowed(self, grid: Grid, clip: NodeProto) -> Grid:
        low, high = operand(clip, 1), operand(clip, 2)
        return replace(
            grid,
            lowest=self._stored[low].item() if low else grid.lowest,
            highest=self._stored[high].item() if high else grid.highest,
        )

    def _read(self, node: NodeProto) -> list[NodeProto]:
        """Levels that are read on another grid than they were written on give other numbers."""
        [levels, *_], [output] = node.input, node.output
        same = helper.make_node("Identity", [levels], [output], f"{MADE}{output}")
        if levels in self.weight_grids:
            return [same]
        if levels not in self.grids:
            raise unknown_scheme(node, "no quantizer has made its input")
        written, read = self.grids[levels], self._stored.grid(node, np.int32)
        if written.reads_like(read):
            return [same]
        factor = self._number(output, "factor", read.step / written.step)
        shift = self._number(output, "shift", (written.zero - read.zero) * read.step)
        scaled = f"{MADE}{output}/scaled"
        return [
            helper.make_node("Mul", [levels, factor], [scaled], scaled),
            helper.make_node("Add", [scaled, shift], [output], node.name),
        ]

    def _moved(self, node: NodeProto) -> list[NodeProto]:
        operands = node.input if node.op_type == "Concat" else node.input[:1]
        grids = [self.grids.get(name) for name in operands]
        grid = grids[0]
        if node.op_type == "Cast" and grid and _holds(attribute(node, "to"), grid):
            node = helper.make_node("Identity", node.input, node.output, f"{MADE}{node.output[0]}")
        if node.op_type not in MOVES or not (grid and all(g and g.reads_like(grid) for g in grids)):
            raise unknown_scheme(node, "it computes with levels, and has no scales")
        outputs = node.output if node.op_type == "Split" else node.output[:1]
        self.grids.update(dict.fromkeys(outputs, grid))
        if node.op_type == "Pad" and attribute(node, "mode", b"constant") == b"constant":
            fill = operand(node, 2)
            maker = self._makers.get(fill)
            if maker and maker.op_type == "QuantizeLinear" and maker.input[0] in self._stored:
                return _rounded(_with_input(node, 2, maker.input[0]))
            if fill and fill not in self._stored:
                raise unknown_scheme(node, "the level that it pads with is computed")
            level = self._stored[fill] if fill else np.zeros(())
            return [_with_input(node, 2, self._number(node.output[0], "fill", grid.values(level)))]
        if node.op_type == "Resize" and attribute(node, "mode", b"nearest") != b"nearest":
            return _rounded(node)
        return [node]

    def _number(self, tensor: str, role: str, value: Array) -> str:
        self.numbers[name := f"{MADE}{tensor}/{role}"] = np.asarray(value, np.float32)
        return name


def _clips_of_levels(nodes: Sequence[NodeProto], stored: Stored) -> dict[str, NodeProto]:
    """By the levels that each alone reads. PyTorch writes a range of 7 bits so."""
    quantizers = (node for node in nodes if node.op_type == "QuantizeLinear")
    levels = {node.output[0] for node in quantizers if node.input[0] not in stored}
    readings = Counter(name for node in nodes for name in node.input)
    return {
        node.input[0]: node
        for node in nodes
        if node.op_type == "Clip" and node.input[0] in levels and readings[node.input[0]] == 1
        if all(end in stored for end in node.input[1:] if end)
    }


def _holds(element: int, grid: Grid) -> bool:
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(element))
    if dtype.kind not in "iu":
        return False
    return np.iinfo(dtype).min <= grid.lowest and grid.highest <= np.iinfo(dtype).max


def _type_of_levels(quantizer: NodeProto) -> np.dtype:
    element = attribute(quantizer, "output_dtype") or onnx.TensorProto.UINT8
    return np.dtype(helper.tensor_dtype_to_np_dtype(element))


def _with_input(node: NodeProto, place: int, name: str) -> NodeProto:
    changed = deepcopy(node)
    changed.input.extend([""] * (place + 1 - len(node.input)))
    changed.input[place] = name
    return changed


def _rounded(node: NodeProto) -> list[NodeProto]:
    """For an operator on levels whose exact result may lie between two."""
    exact = deepcopy(node)
    exact.output[0] = f"{MADE}{node.output[0]}"
    return [exact, helper.make_node("QuantizeLinear", exact.output, node.output)]


def _needed(nodes: Sequence[NodeProto], outputs: list[str]) -> list[NodeProto]:
    wanted, kept = set(outputs), []
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.output):
            wanted |= read_by(node)
            kept.append(node)
    return kept[::-1]
