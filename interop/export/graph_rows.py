"""Lays an ONNX graph out as one node a row, with a lane at the side for each longer edge."""

from dataclasses import dataclass, field
from itertools import count

import onnx

from interop.onnx_tools import structure
from interop.text.printable import printable

_WEIGHTED = ("Conv", "ConvTranspose", "Einsum", "GRU", "Gemm", "LSTM", "Loop", "MatMul")


@dataclass
class Row:
    title: str
    name: str
    shape: str
    style: str
    readers: list[int] = field(default_factory=list)
    lane: int = 0
    """Of the edges to readers other than the next row, counted from 1."""


def rows(model: onnx.ModelProto) -> list[Row]:
    """Nodes that work only on weights or on shapes are left out."""
    graph, found, makers = model.graph, list[Row](), dict[str, Row]()
    types = {value.name: value.type for value in (*graph.input, *graph.value_info, *graph.output)}

    def add(title: str, name: str, style: str, inputs: list[str], outputs: list[str]) -> None:
        for tensor in inputs:
            makers[tensor].readers.append(len(found))
        kind = types.get((outputs or inputs)[0], onnx.TypeProto())
        sizes = [axis.dim_value for axis in kind.tensor_type.shape.dim[1:]]
        shape = " × ".join(str(size or "?") for size in sizes) if any(sizes) else ""
        found.append(Row(printable(title), printable(name), shape, style))
        makers.update(dict.fromkeys(outputs, found[-1]))

    for value in structure.fed_inputs(model):
        add(value.name, "", "end", [], [value.name])
    for node in graph.node:
        readers = [node, *(inner for body in structure.bodies(node) for inner in body.node)]
        inputs = [tensor for reader in readers for tensor in reader.input if tensor in makers]
        if inputs and node.op_type not in ("Shape", "Size"):
            style = "weighted" if node.op_type in _WEIGHTED else "plain"
            add(node.op_type, node.name, style, inputs, list(node.output))
    for value in graph.output:
        add(value.name, "", "end", [value.name] if value.name in makers else [], [value.name])
    busy_until: dict[int, int] = {}
    for number, row in enumerate(found):
        if max(row.readers, default=0) > number + 1:
            row.lane = next(lane for lane in count(1) if busy_until.get(lane, 0) <= number)
            busy_until[row.lane] = max(row.readers)
    return found
