"""Makes the values inside an `.onnx` or `.ort` file outputs, and changes nothing else in it."""

import struct
from collections.abc import Iterable

import onnx

from interop.base.arrays import Tensors
from interop.onnx_tools.ort_tools import tool

_OUTPUTS_FIELD = 16
"""The place of a graph's outputs in the ORT format's table."""


def outputs_suffix(tensors: Iterable[str]) -> bytes:
    """Bytes to add to an `.onnx` file, which a parser merges in as further outputs."""
    graph = onnx.GraphProto(output=[onnx.ValueInfoProto(name=name) for name in tensors])
    return onnx.ModelProto(graph=graph).SerializeToString()


def onnx_suffix(model: onnx.ModelProto) -> tuple[bytes, dict[str, str]]:
    """The suffix that shows its floats; and each value's node."""
    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.value_info}
    floats = {name for name, kind in types.items() if kind == onnx.TensorProto.FLOAT}
    nodes = {name: node.name for node in model.graph.node for name in node.output if name in floats}
    return outputs_suffix(nodes), nodes


def exposed_ort(content: bytes) -> tuple[bytes, dict[str, str]]:
    """A flatbuffer points forwards, so a longer list of outputs can go at its end."""
    tool("ort_format_model")  # It puts the next one on the path.
    from ort_flatbuffers_py.fbs.InferenceSession import InferenceSession

    graph = InferenceSession.GetRootAs(content).Model().Graph()
    every = [graph.Nodes(n) for n in range(graph.NodesLength())]
    nodes = {node.Outputs(n): node.Name() for node in every for n in range(node.OutputsLength())}
    names = list(filter(None, {graph.Outputs(n): 0 for n in range(graph.OutputsLength())} | nodes))
    edited = bytearray(content + bytes(-len(content) % 4))
    field, start = graph._tab.Pos + graph._tab.Offset(_OUTPUTS_FIELD), len(edited)
    struct.pack_into("<I", edited, field, start - field)
    edited += struct.pack("<I", len(names)) + bytes(4 * len(names))
    for place, name in zip(range(start + 4, len(edited), 4), names, strict=True):
        struct.pack_into("<I", edited, place, len(edited) - place)
        edited += struct.pack("<I", len(name)) + name + bytes(4 - len(name) % 4)
    makers = {tensor.decode(): (node or b"").decode() for tensor, node in nodes.items()}
    return bytes(edited), makers


def layers_of(results: Tensors, nodes: dict[str, str]) -> Tensors:
    """The results that are layers, in order and under their nodes' names."""
    layers: Tensors = {}
    for tensor, node in nodes.items():
        if getattr(results.get(tensor), "dtype", None) == "float32" and results[tensor].size:
            layers[node if node and node not in layers else tensor] = results[tensor]
    return layers
